"""State that paused subgraphs only read is not stored again for each of them."""

from tests.graphs import Asks, chain, siblings
from yaab.graph import MemorySaver

SIZE = 100_000


def test_a_fork_stores_it_at_most_twice():
    saver = MemorySaver()
    app = siblings(**{f"child{n}": chain(ask=Asks("?")) for n in range(8)}).compile(saver)
    app.invoke({"document": "x" * SIZE}, thread_id="t")
    app.fork("t", None, to="fork")
    assert sum(map(len, saver.storage.store.read("fork")[0])) < 2.1 * SIZE

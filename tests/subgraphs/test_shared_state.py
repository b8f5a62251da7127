"""State that paused subgraphs only read is not stored again for each of them."""

from tests.graphs import Asks, chain, siblings
from yaab.graph import MemorySaver

SIZE = 100_000


def test_pausing_editing_and_resuming_store_it_once():
    saver = MemorySaver()
    app = siblings(**{f"child{n}": chain(ask=Asks("?")) for n in range(8)}).compile(saver)
    questions = app.invoke({"document": "x" * SIZE}, thread_id="t").interrupts
    app.update_state("t", {"title": "edited"})
    for question in questions:
        result = app.invoke(thread_id="t", answers={question.id: "yes"})
    assert result.state["log"] == ["yes"] * 8
    assert sum(map(len, saver.storage.read_whole("t")[0])) < 1.2 * SIZE

"""Python 3.14 can raise KeyboardInterrupt just after `with` took a lock, and not release it."""

import asyncio
from threading import RLock, current_thread, main_thread

import pytest

from tests.graphs import Logs, chain
from tests.waiting import PATIENCE
from yaab.graph import SQLiteSaver


class Slips:
    """A lock at which the main thread is interrupted once, at its entry number `turn`."""

    def __init__(self, entries, turn):
        self._lock, self._entries, self._turn = RLock(), entries, turn
        self.acquire, self.release = self._lock.acquire, self._lock.release

    def __enter__(self):
        assert self._lock.acquire(timeout=PATIENCE)
        if current_thread() is main_thread():
            self._entries.append(self)
            if len(self._entries) == self._turn:
                raise KeyboardInterrupt

    def __exit__(self, *_):
        self._lock.release()


@pytest.mark.parametrize("turn", range(1, 7))
def test_no_lock_stays_with_the_interrupted_caller(monkeypatch, tmp_path, turn):
    entries = [None] * 100
    for module in ("connection", "journal", "writer"):
        monkeypatch.setattr(f"yaab._storage.{module}.RLock", lambda: Slips(entries, turn))
    with SQLiteSaver(tmp_path / "threads.db") as saver:
        app = chain(a=Logs("a"), b=Logs("b")).compile(saver)
        entries.clear()
        with pytest.raises(KeyboardInterrupt):
            app.invoke({}, thread_id="t")
        with pytest.raises(RuntimeError, match="un-acquired"):
            entries[turn - 1].release()
        assert asyncio.run(app.ainvoke(thread_id="t")).state["log"] == ["a", "b"]

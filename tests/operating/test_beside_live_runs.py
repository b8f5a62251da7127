from concurrent.futures import ThreadPoolExecutor

from tests.graphs import Asks, Logs, chain
from tests.operating.threads import TOMORROW, statuses


def test_listing_pruning_and_recovery_never_disturb_a_thread_that_waits_or_runs(saver):
    last = Logs("last")
    app = chain(first=Logs("first"), ask=Asks("ok?"), last=last).compile(saver)

    def work(name):
        for number in range(10):
            assert app.invoke({}, thread_id=f"{name}{number}").interrupted
            result = app.invoke(thread_id=f"{name}{number}", resume=number)
            assert result.state["log"] == ["first", number, "last"]

    def sweep():
        assert set(statuses(saver.threads()).values()) <= {"running", "paused", "done"}
        assert app.recover_abandoned() == {}
        assert saver.prune(keep_last=1).damaged == []
        return saver.prune(older_than=TOMORROW).deleted

    deleted = []
    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(work, name) for name in "ab"]
        while not all(worker.done() for worker in workers):
            deleted += sweep()
    assert [worker.result() for worker in workers] == [None, None]
    assert sorted(deleted + sweep()) == [f"{name}{n}" for name in "ab" for n in range(10)]
    assert (saver.threads(), last.calls) == ([], 20)

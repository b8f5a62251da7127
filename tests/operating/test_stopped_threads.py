"""Threads that were cancelled or handed over, in each store."""

import pytest

from tests.graphs import Asks, Gate, Logs, chain, siblings
from tests.operating.threads import STORES, TOMORROW, leave, statuses, stop


@pytest.fixture(params=STORES)
def saver(request, open_kind):
    return open_kind(request.param)


def test_abandoned_threads_of_both_kinds_are_paged_in_one_order(saver, monkeypatch):
    monkeypatch.setattr("yaab._storage.listing.PAGE", 2)
    for thread_id in "adeh":
        stop(saver, SystemExit, thread_id)
    for thread_id in "bcgi":
        leave(saver, "abandoned", thread_id)
    stop(saver, KeyboardInterrupt, "cancelled")
    gate, seen = Gate(), []
    with gate.holding(chain(gate=gate).compile(saver).invoke, {}, thread_id="f"):
        while page := saver.threads("abandoned", 3, seen[-1] if seen else None):
            assert set(statuses(page).values()) == {"abandoned"}
            seen += [thread.thread_id for thread in page]
        assert statuses(saver.threads("running")) == {"f": "running"}
    assert seen == list("abcdeghi")
    assert statuses(saver.threads("cancelled")) == {"cancelled": "cancelled"}
    assert saver.threads("queued") == saver.threads("waiting") == saver.threads("failed") == []


def test_a_thread_that_is_handed_over_while_it_is_being_listed_comes_once(saver, monkeypatch):
    leave(saver, "abandoned", "t")
    read_rows = saver.storage.rows

    def hand_over_first(status, after, limit):
        if (status, after) == ("abandoned", None):
            stop(saver, SystemExit, "t")
        return read_rows(status, after, limit)

    monkeypatch.setattr(saver.storage, "rows", hand_over_first)
    assert [thread.thread_id for thread in saver.threads("abandoned")] == ["t"]


def test_pruning_by_age_takes_only_the_cancelled_thread_that_has_no_question(saver):
    def interrupted(state):
        raise KeyboardInterrupt

    stop(saver, KeyboardInterrupt, "cancelled")
    stop(saver, SystemExit, "handed over")
    with pytest.raises(KeyboardInterrupt):
        siblings(asks=Asks("ok?"), stops=interrupted).compile(saver).invoke({}, thread_id="asks")
    assert saver.prune(older_than=TOMORROW).deleted == ["cancelled"]
    assert saver.prune("handed over", older_than=TOMORROW).deleted == []
    assert statuses(saver.threads()).keys() == {"asks", "handed over"}


def test_they_leave_their_lists_when_they_go_on_or_are_deleted(saver):
    for error in KeyboardInterrupt, SystemExit:
        stop(saver, error, f"deleted {error.__name__}")
        saver.delete_thread(f"deleted {error.__name__}")
        stop(saver, error, error.__name__)
    app = chain(only=Logs("a")).compile(saver, name="job")
    assert list(app.recover_abandoned()) == ["SystemExit"]
    app.invoke(thread_id="KeyboardInterrupt")
    assert saver.threads("abandoned") == saver.threads("cancelled") == []
    assert statuses(saver.threads()) == {"KeyboardInterrupt": "done", "SystemExit": "done"}

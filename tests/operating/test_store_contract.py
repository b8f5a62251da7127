"""What yaab/_stores.py promises of every store."""

import pytest

from tests.operating.threads import STORES
from tests.redis.frames import frames
from yaab._reference.frame import Kind, name_of, seal
from yaab._stores import OLDEST


@pytest.fixture(params=STORES)
def store(request, open_kind):
    return open_kind(request.param).storage.store


@pytest.fixture
def log(store):
    """The frames of the thread "t". Numbers 1 and 4 are full."""
    start = frames(3)
    full = seal(Kind.FULL, name_of(start[-1]), {})
    log = [*start, full, *frames(2, full)]
    for frame in log:
        assert store.append("t", frame, "done", 0)
    return log


def trim(store, log, number):
    base = seal(Kind.BASE, name_of(log[number - 1]), {})
    assert store.trim("t", number, name_of(log[number - 1]), base)
    return base


def test_an_unknown_thread_reads_as_none_and_takes_only_a_first_frame(store):
    assert not store.append("t", frames(2)[1], "done", 0)
    assert store.read("t") is None
    assert store.read("t", 1) is None


def test_only_the_heads_child_is_appended(store, log):
    for rival in frames(1, mark="rival") + frames(1, log[-2], mark="rival"):
        assert not store.append("t", rival, "done", 0)
    assert store.read("t")[:3] == (log[3:], 4, name_of(log[-1]))


def test_a_read_by_number_starts_at_the_nearest_full_frame(store, log):
    for last, first in {1: 1, 3: 1, 4: 4, 5: 4, 6: 4, 7: 4, 2**63 - 1: 4}.items():
        assert store.read("t", last)[:3] == (log[first - 1 : last], first, name_of(log[-1]))


def test_a_read_before_the_first_frame_gives_the_head_alone(store, log):
    found, _, head, _ = store.read("t", 0)
    assert (found, head) == ([], name_of(log[-1]))


def test_a_trim_keeps_the_numbers_and_the_head(store, log):
    base = trim(store, log, 2)
    assert store.read("t", 1)[0] == []
    assert store.read("t", 3)[:2] == ([base, log[2]], 2)
    base = trim(store, log, 5)
    assert store.read("t", 4)[0] == []
    assert store.read("t")[:3] == ([base, log[5]], 5, name_of(log[-1]))


def test_the_oldest_frame_is_read_without_its_number(store, log):
    assert store.read("t", OLDEST)[:2] == (log[:1], 1)
    for number in 2, 5, 6:
        base = trim(store, log, number)
        assert store.read("t", OLDEST)[:3] == ([base], number, name_of(log[-1]))
    assert store.read("unknown", OLDEST) is None


def test_the_fence_holds_after_a_trim_at_the_head(store, log):
    base = trim(store, log, 6)
    assert not store.append("t", frames(1, mark="rival")[0], "done", 0)
    [following] = frames(1, log[-1])
    assert store.append("t", following, "done", 0)
    assert store.read("t")[:2] == ([base, following], 6)


def test_a_trim_of_another_frame_than_was_read_changes_nothing(store, log):
    base = seal(Kind.BASE, name_of(log[1]), {})
    for thread_id, number in ("t", 3), ("t", 0), ("t", 7), ("unknown", 2):
        assert not store.trim(thread_id, number, name_of(log[1]), base)
    assert store.read("t", 3)[0] == log[:3]


def test_a_trim_that_a_later_one_overtook_brings_nothing_back(store, log):
    trim(store, log, 5)
    assert not store.trim("t", 2, name_of(log[1]), seal(Kind.BASE, name_of(log[1]), {}))
    assert store.read("t", 4)[0] == []


def test_a_delete_at_a_head_spares_a_thread_that_has_moved_on(store, log):
    assert not store.delete("t", name_of(log[-2]))
    assert store.read("t")[0] == log[3:]
    assert store.delete("t", name_of(log[-1]))
    assert store.read("t") is None
    assert store.delete("t", name_of(log[-1]))


def test_a_deleted_thread_fences_its_writer_out_and_starts_again_at_one(store, log):
    trim(store, log, 5)
    assert store.delete("t")
    assert not store.append("t", frames(1, log[-1])[0], "done", 0)
    [fresh] = frames(1, mark="fresh")
    assert store.append("t", fresh, "done", 0)
    assert store.read("t")[:2] == ([fresh], 1)


def test_trims_and_deletes_leave_the_neighbours_alone(store, log):
    [other] = frames(1, mark="other")
    for thread_id in "s", "t ", "u":
        assert store.append(thread_id, other, "done", 0)
    trim(store, log, 6)
    store.delete("t")
    assert [store.read(thread_id)[0] for thread_id in ("s", "t ", "u")] == [[other]] * 3

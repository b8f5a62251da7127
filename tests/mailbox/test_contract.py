"""Every store's mailbox and clock behave as _storage/mailbox.py and clock.py say."""

import time
from datetime import timedelta
from typing import TypedDict

import pytest

from tests.mailbox.boxes import EVERY_STORE, FIRST, Box, a_post, record
from tests.stores import Keeper
from yaab._storage.foreign import storage_of
from yaab._storage.mailbox import (
    BUSY_MS,
    MAX_ENTRIES,
    MAX_TAKEN_BYTES,
    Append,
    Entry,
    Mail,
    Post,
    Posted,
    Verdict,
    first_position,
)
from yaab.exceptions import InvalidArgumentError
from yaab.graph import START, MemorySaver, StateGraph

ODD = ["a b", "{x}", "é\U0001f600", "'; --", "@^*~", "x}thread:y", "%s\n", "n\0l"]


class Count(TypedDict):
    n: int


@pytest.fixture(params=EVERY_STORE)
def box(request, any_place):
    with any_place(request.param).open() as saver:
        yield Box(saver)


def test_entries_keep_their_order_and_positions_are_never_reused(box):
    assert (box.peek("t"), box.lanes(), box.urgent(), box.take(9)) == (Mail(0, []), {}, [], {})
    assert box.post("t", due=1) == Posted(Verdict.UNKNOWN)
    box.plan("t", 1)
    assert (box.peek("t"), box.lanes()) == (Mail(0, []), {})
    box.saver.put("t", 0, {})
    assert box.peek("t") == Mail(0, [])
    bodies = [b"", b"\0 \xff", b"c"]
    assert [box.post("t", body) for body in bodies] == [
        Posted(Verdict.STORED, n) for n in (1, 2, 3)
    ]
    assert box.peek("t") == Mail(3, [Entry(n, "message", 0, b) for n, b in enumerate(bodies, 1)])
    assert (box.bodies("t", after=2), box.peek("t", after=3)) == ([b"c"], Mail(3, []))
    for _ in range(2):
        box.plan("t", None, remove=[1, 3, 77])
    assert box.post("t", b"d", kind="request").position == 4
    assert box.peek("t") == Mail(
        4, [Entry(2, "message", 0, bodies[1]), Entry(4, "request", 0, b"d")]
    )
    assert box.lanes() == {}


def test_a_key_is_known_for_good_and_only_in_its_thread(box):
    box.create("t")
    first = a_post("t", b"a", keys=[b"\0k", b"\0k", b"j" * 32])
    assert box.send(first) == Posted(Verdict.STORED, 2)
    box.plan("t", None, remove=[1, 2])
    assert box.send(first) == Posted(Verdict.DUPLICATE, 2, 0)
    assert box.post("t", due=1, keys=[b"new", b"j" * 32, b"\0k"]) == Posted(Verdict.DUPLICATE, 2, 2)
    assert box.create("t", keys=[b"\0k"]) == Posted(Verdict.DUPLICATE, 2, 1)
    assert box.send(Post("t", None, keys=[b"\0k"])) == Posted(Verdict.DUPLICATE, 2, 0)
    assert box.send(Post("t", None, keys=[b"new"])) == Posted(Verdict.ABSENT)
    assert box.send(Post("unknown", None, keys=[b"\0k"])) == Posted(Verdict.ABSENT)
    assert (box.peek("t"), box.lanes()) == (Mail(2, []), {})
    assert box.create("u", keys=[b"\0k"]).verdict is Verdict.STORED
    assert box.send(Post("u", "message")) == Posted(Verdict.STORED, 2)


def test_a_record_goes_with_its_entry_or_neither_is_stored(box):
    second, rival = record(FIRST), record(FIRST, is_rival=True)
    assert box.post("t", write=Append(second, "done", 1)) == Posted(Verdict.MOVED)
    assert box.create("t", b"a") == Posted(Verdict.STORED, 1)
    assert [thread.thread_id for thread in box.saver.threads("queued")] == ["t"]
    assert box.create("t") == Posted(Verdict.MOVED)
    assert box.post("t", b"b", write=Append(second, "waiting", 1)) == Posted(Verdict.STORED, 2)
    lost = box.post("t", due=1, keys=[b"k"], write=Append(rival, "done", 1))
    assert lost == Posted(Verdict.MOVED)
    assert box.storage.store.read("t")[:2] == ([second], 2)
    assert (box.bodies("t"), box.lanes()) == ([b"a", b"b"], {})
    assert box.post("t", keys=[b"k"]).verdict is Verdict.STORED
    assert box.saver.threads("queued") == []
    if not isinstance(box.saver, MemorySaver):
        [(_, status, owner, step, _, lease_left, graph, _)] = box.storage.rows("waiting", None, 9)
        assert (status, owner, step, lease_left <= 0, graph) == ("waiting", "", 1, True, "g")


def test_a_full_inbox_takes_only_urgent_entries(box):
    box.create("t")
    posts = [a_post("t", b"%d" % number) for number in range(MAX_ENTRIES + 4)]
    outcomes = box.at_once(map(box.mailbox.post, posts))
    assert [each.position for each in outcomes] == [*range(2, MAX_ENTRIES + 1), *[0] * 5]
    second = record(FIRST)
    assert box.post("t", due=1, write=Append(second, "done", 1)) == Posted(Verdict.FULL)
    assert (box.storage.store.read("t")[0], box.lanes()) == ([FIRST], {})
    assert box.post("t", is_urgent=True).position == MAX_ENTRIES + 1
    box.plan("t", None, remove=[1, 10])
    assert [box.post("t").verdict for _ in range(2)] == [Verdict.STORED, Verdict.FULL]
    assert len(box.bodies("t")) == MAX_ENTRIES


def test_posts_and_nudges_only_bring_the_slot_forward(box):
    box.create("t", due=50)
    box.post("t", due=60, lane="later")
    box.post("t", lane="never")
    box.plan("t", 50, lane="same")
    assert (box.lanes(), box.peek("t").version) == ({"l": 50}, 4)
    box.post("t", due=40, lane="sooner")
    assert box.lanes() == {"sooner": 40}
    box.plan("t", 0, lane="soonest")
    assert box.lanes() == {"soonest": 0}
    box.saver.put("u", 0, {})
    box.plan("u", 2**52)
    assert (box.lanes(), box.peek("u")) == ({"soonest": 0, "l": 2**52}, Mail(1, []))


def test_a_plan_holds_only_if_nobody_came_between(box):
    box.create("t", due=50)
    box.plan("t", 900, 1, lane="timer")
    assert box.lanes() == {"timer": 900}
    box.post("t")
    box.plan("t", None, 1, remove=[1], lane="other")
    assert (box.lanes(), len(box.bodies("t"))) == ({"timer": 0}, 1)
    box.plan("t", None, 2)
    assert box.lanes() == {}
    box.plan("t", None, 1, lane="other")
    assert box.lanes() == {"other": 0}
    box.saver.put("u", 0, {})
    box.plan("u", 30, 0)
    assert box.lanes() == {"other": 0, "l": 30}


def test_the_earliest_are_taken_and_come_back_after_the_hold(box):
    for due in (30, 10, 40, 20):
        box.create(f"t{due}", b"%d" % due, due)
    box.create("aside", due=5, lane="aside")
    box.create("foreign", due=1, graph="h")
    box.plan("t20", None, remove=[1])
    assert (box.lanes(), box.lanes("h"), box.take(9)) == ({"l": 10, "aside": 5}, {"l": 1}, {})
    taken = box.take(30, count=2)
    assert [(name, mail.entries) for name, mail in taken.items()] == [
        ("t10", [Entry(1, "message", 0, b"10")]),
        ("t20", []),
    ]
    assert taken["t10"].version == box.peek("t10").version > 1
    assert list(box.take(30)) == ["t30"]
    box.plan("t10", None, taken["t10"].version, [1])
    assert (list(box.take(79, hold_ms=99)), box.lanes()["l"]) == (["t40"], 80)
    again = box.take(80)
    assert sorted(again) == ["t20", "t30"]
    assert again["t20"].version > taken["t20"].version


def test_a_thread_that_is_being_run_is_put_off(box):
    def node(state):
        box.post("t", due=1)
        assert (box.take(5), box.lanes(), box.peek("t").version) == ({}, {"l": 5 + BUSY_MS}, 1)
        if not isinstance(box.saver, MemorySaver):
            frame = record(box.storage.store.read("t")[0][-1])
            write = Append(frame, "cancelled", 9, if_lapsed=True)
            assert box.post("t", write=write) == Posted(Verdict.MOVED)
        return {"n": 1}

    graph = StateGraph(Count).add_node("node", node).add_edge(START, "node")
    assert graph.compile(box.saver).invoke({"n": 0}, thread_id="t").state == {"n": 1}
    assert list(box.take(5 + BUSY_MS)) == ["t"]


def test_take_bounds_its_bytes_and_leaves_the_rest_due(box):
    for number in range(3):
        box.create(f"t{number}", bytes(MAX_TAKEN_BYTES // 2), number)
    assert [list(box.take(9)) for _ in range(3)] == [["t0", "t1"], ["t2"], []]


def test_names_may_be_any_text(box):
    names = [*ODD, "", "\ud800", "é" * 5000]
    for due, (thread_id, name) in enumerate(zip([*ODD, "x", "y", "z" * 1024], names, strict=True)):
        box.create(thread_id, due=due, graph=names[-1], lane=name, is_urgent=True)
    assert box.lanes(names[-1]) == {name: due for due, name in enumerate(names)}
    taken = [each for name in names for each in box.take(99, lane=name, graph=names[-1])]
    assert taken == [*ODD, "x", "y", "z" * 1024]
    assert box.urgent() == sorted(taken)
    assert [thread.thread_id for thread in box.saver.threads()] == sorted(taken)


def test_a_thread_is_urgent_until_its_last_urgent_entry_is_removed(box):
    box.create("t", is_urgent=True)
    box.create("calm")
    box.post("t", is_urgent=True)
    box.post("t")
    box.plan("t", None, remove=[1])
    assert box.urgent() == ["t"]
    box.plan("t", None, remove=[2])
    assert box.urgent() == []


def test_deleting_a_thread_leaves_nothing_for_the_next_of_its_id(box):
    box.create("t", due=1, keys=[b"k"], is_urgent=True, kind="cancel")
    box.create("u", b"stays", 2)
    box.saver.delete_thread("t")
    assert (box.peek("t"), box.lanes(), box.urgent()) == (Mail(0, []), {"l": 2}, [])
    assert box.post("t") == Posted(Verdict.UNKNOWN)
    now = 1_800_000_000_000
    verdict, position, _ = box.create("t", keys=[b"k"], time=now)
    assert (verdict, position) == (Verdict.STORED, first_position(now))
    assert box.post("t", time=now + 5).position == position + 1
    assert box.peek("t") == Mail(
        position + 1,
        [Entry(position, "message", now, b""), Entry(position + 1, "message", now + 5, b"")],
    )
    assert box.bodies("u") == [b"stays"]


def test_pruning_spares_a_thread_with_a_pending_request(box):
    app = StateGraph(Count).add_node("node", dict).add_edge(START, "node").compile(box.saver)
    for kind in ("message", "request"):
        app.invoke({"n": 0}, thread_id=kind)
        box.post(kind, kind=kind, due=1)
    soon = app.get_state("request").created_at + timedelta(days=1)
    for dry_run in (True, False):
        assert box.saver.prune(older_than=soon, dry_run=dry_run).deleted == ["message"]
    assert list(box.take(1)) == ["request"]


def test_the_clock_brackets_the_stores_time_and_can_be_advanced(box):
    clock, woken = box.storage.clock, []
    if (need := clock.refresh()) is not None:
        box.at_once([need])
    before, latest, now, after = time.time(), clock.latest(), clock.now(), time.time()
    assert before * 1000 <= latest < now + 30_000
    assert now <= after * 1000
    box.storage.signals.subscribe("work g", lambda: woken.append(clock.now()))
    clock.advance(10**9)
    assert max(woken) >= now + 10**9


def test_a_memory_savers_clock_moves_only_forward():
    saver = MemorySaver()
    before = saver.storage.clock.now()
    saver.advance_clock(timedelta(days=3))
    saver.advance_clock(3600.5)
    for bad in (-1, timedelta(-1), float("nan"), float("inf"), "3", True):
        with pytest.raises(InvalidArgumentError, match="cannot go back"):
            saver.advance_clock(bad)
    assert 0 <= saver.storage.clock.now() - before - 262_800_500 < 60_000


def test_a_users_checkpointer_has_a_clock_and_refuses_mail():
    storage = storage_of(Keeper())
    assert storage.clock.now() <= time.time() * 1000 <= storage.clock.latest()
    with pytest.raises(InvalidArgumentError, match="need one of the savers"):
        storage.mailbox.peek("t")

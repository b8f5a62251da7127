"""A second Tracker whose changes go into the chain of the first."""

from threading import Event, Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.edits import Editor, disturb
from tests.parity.effort import examples
from tests.parity.outcomes import ENGINES, each_engine, load, outcome, start
from tests.values.exact import exact, nested
from tests.waiting import PATIENCE
from yaab._layout import DROP, MAX_FRAME_SIZE, SET, SHARE, WITHIN
from yaab._reference.codec import pack, to_raw, unpack
from yaab._reference.frame import Kind, is_full, name_of, open_frame
from yaab._reference.operations import apply_in_order
from yaab._reference.records import body_of
from yaab.exceptions import SerializationError
from yaab.graph import register_type

GRAPH = ("tasks", "0", "graph")


class Hook:
    """Calls a function when it is flattened."""

    def __init__(self, call=int):
        self.call = call


register_type(Hook, encode=lambda hook: hook.call(), decode=lambda _: Hook())


def play(engine, seed):
    """Each frame of a thread that runs a subgraph in each superstep, with what it must load as."""
    editor = Editor(seed)
    root, [frame] = start(engine, editor.state())
    yield frame, exact(root.snapshot)
    for step in range(3):
        child = engine.Tracker("t", 0, {"state": root.raw("state")}, 0, 3)
        opening = [[SET, "tasks", {"0": {}}], [SHARE, "0", ["state"], None]]
        operations = list(map(engine.pack_operation, opening))
        for _ in range(3):
            disturb(editor, child)
            live = exact(root.snapshot | {"tasks": {"0": {"graph": child.snapshot}}})
            operations.append(child.changes(*GRAPH))
            assert (child.changed(), child.changes(*GRAPH), child.head) == (False, b"", 0)
            if root.is_full_due(sum(map(len, operations)), child.size):
                yield root.whole(step, root.raw() | {"tasks": {"0": {"graph": child.raw()}}}), live
            else:
                yield root.amend(Kind.PROGRESS, step, operations), live
            operations = []
        root.state.update(child.state)
        live = exact(root.snapshot)
        yield root.record(step + 1, None, [engine.pack_operation([DROP, "tasks"])]), live


@pytest.mark.slow
@examples(60)
@given(st.integers(0, 2**32), st.sampled_from(ENGINES))
def test_every_frame_loads_as_the_graph_and_its_subgraph_were(seed, writer):
    frames = []
    for frame, live in play(writer, seed):
        frames.append(frame)
        for reader in ENGINES:
            assert exact(load(reader, frames)) == live


@each_engine
@pytest.mark.parametrize("new", [{}, {"other": "x" * 1000}, dict.fromkeys(range(499, -1, -1))])
def test_changes_never_give_up(module, new):
    tracker = module.Tracker("t", 0, dict.fromkeys(range(500)))
    tracker.snapshot = new
    raw = {"in": dict.fromkeys(range(500))}
    operation = unpack(tracker.changes("in"))
    apply_in_order(raw, [operation])
    assert operation[:2] == [WITHIN, "in"]
    assert exact(raw["in"]) == exact(tracker.raw()) == exact(new)
    assert tracker.snapshot is not new


@each_engine
def test_after_changes_fail_nothing_counts_as_saved(module):
    tracker, _ = start(module, {"log": []})
    tracker.state["log"].append(1j)
    with pytest.raises(SerializationError, match=r"\['state'\]\['log'\]\[0\]"):
        tracker.changes()
    for call in (tracker.changes, tracker.raw):
        with pytest.raises(RuntimeError, match="nothing has been saved"):
            call()
    assert (tracker.size, tracker.is_full_due(0, 0)) == (0, True)


@each_engine
def test_changes_are_refused_once_the_snapshot_outgrows_a_record(module):
    half = bytes(MAX_FRAME_SIZE // 2)
    tracker = module.Tracker("t", 0, {"a": half})
    tracker.snapshot["b"] = half
    with pytest.raises(SerializationError, match="256 MiB"):
        tracker.changes()


@each_engine
@pytest.mark.parametrize("save", ["changes", "record"])
def test_the_containers_around_a_snapshot_count_towards_the_limit(module, save):
    def put(edit, depth):
        tracker = module.Tracker("t", 0, {"state": {"log": []}}, 0, 3)
        edit(tracker.state, nested(depth))
        return outcome(getattr(tracker, save), 0)[0]

    for edit, most in (
        (lambda state, value: state.update(new=value), 495),
        (lambda state, value: state["log"].append(value), 494),
    ):
        assert (put(edit, most), put(edit, most + 1)) == ("returned", SerializationError)


@each_engine
def test_raw_is_a_fresh_copy_of_what_was_saved(module):
    state = {"list": [{"a": (1, [2])}], **dict.fromkeys(range(40), "x")}
    tracker, _ = start(module, state)
    tracker.state["list"][0]["a"][1].append(3)
    tracker.raw("state")["list"].clear()
    assert exact(tracker.raw()) == exact(to_raw({"state": state}))
    assert tracker.raw("state", "list", 0, "a", 2) == [2]
    assert tracker.raw("state", 39) == "x"
    assert 0.9 < tracker.size / len(pack(tracker.raw())) < 1.5
    for path in (["no"], [40], [True], [[]], [0, 0], ["list", 1], ["list", -1], ["list", "0"]):
        with pytest.raises(KeyError):
            tracker.raw("state", *path)


@each_engine
@pytest.mark.parametrize("inside", ["fold", "changed"])
def test_another_thread_may_read_and_amend_during_a_call_that_runs_users_code(module, inside):
    entered, may_leave = Event(), Event()

    def wait(*_):
        entered.set()
        return may_leave.wait(PATIENCE)

    tracker, frames = start(module, {"log": [1], "hook": Hook()})
    saved = tracker.raw()
    tracker.state["hook"].call = wait
    arguments = ({"log": wait}, [{"log": 2}]) if inside == "fold" else ()
    thread = Thread(target=getattr(tracker, inside), args=arguments)
    thread.start()
    try:
        assert entered.wait(PATIENCE)
        assert tracker.raw() == saved
        assert not tracker.is_full_due(0, tracker.size)
        frames.append(tracker.whole(0, tracker.raw()))
        frames.append(tracker.amend(Kind.PROGRESS, 0, [module.pack_operation([SET, "n", 1])]))
    finally:
        may_leave.set()
        thread.join()
    assert module.replay("t", frames)[3] == saved | {"n": 1}


@each_engine
def test_given_operations_lead_a_delta_and_are_left_out_of_a_full_frame(module):
    tracker, _ = start(module, {"n": 0})
    tracker.state["n"] = 1
    delta = tracker.record(1, 0, [b"", module.pack_operation([SET, "a", 1])])
    assert body_of(open_frame(delta)) == [1, 0, [SET, "a", 1], [SET, "state", "n", 1]]
    full = tracker.record(2, 0, [module.pack_operation([SET, "a", "x" * 5000])])
    assert load(module, [full]) == {"state": {"n": 1}}


@each_engine
@pytest.mark.parametrize("kind", [Kind.DELTA, Kind.PROGRESS])
def test_a_tracker_counts_the_cost_that_a_replay_counts(module, kind):
    def room(tracker):
        return next(more for more in range(10_000) if tracker.is_full_due(more, 0))

    tracker, frames = start(module, {"n": 0})
    before = room(tracker)
    frames.append(tracker.amend(kind, 0, [module.pack_operation([SET, "a", "x" * 500])]))
    costs = [module.replay("t", part)[5] for part in (frames[:1], frames)]
    assert before - room(tracker) == costs[1] - costs[0]
    assert not tracker.is_full_due(room(tracker) + 199, 100)
    assert tracker.is_full_due(room(tracker) + 200, 100)
    assert tracker.is_full_due(0, MAX_FRAME_SIZE)

    whole = tracker.whole(0, tracker.raw())
    assert is_full(whole)
    assert tracker.head == name_of(whole)
    assert before - room(tracker) == len(whole) - len(frames[0])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda tracker: tracker.amend(Kind.NOTE, 0, []), ValueError),
        (lambda tracker: tracker.amend(Kind.DELTA, 0, ["text"]), TypeError),
        (lambda tracker: tracker.record(0, None, [[DROP, "state"]]), TypeError),
        (lambda tracker: tracker.whole(0, nested(501)), SerializationError),
        (lambda tracker: [setattr(tracker, "snapshot", []), tracker.changes()], RuntimeError),
        (lambda tracker: [tracker.snapshot.update({None: 1}), tracker.changes()], RuntimeError),
    ],
)
def test_a_wrong_call_is_refused_alike_and_changes_nothing(call, error):
    outcomes = []
    for engine in ENGINES:
        tracker, [frame] = start(engine, {"n": 0})
        outcomes.append(outcome(call, tracker))
        assert (tracker.head, tracker.raw()) == (name_of(frame), {"state": {"n": 0}})
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0] is error

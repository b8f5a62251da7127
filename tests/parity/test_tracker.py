import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parity.edits import IMMUTABLE, Editor, containers, disturb, put_edits
from tests.parity.effort import examples
from tests.parity.outcomes import ENGINES, each_engine, load, outcome, start
from tests.values.exact import exact
from tests.values.samples import Box, Message, Slotted, Task, UrgentTask
from yaab import _native, _reference
from yaab._reference.codec import to_raw
from yaab._reference.frame import Kind, is_full, parent_of, seal
from yaab.exceptions import CorruptCheckpointError, SerializationError
from yaab.graph import SQLiteSaver


def mutable_ids(value):
    return [id(inner) for inner in containers(value) if not isinstance(inner, IMMUTABLE)]


def play(engine, seed):
    """The frames of a random thread, and the state that was live at each."""
    editor = Editor(seed)
    tracker, frames = start(engine, editor.state())
    states = [exact(tracker.state)]
    for step in range(1, 16):
        disturb(editor, tracker)
        live = exact(tracker.state)
        assert tracker.changed() == (live != states[-1])
        saved = tracker.saved()
        assert exact(saved) == states[-1]
        before = tracker.before_changes()
        assert exact(before) == states[-1]
        if {*map(type, saved)} <= {str}:
            for key in saved.keys() & tracker.state.keys():
                is_unchanged = exact(saved[key]) == exact(tracker.state[key])
                assert (before[key] is tracker.state[key]) == is_unchanged
            own = {key: one for key, one in before.items() if one is tracker.state.get(key, ...)}
            marked = tracker.before_changes(...)
            assert [*map(id, marked.values())] == [id(own.get(key, ...)) for key in saved]
        assert set(mutable_ids(saved)).isdisjoint(mutable_ids(tracker.state))
        if editor.random.random() < 0.1:
            tracker.snapshot["state"], live = saved, states[-1]
        del saved

        frames.append(tracker.record(step, 0))
        states.append(live)
        assert exact(tracker.state) == live
        assert not tracker.changed()
        places = mutable_ids(tracker.state)
        assert len(places) == len(set(places))
        if is_full(frames[-1]):
            body = [step, 0, "t", to_raw(tracker.snapshot)]
            assert frames[-1] == seal(Kind.FULL, parent_of(frames[-1]), body)
        if editor.random.random() < 0.1:
            head, _, _, raw, _, cost, _ = engine.replay("t", frames)
            tracker = engine.Tracker("t", head, raw, cost)
    return frames, states


def replayed(engine, frames):
    states = []
    engine.replay(
        "t", frames, lambda _, raw: states.append(exact(engine.materialize(raw)["state"]))
    )
    return states


@pytest.mark.slow
@examples(150)
@given(st.integers(0, 2**32))
def test_every_stored_step_equals_the_state_that_was_live(seed):
    (native_frames, states), (reference_frames, same) = (play(engine, seed) for engine in ENGINES)
    assert states == same
    assert native_frames[0] == reference_frames[0]
    for engine in ENGINES:
        assert replayed(engine, native_frames) == states
        assert replayed(engine, reference_frames) == states


@pytest.mark.slow
@examples(50)
@given(st.integers(0, 2**32), st.integers(1, 15))
def test_a_replay_goes_on_from_an_earlier_one_and_leaves_it_alone(seed, cut):
    frames, states = play(_native, seed)
    for engine in ENGINES:
        earlier = engine.replay("t", frames[:cut])
        later = engine.replay("t", frames[cut:], None, earlier)
        whole = engine.replay("t", frames)
        assert (later[:3], later[4:]) == (whole[:3], whole[4:])
        assert exact(engine.materialize(later[3])["state"]) == states[-1]
        assert exact(engine.materialize(earlier[3])["state"]) == states[cut - 1]
        with pytest.raises(CorruptCheckpointError, match="out of place"):
            engine.replay("t", frames[cut - 1 :], None, earlier)


@pytest.mark.slow
@examples(100)
@given(st.integers(0, 2**32))
def test_a_snapshot_of_the_callers_is_saved_and_never_taken_over(seed):
    editor = Editor(seed)
    state, tracker, frames, states = editor.state(), _native.Tracker("t"), [], []
    for step in range(10):
        editor.change(state)
        places = mutable_ids(state)
        tracker.snapshot = {"state": state}
        frames.append(tracker.record(step))
        states.append(exact(state))
        assert mutable_ids(state) == places
        assert set(places).isdisjoint(mutable_ids(tracker.state))
    assert replayed(_native, frames) == states


@each_engine
@pytest.mark.parametrize("cls", [Task, Slotted, Message, Box])
def test_an_attribute_set_to_an_equal_list_from_elsewhere_is_not_left_shared(module, cls):
    tracker, _ = start(module, {"item": cls(title="a", data=[1]), "other": [1]})
    tracker.state["item"].data = tracker.state["other"]
    tracker.record(1)
    tracker.state["other"].append(2)
    assert tracker.state["item"].data == [1]


@each_engine
def test_setting_a_field_to_its_default_is_saved(module):
    tracker, frames = start(module, {"message": Message(title="a")})
    tracker.state["message"].data = None
    assert tracker.changed()
    frames.append(tracker.record(1))
    assert load(module, frames)["state"]["message"].model_fields_set == {"title", "data"}


@each_engine
def test_swapping_one_given_field_for_another_is_saved(module):
    tracker, frames = start(module, {"message": Message(title="a")})
    given = tracker.state["message"].model_fields_set
    given.remove("title")
    given.add("data")
    del given
    frames.append(tracker.record(1))
    assert load(module, frames)["state"]["message"].model_fields_set == {"data"}


@each_engine
@pytest.mark.parametrize("item", [str, lambda n: {"n": n}], ids=["leaves", "dicts"])
def test_a_change_anywhere_in_a_long_list_is_saved(module, item):
    items = [item(n) for n in range(200)]
    tracker, frames = start(module, {"items": items})
    for index in (0, 63, 64, 65, 127, 128, 191, 192, 199):
        tracker.state["items"][index] = items[index] = item(-index - 1)
        frames.append(tracker.record(1))
        assert load(module, frames)["state"]["items"] == items


@each_engine
def test_a_change_of_class_is_saved(module):
    tracker, frames = start(module, {"task": Task("a")})
    tracker.state["task"].__class__ = UrgentTask
    frames.append(tracker.record(1))
    assert type(load(module, frames)["state"]["task"]) is UrgentTask


@each_engine
def test_an_attribute_set_by_specialized_bytecode_is_seen(module):
    tracker, _ = start(module, {"task": Task(-1)})
    for step in range(200):
        tracker.state["task"].title = step
        assert tracker.changed()
        tracker.record(step)


@each_engine
def test_the_record_after_a_failed_one_is_full(module):
    tracker, frames = start(module, {"log": [1], "kept": "x" * 100})
    tracker.state["log"] += [2, 1j]
    with pytest.raises(SerializationError):
        tracker.record(1)
    tracker.state["log"].pop()
    frames.append(tracker.record(1))
    assert is_full(frames[-1])
    assert load(module, frames)["state"]["log"] == [1, 2]


@pytest.mark.parametrize("snapshot", [None, 1, [1], {}, {"state": 1}, {None: 1}])
def test_a_snapshot_without_a_state_is_treated_alike(snapshot):
    def use(engine):
        tracker = engine.Tracker("t")
        tracker.snapshot = snapshot
        frames = [tracker.record(0), tracker.record(True)]
        assert load(engine, frames) == snapshot
        return [outcome(call) for call in (tracker.changed, tracker.saved, lambda: tracker.state)]

    assert use(_native) == use(_reference)


OTHER_ENGINE = """
import sys
from tests.parity.edits import put_edits
from yaab import _core
from yaab.graph import SQLiteSaver

with SQLiteSaver(sys.argv[1]) as saver:
    assert not _core.NATIVE
    assert put_edits(saver, "native", check_only=True) and put_edits(saver, "python")
"""


def test_each_engine_reads_the_others_sqlite_file(tmp_path, pytestconfig):
    with SQLiteSaver(tmp_path / "shared.db") as saver:
        assert put_edits(saver, "native")
        subprocess.run(
            [sys.executable, "-c", OTHER_ENGINE, saver.path],
            cwd=pytestconfig.rootpath,
            env=os.environ | {"YAAB_NO_NATIVE": "1"},
            check=True,
        )
        assert put_edits(saver, "python", check_only=True)

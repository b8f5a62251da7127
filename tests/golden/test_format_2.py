"""Data that an earlier release stored still loads and resumes.

A failure here means that users' threads would break. Fix the code; do not record the data again.
"""

from datetime import date

import pytest
from msgpack import unpackb

from tests.golden import record
from tests.golden.dumps import folder_of, restore
from tests.golden.orders import World, build, call
from tests.golden.values import EDITS, every_type
from tests.processes import run_python
from tests.values.exact import exact
from yaab import _core
from yaab._layout import DROP, SET, SPLICE, Kind
from yaab._reference.codec import unpack
from yaab._reference.frame import open_frame
from yaab._values.tags import Code
from yaab.graph import SQLiteSaver

FOLDER = folder_of(2)

THREADS = [
    ("crashed in a send", "abandoned", 3),
    ("crashed in a subgraph", "abandoned", 3),
    ("done", "done", 6),
    ("done in python", "done", 6),
    ("edits", "done", 29),
    ("failed in a send", "failed", 3),
    ("failed in a subgraph", "failed", 3),
    ("paused", "paused", 2),
    ("pruned", "done", 3),
    ("question ids", "done", 0),
    ("values {é}", "done", 0),
]
FINAL_STATE = {
    "log": ["did plan", "did draft", "did book", "did notify", "did close", "did audit"],
    "parcels": [
        (1, "post", "did pack 1"),
        (2, "post", "did pack 2"),
        (3, "courier", "did pack 3"),
    ],
    "total": 100,
    "customer": "Zoë",
    "approvers": ["ann", "bob"],
}
# What is left to do. Nothing that had finished, or was guarded by `once`, is among it.
AFTER_A_SEND = ["label 3", "notify", "close", "audit"]
AFTER_THE_SUBGRAPH = ["approve", "pack 3", *AFTER_A_SEND]


@pytest.fixture
def golden(place):
    restore(place, FOLDER)
    with place.open() as saver:
        yield saver


def check_what_was_put(saver):
    assert [(t.thread_id, t.status, t.step) for t in saver.threads()] == THREADS
    assert [t.thread_id for t in saver.threads("paused")] == ["paused"]
    assert exact(saver.get("values {é}")) == exact((0, every_type()))
    assert exact(saver.history("edits")) == exact(list(enumerate(EDITS)))
    assert exact(saver.history("pruned")) == exact([(2, EDITS[2]), (3, EDITS[3])])
    for thread_id in ("pruned", "new"):
        saver.put(thread_id, 4, EDITS[0])
        assert saver.get(thread_id) == (4, EDITS[0])


def check_finished_threads(app):
    for thread_id in ("done", "done in python"):
        history = list(app.history(thread_id))
        assert [(past.step, past.status, past.next) for past in history] == [
            (6, "done", []),
            (5, "running", ["audit"]),
            (4, "running", ["notify", "close"]),
            (3, "running", ["review", "pack"]),
            (2, "paused", ["review", "pack"]),
            (1, "paused", ["review", "pack"]),
            (0, "running", ["plan"]),
        ]
        assert history[0].state == FINAL_STATE
        assert history[-1].state == {"log": [], "parcels": [], "total": 1, "customer": "Zoë"}
        assert history[0].created_at.date() == date(2027, 1, 2)


def check_resuming(app, thread_id, effects, **options):
    world = World()
    result = call(app, thread_id, world, **options)
    assert (result.state, result.steps, world.effects) == (FINAL_STATE, 4, effects)
    stored = app.get_state(thread_id)
    assert (stored.status, stored.state) == ("done", FINAL_STATE)


def check_unfinished_threads(app):
    _, ids = app.checkpointer.get("question ids")
    assert [(q.id, q.node, q.value) for q in app.get_state("paused").interrupts] == [
        (ids["review/approve"], "review/approve", "second approver?"),
        (ids["pack"], "pack", {"carrier for": 3}),
    ]
    answers = {ids["review/approve"]: "bob", ids["pack"]: "courier"}
    check_resuming(app, "paused", AFTER_THE_SUBGRAPH, answers=answers)

    for where, effects in (("send", AFTER_A_SEND), ("subgraph", AFTER_THE_SUBGRAPH)):
        error = app.get_state(f"failed in a {where}").error
        assert error.startswith(f"RuntimeError: trouble in {where}")
        check_resuming(app, f"failed in a {where}", effects)
        check_resuming(app, f"crashed in a {where}", effects)


def check_everything(path):
    with SQLiteSaver(path) as saver:
        check_what_was_put(saver)
        check_finished_threads(build(saver, "python"))
        check_unfinished_threads(build(saver, "python"))


def frames_of(saver, thread_id):
    return saver.storage.read_whole(thread_id)[0]


def test_what_was_put_comes_back_and_can_be_added_to(golden):
    check_what_was_put(golden)


def test_finished_threads_keep_their_history(golden, engine):
    check_finished_threads(build(golden, engine))


def test_unfinished_threads_resume_and_repeat_no_finished_work(golden, engine):
    check_unfinished_threads(build(golden, engine))


def test_each_engine_replays_each_stores_frames(golden, engine):
    _, module = _core.choose_engine(engine)

    def newest(thread_id):
        return module.materialize(module.replay(thread_id, frames_of(golden, thread_id))[3])

    assert exact(newest("values {é}")) == exact(every_type())
    assert (newest("edits"), newest("pruned")) == (EDITS[29], EDITS[3])
    assert newest("done")["state"] == newest("done in python")["state"] == FINAL_STATE


@pytest.mark.slow
def test_the_sqlite_file_works_without_any_extension(new_place):
    place = new_place("sqlite")
    restore(place, FOLDER)
    code = f"from {__name__} import *; check_everything(*{place.arguments}); print(_core.backend())"
    assert run_python(f"from yaab import _core; {code}", YAAB_NO_NATIVE="1") == "python\n"


def test_a_value_is_read_from_and_written_to_the_same_bytes(engine):
    _, module = _core.choose_engine(engine)
    frame = (FOLDER / "value.frame").read_bytes()
    assert exact(module.decode_checkpoint(frame)) == exact(every_type())
    again = module.encode_checkpoint(every_type())
    assert again[:-8] == frame[:4] + b"\x03" + frame[5:-8]


def test_the_data_has_every_kind_of_record_operation_and_tag(golden):
    frames = [frame for thread_id, *_ in THREADS for frame in frames_of(golden, thread_id)]
    assert {frame[5] for frame in frames} == set(Kind) - {
        Kind.VALUE,
        Kind.PROGRESS,
        Kind.FULL_PROGRESS,
    }
    assert sum(frame[5] == Kind.FULL for frame in frames_of(golden, "edits")) > 1

    deltas = [unpack(open_frame(frame).body, 2) for frame in frames if frame[5] == Kind.DELTA]
    assert {operation[0] for delta in deltas for operation in delta[2:]} == {SET, DROP, SPLICE}

    codes = set()
    [values] = frames_of(golden, "values {é}")
    unpackb(open_frame(values).body, ext_hook=lambda code, _: codes.add(code), strict_map_key=False)
    assert codes == {*range(Code.NAMED_TUPLE + 1), *range(Code.PAIRS, Code.CUSTOM + 1)}


def test_recording_never_replaces_a_formats_data():
    with pytest.raises(SystemExit, match="never recorded again"):
        record.main()


def test_the_recorder_refuses_code_that_writes_another_format(monkeypatch):
    monkeypatch.setattr(record, "VERSION", 1)
    with pytest.raises(SystemExit, match="this script records 1"):
        record.main()

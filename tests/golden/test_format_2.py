"""Data that an earlier release stored still loads and resumes.

A failure here means that users' threads would break. Fix the code; do not record the data again.
"""

from datetime import date

import pytest
from msgpack import unpackb

from tests.golden.checks import (
    FINAL_STATE,
    THREADS,
    check_finished_threads,
    check_unfinished_threads,
    check_what_was_put,
    frames_of,
)
from tests.golden.dumps import folder_of, restore
from tests.golden.orders import build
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

RECORDED_ON = date(2027, 1, 2)


@pytest.fixture
def golden(place):
    restore(place, FOLDER)
    with place.open() as saver:
        yield saver


def check_listing(saver):
    assert [(t.thread_id, t.status, t.step) for t in saver.threads()] == THREADS
    assert [t.thread_id for t in saver.threads("paused")] == ["paused"]


def check_everything(path):
    with SQLiteSaver(path) as saver:
        check_listing(saver)
        check_what_was_put(saver)
        check_finished_threads(build(saver, "python"), RECORDED_ON)
        check_unfinished_threads(build(saver, "python"))


def test_what_was_put_comes_back_and_can_be_added_to(golden):
    check_listing(golden)
    check_what_was_put(golden)


def test_finished_threads_keep_their_history(golden, engine):
    check_finished_threads(build(golden, engine), RECORDED_ON)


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

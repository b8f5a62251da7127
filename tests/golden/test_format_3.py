"""Data that was stored in format 3 still loads and resumes, in clear and encrypted.

A failure here means that users' threads would break. Fix the code; do not record the data again.
"""

import shutil
from datetime import UTC, date, datetime, timedelta

import pytest
from msgpack import unpackb

from tests.background.helpers import let_pass, reaches
from tests.golden import desk, record
from tests.golden.checks import (
    check_finished_threads,
    check_unfinished_threads,
    check_what_was_put,
    frames_of,
)
from tests.golden.dumps import KEY, folder_of, restore
from tests.golden.later_values import LATER_EDITS, later_types
from tests.golden.orders import build
from tests.golden.values import every_type
from tests.values.exact import exact
from tests.waiting import PATIENCE, until
from yaab import _core, _layout
from yaab._reference.codec import unpack
from yaab._reference.frame import open_frame
from yaab._values.tags import Code
from yaab.exceptions import MigrationError, ThreadStateError

pytestmark = pytest.mark.slow

RECORDED_ON = date(2027, 1, 3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    unpacked = tmp_path_factory.mktemp("format-3")
    shutil.unpack_archive(folder_of(3) / "recorded.zip", unpacked)
    return unpacked


@pytest.fixture(params=["clear", "encrypted"])
def golden(request, place, folder):
    restore(place, folder / request.param)
    with place.open(keys=[KEY] if request.param == "encrypted" else None) as saver:
        yield saver


@pytest.fixture
def app(golden):
    """With the store's clock as it was just after the recording."""
    app = desk.build(golden)
    let_pass(app, app.get_state("sleeps").created_at + timedelta(minutes=1) - datetime.now(UTC))
    return app


def test_what_was_put_comes_back_and_can_be_added_to(golden):
    check_what_was_put(golden)
    assert exact(golden.get("later values")) == exact((0, later_types()))
    assert exact(golden.history("later edits")) == exact(list(enumerate(LATER_EDITS)))


def test_threads_keep_their_history_and_repeat_no_finished_work(golden, engine):
    check_finished_threads(build(golden, engine), RECORDED_ON)
    check_unfinished_threads(build(golden, engine))


def test_a_subgraph_goes_on_from_a_full_record_within_its_step(golden, engine):
    state = desk.build_counter(golden, engine).invoke(thread_id="counts", resume="yes").state
    assert state == {"count": 200, "answer": "yes"}


def test_sends_get_the_value_that_they_share(golden, engine):
    assert "same" in golden.get("shares")[1]["frontier"][-1]
    app = desk.build_readers(golden, engine)
    answers = {each.id: each.value for each in app.get_state("shares").interrupts}
    state = app.invoke(thread_id="shares", answers=answers).state
    assert state["log"] == [(page, desk.DOCUMENT) for page in range(5)]


def test_langgraphs_threads_take_their_answers(golden):
    from langgraph.types import Command

    from tests.golden import agents

    graph, app = agents.on_our_saver(golden), agents.around(golden)
    assert len(list(graph.get_state_history(agents.CONFIG))) == 3
    theirs, ours = graph.get_state(agents.CONFIG).interrupts, app.get_state("as a node").interrupts
    for questions in theirs, ours:
        assert sorted(each.value for each in questions) == agents.QUESTIONS
    for state in (
        graph.invoke(Command(resume={each.id: each.value for each in theirs}), agents.CONFIG),
        app.invoke(thread_id="as a node", answers={each.id: each.value for each in ours}).state,
    ):
        assert sorted(map(tuple, state["paid"])) == list(enumerate(agents.QUESTIONS, 1))
        assert (len(state["messages"]), state["messages"][-1].text) == (2, "On it.")


def test_labels_find_threads_and_questions_and_erase_them(golden):
    statuses = {t.thread_id: t.status for t in golden.threads(labels=desk.LABELS)}
    assert statuses.pop(golden.get("queued")[1]["thread_id"]) == "queued"
    assert statuses == {
        "asks": "paused",
        "is answered": "paused",
        "is cancelled": "cancelled",
        "is done": "done",
        "receives": "waiting",
        "sleeps": "waiting",
    }
    question = golden.questions(labels=desk.LABELS)[0]
    assert (question.thread_id, question.value) == ("asks", "Refund?")
    assert golden.delete_threads(labels=desk.LABELS) == 7


def test_a_worker_takes_what_was_queued_sent_and_answered(golden, app):
    assert not app.send("receives", "paid", 3, key="payment 1")
    repeated = app.submit({"task": "sleep"}, key="ticket")
    assert repeated.thread_id == golden.get("queued")[1]["thread_id"]
    with app.worker():
        assert repeated.result(PATIENCE).state["log"] == ["nothing"]
        assert reaches(app, "is answered", "done").state["log"] == ["yes"]
        assert reaches(app, "receives", "done").state["log"] == [[1, 2]]
    assert [app.get_state(each).status for each in ("asks", "sleeps")] == ["paused", "waiting"]
    with pytest.raises(ThreadStateError):
        app.invoke(thread_id="is cancelled", resume="yes")


def test_timers_and_schedules_come_due(golden, app):
    [schedule] = app.schedules()
    assert schedule.next_at == datetime(2028, 2, 29, 8, tzinfo=UTC)
    let_pass(app, desk.LONG)
    with app.worker():
        assert reaches(app, "asks", "done").state["log"] == ["too late"]
        until(lambda: app.get_state("sleeps").state["log"] == [None, "nothing"])
        until(lambda: "desk/leap/2116-02-29T08:00:00Z" in [t.thread_id for t in golden.threads()])


def test_a_cursor_keeps_its_place(golden, app):
    assert [event.kind for event in app.follow("is done")] == ["custom", "update", "result"]
    rest = app.follow("is done", after=golden.get("cursor")[1]["first"])
    assert [event.kind for event in rest] == ["update", "result"]


def test_a_thread_knows_its_version(golden):
    with pytest.raises(MigrationError):
        desk.build(golden, version=1).invoke(thread_id="asks", resume="yes")
    newer = desk.build(golden, version=3, migrations={2: lambda state: state | {"log": ["moved"]}})
    assert newer.invoke(thread_id="asks", resume="yes").state["log"] == ["moved", "yes"]


def test_each_engine_reads_every_value(folder, engine):
    _, module = _core.choose_engine(engine)
    read = module.decode_checkpoint((folder / "value.frame").read_bytes())
    assert exact(read) == exact([every_type(), later_types()])


def test_the_data_has_every_kind_of_record_operation_and_tag(new_place, folder):
    restore(place := new_place("sqlite"), folder / "clear")
    with place.open() as saver:
        frames = [frame for t in saver.threads() for frame in frames_of(saver, t.thread_id)]
    assert {frame[5] for frame in frames} == set(_layout.Kind) - {_layout.Kind.VALUE}

    deltas = [unpack(open_frame(f).body, 2) for f in frames if f[5] in _layout.DELTA_KINDS]
    assert {operation[0] for delta in deltas for operation in delta[2:]} == {
        _layout.SET,
        _layout.DROP,
        _layout.SPLICE,
        _layout.SHARE,
        _layout.WITHIN,
    }

    codes = set()
    body = open_frame((folder / "value.frame").read_bytes()).body
    unpackb(body, ext_hook=lambda code, _: codes.add(code), strict_map_key=False)
    assert codes == set(Code)


def test_recording_never_replaces_a_formats_data():
    with pytest.raises(SystemExit, match="never recorded again"):
        record.main()


def test_the_recorder_refuses_code_that_writes_another_format(monkeypatch):
    monkeypatch.setattr(record, "VERSION", 1)
    with pytest.raises(SystemExit, match="this script records 1"):
        record.main()

import pytest

from tests.operating.threads import steps_of
from tests.upstream.dumps import DUMPS, write_rows
from tests.upstream.programs import NOT_FINITE, NUMBERS, ODD_ID, TEXT
from yaab.exceptions import CorruptCheckpointError, ThreadStateError


def test_a_thread_reads_as_upstream_left_it(saver, app):
    paused = {"state": {"log": ["draft"], "run": 1}, "frontier": ["ask"], "retries": {}}
    assert saver.get("paused") == saver.history("done")[0] == (1, paused)
    assert [(view.step, view.status, view.next) for view in app.history("done")] == [
        (3, "done", []),
        (2, "paused", ["pay"]),
        (1, "paused", ["ask"]),
    ]
    assert app.get_state("done", 2).state["log"] == ["draft", "yes"]
    assert app.get_state("done").created_at is None
    with pytest.raises(ThreadStateError, match="has no step 0"):
        app.get_state("done", 0)
    assert saver.get("unknown") is None


def test_steps_are_ordered_as_numbers(saver):
    assert saver.get("put") == (100, {"n": 100})
    assert saver.history("put") == [(step, {"n": step}) for step in (9, 10, 100)]


def test_a_reused_thread_is_at_its_highest_step_as_it_was_for_upstream(app):
    assert [view.state["run"] for view in app.history("reused")] == [1, 1, 2]
    with pytest.raises(ThreadStateError, match="is done"):
        app.invoke(thread_id="reused", resume="yes")
    app.fork("reused", 1, to="rescued")
    assert app.invoke(thread_id="rescued", resume="yes").state["run"] == 2


@pytest.mark.parametrize("release", DUMPS)
def test_values_are_those_that_upstream_would_have_read(app, release):
    expected = {ODD_ID: TEXT, "numbers": NUMBERS, "not finite": NOT_FINITE}
    if release == "upstream-core":
        # It turned ints beyond 64 bits into floats, and refused NaN and the infinities. It also
        # wrote some floats one bit off, `big` among them, and read back just what it had written.
        expected["numbers"] = NUMBERS | {"big": 1.1805916207174112e21, "negative": -(2.0**64)}
        for thread_id in DUMPS[release]["refused"]:
            del expected[thread_id]
    for thread_id, values in expected.items():
        before = app.get_state(thread_id).state
        app.invoke(thread_id=thread_id, resume="yes")
        for state in before, app.get_state(thread_id).state:
            assert repr({key: state[key] for key in values}) == repr(values)


@pytest.mark.parametrize(
    "blob", [b"", b"YAAB\x02{}", b'YAAB\x01{"state":', b'YAAB\x01{"\xff":1}', b"YAAB\x01[]"]
)
def test_a_damaged_row_is_reported_and_spoils_no_other(saver, app, blob):
    write_rows(saver.place, [("done", 3, blob)])
    for read in saver.get, saver.history, app.get_state, lambda t: app.invoke(thread_id=t):
        with pytest.raises(CorruptCheckpointError, match="thread 'done'"):
            read("done")
    assert steps_of(app.history("done", before=3)) == [2, 1]
    saver.delete_thread("done")
    assert saver.get("done") is None

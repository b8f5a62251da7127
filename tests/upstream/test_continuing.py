import pytest

from tests.graphs import asked
from tests.operating.threads import saved_steps, statuses, steps_of
from tests.upstream import programs
from tests.upstream.dumps import DUMPS
from yaab.exceptions import ThreadStateError


@pytest.mark.parametrize("release", DUMPS)
def test_a_paused_thread_resumes_with_its_retries(app, invoke):
    result = invoke(app, thread_id="retried", resume="yes")
    assert result.state["log"] == ["draft", "yes", "paid yes"]
    assert (result.steps, result.retries) == (3, {"draft": 2})


def test_a_thread_paused_beside_siblings_runs_only_those_left(saver):
    result = programs.siblings().compile(saver).invoke(thread_id="siblings", resume="yes")
    assert result.state["log"] == ["draft", "before", "yes", "after"]


def test_a_node_parked_beside_the_pause_that_leads_to_it_runs_once_after_the_answer(saver):
    result = programs.diamond().compile(saver).invoke(thread_id="diamond", resume="yes")
    assert result.state["log"] == ["draft", "check", "yes", "paid yes"]


def test_a_call_without_an_answer_finds_the_question_again(app):
    assert app.get_state("paused").interrupts == []
    result = app.invoke(thread_id="paused")
    assert asked(result) == ["ok?"]
    answers = {result.interrupts[0].id: "yes"}
    assert app.invoke(thread_id="paused", answers=answers).state["log"][-1] == "paid yes"


def test_a_paused_thread_takes_inputs_only_with_restart(app):
    with pytest.raises(ThreadStateError, match="is paused"):
        app.invoke({"run": 2}, thread_id="paused")
    assert app.invoke({"run": 2}, thread_id="paused", restart=True).state["run"] == 2


def test_a_done_thread_gives_its_result_and_a_new_run_extends_its_history(saver, app):
    old, result = list(app.history("done")), app.invoke(thread_id="done")
    assert (result.state, result.steps) == (old[0].state, 3)
    assert app.invoke({"asks": False}, thread_id="done").steps == 3
    assert saved_steps(saver, "done") == steps_of(app.history("done"))[::-1] == [*range(1, 8)]
    assert list(app.history("done", before=4)) == old
    assert [app.get_state("done", view.step) for view in old] == old


def test_an_edit_keeps_the_pause_answerable(app):
    assert app.update_state("paused", {"log": ["edit"]}).status == "paused"
    result = app.invoke(thread_id="paused", resume="yes")
    assert (result.state["log"], result.steps) == (["draft", "edit", "yes", "paid yes"], 3)


def test_a_fork_of_an_old_pause_can_be_answered_differently(app):
    app.fork("done", 1, to="fork")
    assert app.invoke(thread_id="fork", resume="no").state["log"][-1] == "paid no"
    assert app.get_state("done").state["log"][-1] == "paid yes"
    with pytest.raises(ThreadStateError, match="exists already"):
        app.fork("fork", to="paused")


def test_a_put_becomes_the_newest_and_replaces_its_step(saver):
    saver.put("put", 10, {"n": "again"})
    assert saver.get("put") == (10, {"n": "again"})
    assert saver.history("put") == [(9, {"n": 9}), (10, {"n": "again"}), (100, {"n": 100})]


def test_puts_that_go_back_do_not_hide_upstreams_steps(saver, app):
    newest = saver.get("done")[1]
    for step in 5, 4:
        saver.put("done", step, newest)
    assert saved_steps(saver, "done") == [1, 2, 3, 4, 5]
    assert steps_of(app.history("done")) == [4, 3, 2, 1]


def test_a_thread_is_listed_once_we_have_written_to_it(saver, app):
    assert saver.threads() == []
    app.invoke(thread_id="paused")
    assert statuses(saver.threads()) == {"paused": "paused"}

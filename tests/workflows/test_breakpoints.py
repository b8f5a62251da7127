"""`interrupt_before` and `interrupt_after`."""

import pytest

from tests.graphs import Asks, Logs, asked, chain, counter, ids_by_node, siblings
from tests.workflows.shapes import alone, echo, in_turn, mapped, nested
from yaab.exceptions import GraphBuildError, InvalidUpdateError
from yaab.graph import Command


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize(("option", "calls"), [("interrupt_before", 0), ("interrupt_after", 1)])
def test_a_breakpoint_is_a_question_whose_value_is_none(option, calls, depth, checkpointer, engine):
    b = Logs("b")
    graph = chain(a=Logs("a"), b=b, c=Logs("c"))
    if depth:
        app = nested(graph.compile(**{option: ["b"]}), depth).compile(checkpointer, engine=engine)
    else:
        app = graph.compile(checkpointer, engine=engine, **{option: ["b"]})
    paused = app.invoke({}, thread_id="t")
    assert [(q.node, q.value) for q in paused.interrupts] == [("child/" * depth + "b", None)]
    assert app.invoke(thread_id="t") == paused
    assert b.calls == calls
    done = app.invoke(thread_id="t", resume=None)
    assert (done.state["log"], done.steps, b.calls) == (["a", "b", "c"], 1 if depth else 3, 1)


@pytest.mark.parametrize(
    ("option", "seen"), [("interrupt_before", [0, 1, 2]), ("interrupt_after", [1, 2, 3])]
)
def test_a_breakpoint_in_a_loop_pauses_every_time_with_a_new_id(option, seen, engine, invoke):
    app = counter(3).compile(engine=engine, **{option: ["count"]})
    results = [invoke(app, {}, thread_id="t")]
    results += [invoke(app, thread_id="t", resume=True) for _ in seen]
    assert [result.state["n"] for result in results if result.interrupted] == seen
    assert len({question.id for result in results for question in result.interrupts}) == 3


def test_the_answer_to_a_breakpoint_does_not_answer_the_node():
    app = chain(ask=Asks("?")).compile(interrupt_before=["ask"], interrupt_after=["ask"])
    app.invoke({}, thread_id="t")
    assert asked(app.invoke(thread_id="t", resume="go")) == ["?"]
    assert asked(app.invoke(thread_id="t", resume="yes")) == [None]
    assert app.invoke(thread_id="t", resume="go").state["log"] == ["yes"]


def test_a_router_sees_an_edit_made_after_its_node(checkpointer, engine):
    graph = alone(in_turn(Command({"to": "a"}, "c")))
    for name in "abc":
        graph.add_node(name, Logs(name))
    graph.add_conditional_edges("work", lambda s: s["to"])
    app = graph.compile(checkpointer, engine=engine, interrupt_after=["work"])
    app.invoke({}, thread_id="t")
    app.update_state("t", {"to": "b"})
    assert app.invoke(thread_id="t", resume=None).state["log"] == ["b", "c"]


def test_a_breakpoint_is_not_asked_again_when_the_router_fails(checkpointer):
    graph = alone(Logs("work")).add_conditional_edges("work", in_turn("?", []))
    app = graph.compile(checkpointer, interrupt_after=["work"])
    app.invoke({}, thread_id="t")
    with pytest.raises(InvalidUpdateError):
        app.invoke(thread_id="t", resume=None)
    assert not app.invoke(thread_id="t").interrupted


@pytest.mark.parametrize("option", ["interrupt_before", "interrupt_after"])
def test_siblings_breakpoints_are_answered_one_by_one(option, engine):
    graph = siblings(a=Logs("a"), b=Logs("b"), then=Logs("then"))
    app = graph.compile(engine=engine, **{option: ["a", "b"]})
    ids = ids_by_node(app.invoke({}, thread_id="t"))
    assert ids_by_node(app.invoke(thread_id="t", answers={ids["b"]: None})) == {"a": ids["a"]}
    assert app.invoke(thread_id="t", resume=None).state["log"] == ["a", "b", "then"]


@pytest.mark.parametrize(("option", "questions"), [("interrupt_before", 2), ("interrupt_after", 1)])
def test_sends_pause_each_before_and_together_after(option, questions):
    app = mapped(echo, "ab").compile(**{option: ["work"]})
    answers = {question.id: None for question in app.invoke({}, thread_id="t").interrupts}
    assert len(answers) == questions
    assert app.invoke(thread_id="t", answers=answers).state["log"] == ["a", "b"]


@pytest.mark.parametrize("option", ["interrupt_before", "interrupt_after"])
def test_a_breakpoint_on_an_unknown_node_is_refused(option):
    with pytest.raises(GraphBuildError, match=f"{option}.*'nowhere'"):
        chain(a=Logs("a")).compile(**{option: ["nowhere"]})

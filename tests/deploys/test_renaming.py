"""A thread goes on at a node's new name."""

import pytest

from tests.graphs import AT_ONCE, Asks, Boom, Logs, chain, ids_by_node, unwired
from yaab.exceptions import ThreadStateError
from yaab.graph import START, Command, MemorySaver, Send


def test_a_question_keeps_its_id_and_its_task_its_key(saver):
    keys = []

    def asks(state, ctx):
        keys.append(ctx.idempotency_key)
        return {"log": [ctx.interrupt(1), ctx.interrupt(2)]}

    [question] = chain(old=asks).compile(saver).invoke({}, thread_id="t").interrupts
    with pytest.raises(ThreadStateError, match=r"renamed=\{'old': new name\}"):
        chain(new=asks).compile(saver).invoke(thread_id="t", resume=1)
    app = chain(new=asks).compile(saver, renamed={"old": "between", "between": "new"})
    assert ids_by_node(app.invoke(thread_id="t")) == {"new": question.id}
    app.invoke(thread_id="t", answers={question.id: "a"})
    assert app.invoke(thread_id="t", resume="b").state["log"] == ["a", "b"]
    assert len(set(keys)) == 1


def wired(name):
    """When it pauses, a join is half met, a node is deferred, and a sibling has a goto."""
    graph = unwired(
        **{
            name("left"): (Logs("left", failures=1), AT_ONCE),
            name("right"): Logs("right"),
            name("ask"): Asks("?"),
            name("jump"): lambda state: Command(goto=Send(name("sent"), {})),
            name("sent"): Logs("sent"),
            name("join"): Logs("join"),
        }
    ).add_node(name("last"), Logs("last"), defer=True)
    graph.add_edge(START, name("left")).add_edge(START, name("right"))
    for target in ("ask", "jump", "last"):
        graph.add_edge(name("right"), name(target))
    return graph.add_edge([name("left"), name("ask")], name("join"))


@pytest.mark.parametrize("is_nested", [False, True])
def test_every_place_that_names_a_node_follows(engine, is_nested):
    def app_for(name, saver):
        graph = wired(name)
        renamed = {old: name(old) for old in wired(str).nodes if old != name(old)}
        if is_nested:
            graph = chain(**{name("inner"): graph.compile(renamed=renamed)})
            renamed = {"inner": name("inner")} if renamed else {}
        return graph.compile(saver, engine=engine, renamed=renamed)

    saver = MemorySaver()
    for thread_id in "ab":
        app_for(str, saver).invoke({}, thread_id=thread_id)
    expected = app_for(str, saver).invoke(thread_id="a", resume="yes")
    result = app_for(lambda name: name[::-1], saver).invoke(thread_id="b", resume="yes")
    assert (result.state, len(expected.state["log"])) == (expected.state, 6)
    assert result.retries["renni/tfel" if is_nested else "tfel"] >= 1


def test_a_pause_after_a_node_is_not_repeated():
    saver = MemorySaver()
    chain(old=Logs("a"), b=Logs("b")).compile(saver, interrupt_after="old").invoke(
        {}, thread_id="t"
    )
    graph = chain(new=Logs("again"), b=Logs("b"))
    app = graph.compile(saver, interrupt_after="new", renamed={"old": "new"})
    assert app.invoke(thread_id="t", resume=True).state["log"] == ["a", "b"]


def test_a_failed_thread_goes_on_at_the_new_name():
    with pytest.raises(Boom):
        chain(old=Logs("a", failures=1)).compile(saver := MemorySaver()).invoke({}, thread_id="t")
    app = chain(new=Logs("a")).compile(saver, renamed={"old": "new"})
    assert app.invoke(thread_id="t").state["log"] == ["a"]

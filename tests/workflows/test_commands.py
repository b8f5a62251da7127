import pytest

from tests.graphs import Asks, Logs, as_async, siblings
from tests.workflows.shapes import alone, echo, in_turn
from yaab.exceptions import InvalidUpdateError, SerializationError
from yaab.graph import END, Command, Send


def with_targets(graph):
    return graph.add_node("a", Logs("a")).add_node("b", Logs("b")).add_node("echo", echo)


@pytest.mark.parametrize("wrap", [lambda node: node, as_async], ids=["sync", "async"])
@pytest.mark.parametrize(
    ("command", "log"),
    [
        (Command(), None),
        (Command({"log": "x"}, END), ["x"]),
        (Command(goto="b"), ["b"]),
        (Command({"log": "x"}, ["b", Send("echo", 1), "a"]), ["x", "b", 1, "a"]),
    ],
)
def test_a_command_updates_and_routes(command, log, wrap, engine, invoke):
    app = with_targets(alone(wrap(lambda s: command))).compile(engine=engine)
    assert invoke(app, {}).state["log"] == log


@pytest.mark.parametrize("has_router", [False, True])
def test_goto_adds_to_the_edges_for_that_step_only(has_router, engine):
    graph = with_targets(alone(in_turn(None, Command(goto=["b", "a"]), None)))
    if has_router:
        graph.add_conditional_edges("work", lambda s: "a")
    else:
        graph.add_edge("work", "a")
    app = graph.compile(engine=engine)
    assert [app.invoke({}).state["log"] for _ in range(3)] == [["a"], ["a", "b"], ["a"]]


def test_a_siblings_goto_survives_a_pause(checkpointer, engine):
    graph = siblings(go=in_turn(Command({"log": "go"}, Send("echo", (1,)))), ask=Asks("?"))
    app = with_targets(graph).compile(checkpointer, engine=engine)
    app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["go", "yes", (1,)]


def test_a_goto_survives_a_failed_router(checkpointer, engine):
    graph = with_targets(alone(in_turn(Command(goto="b"))))
    app = graph.add_conditional_edges("work", in_turn("?", "a")).compile(
        checkpointer, engine=engine
    )
    with pytest.raises(InvalidUpdateError):
        app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t").state["log"] == ["a", "b"]


@pytest.mark.parametrize(
    ("command", "error"),
    [
        (Command({"log": "lost"}, "nowhere"), InvalidUpdateError),
        (Command(["log"]), InvalidUpdateError),
        (Command({"log": "lost"}, Send("echo", object())), SerializationError),
    ],
)
def test_a_bad_command_names_its_node_and_saves_nothing(command, error, engine):
    app = with_targets(alone(in_turn(command, Command(goto="a")))).compile(engine=engine)
    with pytest.raises(error, match="'work'"):
        app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t").state["log"] == ["a"]

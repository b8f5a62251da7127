"""LangGraph's threads beside our own, labels, and calls that are refused."""

from uuid import UUID

import pytest

from tests.langgraph_saver.helpers import (
    approval_graph,
    checkpointer_on,
    config,
    echo_graph,
    echoes,
    id_of,
    put,
    values_in,
)
from tests.processes import run_python
from yaab.exceptions import InvalidArgumentError, ThreadStateError
from yaab.graph import START, MemorySaver, StateGraph

ACME, OTHER = {"tenant": "acme"}, {"tenant": "other"}

OUR_CALLS = {
    "invoke": lambda app: app.invoke({"a": 1}, thread_id="t"),
    "restart": lambda app: app.invoke({"a": 1}, thread_id="t", restart=True),
    "label": lambda app: app.invoke({"a": 1}, thread_id="t", labels=ACME),
    "continue": lambda app: app.invoke(thread_id="t"),
    "answer": lambda app: app.invoke(thread_id="t", resume=True),
    "get_state": lambda app: app.get_state("t"),
    "history": lambda app: list(app.history("t")),
    "update_state": lambda app: app.update_state("t", {"a": 1}),
    "fork": lambda app: app.fork("t", to="u"),
    "submit": lambda app: app.submit({"a": 1}, thread_id="t"),
    "submit an answer": lambda app: app.submit(thread_id="t", resume=True),
    "send": lambda app: app.send("t", "topic", 1),
    "cancel": lambda app: app.cancel("t"),
    "put": lambda app: app.checkpointer.put("t", 9, {"a": 1}),
}


def ours(saver, name):
    graph = StateGraph().add_node("a", lambda state: None).add_edge(START, "a")
    return graph.compile(saver, name=name)


@pytest.mark.parametrize("name", ["shop", "langgraph"])
@pytest.mark.parametrize("call", OUR_CALLS)
def test_our_graphs_refuse_a_thread_of_langgraphs(call, name):
    saver = MemorySaver()
    approval_graph(checkpointer_on(saver)).invoke({"amount": 1}, config())
    before = saver.get("t")
    with pytest.raises(ThreadStateError, match="thread 't' is a LangGraph graph's"):
        OUR_CALLS[call](ours(saver, name))
    assert saver.get("t") == before
    assert (saver.questions(), ours(saver, None).recover_abandoned()) == ([], {})


def test_langgraph_is_refused_a_thread_of_ours(checkpointer):
    app = ours(checkpointer.saver, "shop")
    app.invoke({"a": 1}, thread_id="t")
    put(checkpointer, 1, {}, thread_id="source")
    for call in [
        lambda: echo_graph(checkpointer).invoke({"log": ["a"]}, config()),
        lambda: put(checkpointer, 1, {}),
        lambda: list(checkpointer.list(config())),
        lambda: checkpointer.copy_thread("source", "t"),
        lambda: checkpointer.prune(["t"]),
        lambda: checkpointer.delete_thread("t"),
    ]:
        with pytest.raises(ThreadStateError, match="'t' was not written by LangGraphSaver"):
            call()
    assert app.get_state("t").state == {"a": 1}


def test_labels_find_and_erase_a_tenants_threads(checkpointer):
    graph, saver = echo_graph(checkpointer), checkpointer.saver
    graph.invoke({"log": ["a"]}, config("new", yaab_labels=ACME))
    graph.invoke({"log": ["a"]}, config("old"))
    graph.invoke({"log": ["b"]}, config("old", yaab_labels=ACME))
    graph.invoke({"log": ["a"]}, config("other", yaab_labels=OTHER))
    checkpointer.prune(["new"])
    checkpointer.copy_thread("new", "copy")
    assert [each.thread_id for each in saver.threads(labels=ACME)] == ["copy", "new", "old"]
    assert len(saver.threads(graph="langgraph")) == 4
    listed = checkpointer.list({"configurable": {"yaab_labels": OTHER}})
    assert {each.config["configurable"]["thread_id"] for each in listed} == {"other"}

    wrong = config("new", "", id_of(1), yaab_labels=OTHER)
    for call in [
        lambda: graph.get_state(wrong),
        lambda: list(checkpointer.list(config("new", yaab_labels=OTHER))),
        lambda: checkpointer.put_writes(wrong, [("a", 1)], "task"),
        lambda: checkpointer.copy_thread("other", "new"),
    ]:
        with pytest.raises(ThreadStateError, match="another value than 'other'"):
            call()

    assert saver.delete_threads(ACME) == 3
    assert graph.invoke({"log": ["c"]}, config("old"))["log"] == echoes("c")
    assert [each.labels for each in saver.threads()] == [{}, OTHER]


def test_a_thread_id_stands_for_its_text(checkpointer):
    for thread_id in (7, UUID(int=7), "it's {a}\n*"):
        put(checkpointer, 1, {"id": str(thread_id)}, thread_id=thread_id)
        assert values_in(checkpointer, str(thread_id)) == {"id": str(thread_id)}


def test_versions_go_on_from_those_of_other_savers():
    from langgraph.checkpoint.memory import InMemorySaver

    following = checkpointer_on(MemorySaver()).get_next_version
    theirs = InMemorySaver().get_next_version(8, None)
    assert following(None, None) < theirs < following(theirs, None) == f"{10:032}"
    assert following(9, None) == 10


class Wrapping(MemorySaver):
    def put(self, thread_id, step, state):
        super().put(thread_id, step, {"wrapped": state})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: checkpointer_on("threads.db"), "takes a MemorySaver.* not str"),
        (lambda _: checkpointer_on(Wrapping()), "would bypass the put and get of Wrapping"),
        (lambda given: given.get_tuple({}), "names no thread"),
        (lambda given: given.get_tuple(config("a\0")), "cannot contain NUL"),
        (lambda given: given.get_tuple(config(yaab_labels="acme")), "labels are a dict"),
        (lambda given: given.put_writes(config(), [("a", 1)], "task"), "needs a checkpoint_id"),
        (lambda given: given.prune("thread"), "put the one id in a list"),
        (lambda given: given.delete_for_runs("run"), "put the one id in a list"),
        (lambda given: given.prune(["t"], strategy="all"), "unknown strategy 'all'"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(InvalidArgumentError, match=message):
        call(checkpointer_on(MemorySaver()))


@pytest.mark.slow
def test_without_langgraph_the_import_names_the_extra_and_pruning_works(local):
    with local.open() as saver:
        echo_graph(checkpointer_on(saver), 1000).invoke({"log": ["a"]}, config())
    printed = run_python(f"""
import sys
sys.modules["langgraph"] = sys.modules["langchain_core"] = None
from yaab.graph import SQLiteSaver
print(SQLiteSaver(*{local.arguments!r}).prune(keep_last=1).trimmed)
try:
    import yaab.langgraph
except ModuleNotFoundError as error:
    print(error)
""")
    assert printed.startswith("['t']\nyaab.langgraph needs LangGraph")
    assert "the extra [langgraph]" in printed
    with local.open() as saver:
        graph = echo_graph(checkpointer_on(saver), 1000)
        assert graph.invoke({"log": ["b"]}, config())["log"] == echoes("ab")

import asyncio
import gc
import subprocess
from typing import Annotated, TypedDict

import pytest

from benchmarks.contenders import CHECKOUT, LANGGRAPH
from tests.langgraph_import.programs import (
    answer,
    contents,
    refund,
    refund_graph,
    serializer,
    start,
    their_saver,
    turn_log,
)
from tests.langgraph_saver.helpers import checkpointer_on, config, echo_graph, echoes, put
from tests.processes import die, spawn
from yaab.exceptions import InvalidArgumentError
from yaab.graph import MemorySaver, StateGraph

__all__ = ["spawn"]

BOTH = "it has moved on here, and has changed in the source too"


def bring(source, target, *arguments):
    from yaab.langgraph import import_threads

    outcome = import_threads(source, target, *arguments)
    return sorted(outcome.copied), sorted(outcome.already_there), outcome.skipped


@pytest.fixture(params=["SqliteSaver", "InMemorySaver"])
def source(request):
    with their_saver(request.param) as saver:
        yield saver


@pytest.fixture
def target(new_place):
    with new_place("sqlite").open() as saver:
        yield checkpointer_on(saver, serde=serializer())


def test_threads_arrive_whole_and_a_paused_one_resumes(source, saver):
    theirs, target = refund_graph(source), checkpointer_on(saver, serde=serializer())
    refund(theirs, "done")
    early = list(theirs.get_state_history(config("done")))[1]
    theirs.update_state(early.config, {"log": ["branch"]}, as_node="audit")
    refund(theirs)
    start(theirs)
    answer(theirs)

    assert bring(source, target) == (["done", "t"], [], {})
    ours = refund_graph(target, ran := [])
    for thread_id in ("done", "t"):
        assert contents(target, thread_id) == contents(source, thread_id)
        histories = [list(graph.get_state_history(config(thread_id))) for graph in (ours, theirs)]
        assert histories[0] == histories[1]
    assert {each.config["configurable"]["checkpoint_ns"] for each in contents(target)} > {""}
    assert [each.value for each in ours.get_state(config()).interrupts] == ["Sure?"]
    assert answer(ours)["paid"] == 2
    assert ran == ["pay"]
    assert ours.get_state(config()).values["log"] == turn_log(2)


def test_a_repeat_writes_nothing_and_then_takes_each_new_answer(source, target):
    theirs = refund_graph(source)
    start(theirs)
    for _ in range(2):
        assert bring(source, target) == (["t"], [], {})
        before = target.saver.threads()
        assert bring(source, target) == ([], ["t"], {})
        assert target.saver.threads() == before
        assert contents(target) == contents(source)
        answer(theirs)
    assert bring(source, target) == (["t"], [], {})
    assert contents(target) == contents(source)


@pytest.mark.parametrize("answers", [1, 2], ids=["only by a write", "by checkpoints"])
def test_a_thread_that_has_moved_on_here_is_never_overwritten(source, target, answers):
    start(refund_graph(source))
    bring(source, target)
    for _ in range(answers):
        answer(refund_graph(target))
    here = contents(target)
    assert bring(source, target) == ([], ["t"], {})
    answer(refund_graph(source))
    assert bring(source, target) == ([], [], {"t": BOTH})
    assert contents(target) == here


def test_a_thread_that_moves_on_during_its_import_is_kept(source, target, monkeypatch):
    start(refund_graph(source))
    bring(source, target)
    answer(refund_graph(source))

    def interfering(place):
        monkeypatch.undo()
        answer(refund_graph(target))
        answer(refund_graph(target))
        return source.get_tuple(place)

    monkeypatch.setattr(source, "get_tuple", interfering)
    assert bring(source, target) == ([], [], {"t": BOTH})
    assert refund_graph(target).get_state(config()).values["paid"] == 1


def test_other_threads_with_the_same_id_are_skipped_and_the_rest_go_on(source, target):
    for thread_id in ("native", "begun here", "imported", "free"):
        echo_graph(source).invoke({"log": ["theirs"]}, config(thread_id))
    graph = StateGraph().add_node("a", lambda state: None).set_entry_point("a")
    graph.compile(target.saver).invoke({}, thread_id="native")
    echo_graph(target).invoke({"log": ["kept"]}, config("begun here"))
    with their_saver("InMemorySaver") as other:
        echo_graph(other).invoke({"log": ["kept"]}, config("imported"))
        bring(other, target)

    copied, _, skipped = bring(source, target, ["native", "begun here", "imported", "typo", "free"])
    assert copied == ["free"]
    assert "was not written by LangGraphSaver" in skipped.pop("native")
    assert skipped.pop("typo") == "the source has no such thread"
    assert list(skipped) == ["begun here", "imported"]
    for thread_id, reason in skipped.items():
        assert "none of its checkpoints is shared" in reason
        assert echo_graph(target).get_state(config(thread_id)).values == {"log": echoes(["kept"])}


def test_pruning_here_is_not_undone(source, target):
    refund(refund_graph(source))
    bring(source, target)
    target.prune(["t"])
    pruned = contents(target)
    assert bring(source, target) == ([], ["t"], {})
    assert contents(target) == pruned
    assert refund_graph(target).get_state(config()).values["log"] == turn_log(1)


def import_and_die(parent, path, place):
    with their_saver("SqliteSaver", path) as source, place.open() as saver:
        get_tuple, last = source.get_tuple, contents(source, "b")[-1].config
        source.get_tuple = lambda wanted: die() if wanted == last else get_tuple(wanted)
        bring(source, checkpointer_on(saver, serde=serializer()), ["a", "b"])


@pytest.mark.slow
def test_a_crash_leaves_no_part_of_a_thread(new_place, tmp_path, spawn):
    place, path = new_place("sqlite"), tmp_path / "theirs.db"
    with their_saver("SqliteSaver", path) as source:
        for thread_id in "ab":
            refund(refund_graph(source), thread_id)
        assert spawn(import_and_die, path, place).exit_code() == -9
        with place.open() as saver:
            target = checkpointer_on(saver, serde=serializer())
            assert contents(target, "b") == []
            assert bring(source, target) == (["b"], ["a"], {})
            assert contents(target, "b") == contents(source, "b")


def test_only_a_few_checkpoints_are_loaded_at_a_time(source, target, monkeypatch):
    from langchain_core.messages import ChatMessage

    for number in range(1, 31):
        put(source, number, {"note": ChatMessage(role="note", content=str(number))})
    get_tuple, alive = source.get_tuple, []

    def counting(place):
        if place["configurable"]["checkpoint_id"].endswith("30"):
            gc.collect()
            alive.append(sum(type(each) is ChatMessage for each in gc.get_objects()))
        return get_tuple(place)

    monkeypatch.setattr(source, "get_tuple", counting)
    assert bring(source, target) == (["t"], [], {})
    assert alive[0] <= 2


def test_an_async_saver_is_read_from_its_own_loop(target):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    from yaab.langgraph import aimport_threads

    async def main():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as source:
            await echo_graph(source).ainvoke({"log": ["a"]}, config(7))
            assert (await aimport_threads(source, target)).copied == ["7"]
            assert (await aimport_threads(source, target, [7])).already_there == ["7"]
        return await echo_graph(target).ainvoke({"log": ["b"]}, config(7))

    assert asyncio.run(main()) == {"log": echoes("ab")}


def test_a_transcript_arrives_as_a_list_of_messages(target):
    from langgraph.channels.transcript import TranscriptChannel
    from langgraph.graph import START, MessagesState, StateGraph

    class Transcribed(TypedDict):
        messages: Annotated[list, TranscriptChannel]

    def turn(schema, checkpointer, text):
        builder = StateGraph(schema).add_node("reply", lambda state: {"messages": [("ai", "ok")]})
        graph = builder.add_edge(START, "reply").compile(checkpointer)
        return [each.content for each in graph.invoke({"messages": [text]}, config())["messages"]]

    with their_saver("InMemorySaver") as source:
        turn(Transcribed, source, "a")
        bring(source, target)
    assert turn(MessagesState, target, "b") == ["a", "ok", "b", "ok"]


def test_a_value_that_the_target_cannot_store_skips_only_its_thread(target):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

    source = InMemorySaver(serde=JsonPlusSerializer(pickle_fallback=True))
    put(source, 1, {"span": range(3)}, thread_id="pickled")
    put(source, 2, {"n": 1})
    copied, _, skipped = bring(source, target)
    assert copied == ["t"]
    assert "range" in skipped["pickled"]


def test_wrong_arguments_are_refused(source, target):
    with pytest.raises(InvalidArgumentError, match="then a LangGraphSaver"):
        bring(source, MemorySaver())
    with pytest.raises(InvalidArgumentError, match="then a LangGraphSaver"):
        bring(target, source)
    with pytest.raises(InvalidArgumentError, match="put the one id in a list"):
        bring(source, target, "t")


FROM_POSTGRES = """
import sys
from uuid import uuid4
from langgraph.checkpoint.postgres import PostgresSaver
from tests.langgraph_import.programs import *
from tests.langgraph_saver.helpers import put
from yaab.graph import MemorySaver
from yaab.langgraph import LangGraphSaver, import_threads, sources

sources._PAGE = 4
with PostgresSaver.from_conn_string(sys.argv[1]) as source:
    schema = f"s{uuid4().hex}"
    source.conn.execute(f"CREATE SCHEMA {schema}")
    source.conn.execute(f"SET search_path = {schema}")
    source.setup()
    source.serde = serializer()
    refund(refund_graph(source))
    start(refund_graph(source))
    for copy in range(6):
        put(source, 1, {"n": copy}, thread_id=f"copy {copy}")
    target = LangGraphSaver(MemorySaver(), serde=serializer())
    print(len(import_threads(source, target).copied))
    print(len(contents(target)) == len(contents(source)))
    source.conn.execute(f"DROP SCHEMA {schema} CASCADE")
answer(refund_graph(target))
print(*answer(refund_graph(target))["log"])
"""


def test_postgres_is_read_in_pages_even_where_threads_share_ids(postgres_server):
    """In LangGraph's own virtualenv, which has its Postgres saver."""
    import msgpack

    ours = [str(CHECKOUT), msgpack.__path__[0].removesuffix("msgpack")]
    code = f"import sys; sys.path += {ours!r}\n{FROM_POSTGRES}"
    command = [LANGGRAPH.environment.install(), "-I", "-c", code, postgres_server.dsn]
    printed = subprocess.check_output(command, env={}, text=True)
    assert printed.split() == ["7", "True", *turn_log(2)]

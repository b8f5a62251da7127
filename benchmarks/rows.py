"""The rows of the report, by section.

They are a cross-section of operations, savers, sizes and shapes, chosen so that a whole run takes
minutes. A peer appears where its adapter can do the job.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks.cases import GENERAL, Case, Peers, Row, Target
from benchmarks.contenders import (
    BURR,
    DBOS,
    DELTAS_ON_OUR_SAVER,
    GRAPH_PEERS,
    LANGGRAPH,
    LANGGRAPH_DELTA,
    LANGGRAPH_POOL,
    LANGGRAPH_TRANSCRIPT,
    LANGGRAPHS,
    LITGRAPH,
    MSGSPEC,
    NEOGRAPH,
    ON_OUR_SAVER,
    OURS_WITH_LANGCHAIN,
    PYDANTIC_GRAPH,
    UPSTREAM,
    UPSTREAMS,
    Contender,
)
from benchmarks.meter import Metric
from benchmarks.network import ROUND_TRIP_SECONDS
from benchmarks.payloads import MESSAGE_BYTES
from benchmarks.shapes import SHAPES
from benchmarks.stores import StoreKind
from benchmarks.trial import AsyncWorkload, SyncWorkload
from benchmarks.workloads import chats, processes, runs, threads, values, workflows
from benchmarks.workloads.graphs import WINDOW

MEMORY, SQLITE, POSTGRES, REDIS = StoreKind


def _without(peers: Peers, *left_out: Contender) -> Peers:
    return tuple(peer for peer in peers if peer not in left_out)


# DeltaChannel would change nothing where no channel appends.
_PLAIN_PEERS = _without(GRAPH_PEERS, LANGGRAPH_DELTA)
# Where only one upstream runs it is the plain one, which is the faster on most rows.
_MAIN_PEERS = (UPSTREAM, LANGGRAPH)
_ASYNC_PEERS = (*UPSTREAMS, LANGGRAPH, PYDANTIC_GRAPH, NEOGRAPH)
_SENDERS = (LANGGRAPH, NEOGRAPH, LITGRAPH)
_PAUSERS = (UPSTREAM, LANGGRAPH, NEOGRAPH)
_PER_CALL, _PER_TURN = "µs/call", "µs/turn"
_AWAY = f"{ROUND_TRIP_SECONDS * 1000:g} ms away"
_TURN = "a turn of a tool-calling chat at {:,} messages"


def _faster(ratio: float) -> tuple[Target, ...]:
    """The large ratios are set against upstream and LangGraph. The general one covers the rest."""
    return Target(ratio, (*UPSTREAMS, *LANGGRAPHS)), GENERAL


def _short_run(store: StoreKind) -> tuple[Target, ...]:
    """On Postgres, upstream too spends most of a lone run waiting for commits."""
    return (Target(1, UPSTREAMS, floor=1.3) if store is POSTGRES else GENERAL,)


def _commits(store: StoreKind, count: int) -> int:
    return 0 if store is MEMORY else count


def _counter(store: StoreKind, steps: int, *targets: Target) -> Row:
    case = Case(runs.counter, store, steps, _PLAIN_PEERS, floor=_commits(store, 1))
    return Row("counter loop", case, targets)


def _chat(store: StoreKind, steps: int, ratio: float) -> Row:
    title = f"chat, {steps:,} messages of {MESSAGE_BYTES} bytes"
    cap, floor = 3 if store is SQLITE else 2, _commits(store, 1)
    case = Case(runs.chat, store, steps, GRAPH_PEERS, cap=cap, floor=floor)
    return Row(title, case, _faster(ratio))


def _tool_chat(workload: SyncWorkload, store: StoreKind, size: int, **options: Any) -> Case:
    peers = (*LANGGRAPHS, LANGGRAPH_TRANSCRIPT)
    return Case(workload, store, size, peers, cap=30, ours=OURS_WITH_LANGCHAIN, **options)


def _whole_chat(title: str, case: Case, *targets: Target) -> Iterator[Row]:
    yield Row(title, case, unit=_PER_TURN)
    yield Row(f"{title}: bytes stored", case, targets or (GENERAL,), "B", Metric.STORED)


def _chat_turns() -> Iterator[Row]:
    for store in StoreKind:
        targets = (Target(25, (LANGGRAPH,)),) if store in (SQLITE, POSTGRES) else (GENERAL,)
        yield Row(_TURN.format(1000), _tool_chat(chats.turns, store, 1000), targets, _PER_TURN)
    case = _tool_chat(chats.alternating_turns, POSTGRES, 1000)
    yield Row(f"{_TURN.format(1000)}, on two savers in turn", case, unit=_PER_TURN)
    case = _tool_chat(chats.whole_chat, SQLITE, 600, once=True)
    yield from _whole_chat("a whole tool-calling chat of 600 messages", case)


def _langgraph_on_our_savers() -> Iterator[Row]:
    """The peer is the same program on LangGraph's own saver."""

    def case(workload: SyncWorkload | AsyncWorkload, store: StoreKind, **options: Any) -> Case:
        usual = Case(workload, store, 600, (LANGGRAPH,), cap=30, ours=ON_OUR_SAVER)
        return replace(usual, **options)

    on_ours = "LangGraph on our saver"
    title = f"{on_ours}: a turn at 600 messages"
    for store in (SQLITE, POSTGRES, REDIS):
        targets = () if store is REDIS else (Target(2, (LANGGRAPH,)),)
        yield Row(title, case(chats.turns, store), targets, _PER_TURN)
    deltas = case(chats.turns, POSTGRES, peers=(LANGGRAPH_DELTA,), ours=DELTAS_ON_OUR_SAVER)
    yield Row(f"{title}, with `DeltaChannel`", deltas, unit=_PER_TURN)
    for store in (SQLITE, POSTGRES):
        whole = case(chats.whole_chat, store, once=True)
        yield from _whole_chat(f"{on_ours}: a chat of 600 messages", whole, Target(30, whole.peers))
    peers = (LANGGRAPH, LANGGRAPH_POOL)
    title, targets = f"{on_ours}: {chats.CONCURRENT_CHATS}", (Target(2, peers, floor=1.3),)
    crowd = case(chats.concurrent_turns, POSTGRES, peers=peers, size=4, small_size=4)
    yield Row(f"{title} concurrent first turns", crowd, targets, _PER_TURN)
    # On one connection LangGraph is slower still, and would add half a minute to a run.
    crowd = replace(crowd, peers=(LANGGRAPH_POOL,), size=600, small_size=8, once=True)
    yield Row(f"{title} concurrent turns at 600 messages", crowd, targets, _PER_TURN)


def _over_a_network() -> Iterator[Row]:
    def rows(what: str, case: Case, unit: str, trips: int = 0, floor: float = 0) -> Iterator[Row]:
        case, title = replace(case, network=True), f"{what}, {_AWAY}"
        yield Row(title, case, (Target(floor=floor) if floor else GENERAL,), unit)
        limits = (Target(limit=trips),) if trips else ()
        yield Row(f"{title}: round trips", case, limits, "", Metric.ROUND_TRIPS)
        if case.workload in (chats.turns, threads.load_newest):
            yield Row(f"{title}: bytes read", case, (), "B", Metric.BYTES_READ)

    for store in (POSTGRES, REDIS):
        case = _tool_chat(chats.turns, store, 1000)
        yield from rows(_TURN.format(1000), case, _PER_TURN, chats.STEPS_IN_A_TURN + 1)
        case = replace(case, size=100, peers=(LANGGRAPH,))
        yield from rows(_TURN.format(100), case, _PER_TURN, chats.STEPS_IN_A_TURN + 1)
        case = Case(runs.chain, store, 20, _MAIN_PEERS, 2, floor=4)
        yield from rows("3-node chain, a new thread per call", case, _PER_CALL, trips=4)
        case = Case(runs.async_chain, store, 20, _MAIN_PEERS, 2, floor=4)
        yield from rows("3-node chain through `ainvoke`", case, _PER_CALL, trips=4)
        case = Case(runs.pause_and_resume, store, 10, _MAIN_PEERS, 2, floor=6)
        yield from rows("pause and resume", case, "µs/thread")
        case = Case(threads.load_newest, store, 500, _MAIN_PEERS)
        yield from rows("`get_state`, 500 messages", case, _PER_CALL, floor=1.5)
        case = Case(threads.load_after_pruning, store, 9000, (), once=True)
        yield from rows("`get_state` of an old step after `prune`", case, _PER_CALL, trips=3)
    peers = (UPSTREAM, LANGGRAPH_POOL, NEOGRAPH)
    case = Case(runs.concurrent_counters, POSTGRES, 200, peers, 5, cap=3, network=True)
    yield Row(f"200 concurrent `ainvoke` of {runs.CONCURRENT_STEPS} steps, {_AWAY}", case)


def _runs() -> Iterator[Row]:
    near_floor = Target(floor=1.3)
    yield _counter(MEMORY, 1000, *_faster(20))
    yield _counter(SQLITE, 300, Target(3, UPSTREAMS), near_floor)
    yield _counter(POSTGRES, 300, *_short_run(POSTGRES), near_floor)
    yield _counter(REDIS, 1000, *_faster(3))
    case = Case(runs.chain, MEMORY, 200, _PLAIN_PEERS)
    yield Row("3-node chain, a new thread per call", case, _faster(20), _PER_CALL)
    case = Case(runs.siblings, MEMORY, 500, (*UPSTREAMS, *LANGGRAPHS, NEOGRAPH, LITGRAPH))
    yield Row("500 siblings, each appending one item", case, _faster(10), "µs/node")
    case = Case(runs.wide_state, MEMORY, 200, _PLAIN_PEERS, small_size=5)
    yield Row("200 keys of 1 KB, one changed per step", case, _faster(80))
    yield _chat(MEMORY, 1000, 80)
    yield _chat(SQLITE, 1000, 5)
    yield _chat(POSTGRES, 500, 6)
    yield _chat(REDIS, 500, 20)
    case = Case(runs.late_steps, MEMORY, 10_000, (LANGGRAPH_DELTA,))
    yield Row("a step at 10,000 messages", case, (Target(10, case.peers),))
    case = Case(threads.cold_resume, SQLITE, 500, (*UPSTREAMS, *LANGGRAPHS, NEOGRAPH))
    yield Row("cold resume of 500 messages", case, (Target(2, case.peers),), _PER_CALL)
    for store in (SQLITE, POSTGRES, REDIS):
        case = Case(runs.chain, store, 50, (UPSTREAM, LANGGRAPH, BURR, NEOGRAPH), 5, floor=4)
        yield Row("3-node chain, a new thread per call", case, _short_run(store), _PER_CALL)
    for store in StoreKind:
        case = Case(runs.pause_and_resume, store, 50, _PAUSERS, 5, floor=_commits(store, 6))
        yield Row("pause and resume", case, _short_run(store), "µs/thread")
    for store in StoreKind:
        case = Case(threads.warm_resume, store, 500, (*_PAUSERS, LANGGRAPH_DELTA))
        yield Row("resume of 500 messages", case, unit=_PER_CALL)


def _large_runs() -> Iterator[Row]:
    case = Case(runs.siblings, MEMORY, 5000, (UPSTREAM, NEOGRAPH, LITGRAPH))
    yield Row("5,000 siblings, each appending one item", case, unit="µs/node")
    case = Case(runs.wide_state, MEMORY, 2000, (UPSTREAM, PYDANTIC_GRAPH, BURR), 5)
    yield Row("2,000 keys of 1 KB, one changed per step", case)
    for store, steps in {MEMORY: 10_000, SQLITE: 10_000, POSTGRES: 5000, REDIS: 5000}.items():
        peers: Peers = (UPSTREAM,) if store is REDIS else (LANGGRAPH_DELTA, DBOS)
        peers += (BURR,) * (store is MEMORY)
        case = Case(runs.chat, store, steps, peers, cap=12 if store is POSTGRES else 6)
        yield Row(f"chat, {steps:,} messages of {MESSAGE_BYTES} bytes", case)
    yield Row(
        "10,000 `Send` items",
        Case(workflows.send_items, MEMORY, 10_000, _SENDERS),
        unit="µs/item",
    )


def _async_runs() -> Iterator[Row]:
    for store in StoreKind:
        case = Case(runs.async_counter, store, 300, _ASYNC_PEERS, floor=_commits(store, 1))
        yield Row("counter loop through `ainvoke`", case, _short_run(store))
    for store in (SQLITE, POSTGRES, REDIS):
        case = Case(runs.async_chain, store, 50, _PAUSERS, 5, floor=4)
        yield Row("3-node chain through `ainvoke`", case, _short_run(store), _PER_CALL)
    for kind, workload in {"a sync": runs.sync_node, "an inline": runs.inline_node}.items():
        case = Case(workload, MEMORY, 500, ())
        yield Row(f"{kind} node through `ainvoke`", case, (Target(floor=1),), _PER_CALL)
    case = Case(runs.sleeping_nodes, MEMORY, 200, (LANGGRAPH,), small_size=5, cap=6)
    title = f"200 concurrent `ainvoke` of a sync node that sleeps {runs.SLEEP_SECONDS * 1000:g} ms"
    yield Row(title, case, (Target(1, case.peers),), "µs")
    for store, ratio in {SQLITE: 20, POSTGRES: 6, REDIS: 4}.items():
        peers = (*_ASYNC_PEERS, LANGGRAPH_POOL)
        case = Case(runs.concurrent_counters, store, 200, peers, small_size=5, cap=12)
        title = f"{case.size} concurrent `ainvoke` of {runs.CONCURRENT_STEPS} steps"
        yield Row(title, case, _faster(ratio))
        yield Row(f"{title}: longest event-loop stall", case, unit="ms", metric=Metric.STALL)
    for store in (SQLITE, POSTGRES, REDIS):
        case, title = Case(runs.crowd, store, 10_000, (), once=True), "10,000 runs at once"
        yield Row(f"{title}: peak memory", case, (Target(limit=20),), "KB/run", Metric.RUN_MEMORY)
        yield Row(f"{title}: connections", case, (Target(limit=4),), "", Metric.CONNECTIONS)


def _workflows() -> Iterator[Row]:
    def row(title: str, workload: SyncWorkload, size: int, unit: str, *others: Contender) -> Row:
        case = Case(workload, MEMORY, size, (LANGGRAPH, *others), cap=6)
        return Row(title, case, (Target(20, (LANGGRAPH,)), GENERAL), unit)

    yield row("1,000 `Send` items", workflows.send_items, 1000, "µs/item", NEOGRAPH, LITGRAPH)
    yield row("fan-out into 200 subgraphs", workflows.send_to_subgraphs, 200, "µs/item")
    yield row("`stream` of 10,000 custom events", workflows.stream_custom, 10_000, "µs/event")
    yield row("`stream` of 10,000 updates", workflows.stream_updates, 10_000, "µs/event")
    title = "1,000 pydantic messages under `add_messages`"
    yield row(title, workflows.message_chat, 1000, "µs/step")
    yield row("pydantic state schema", workflows.pydantic_state, 1000, "µs/step")
    case = Case(workflows.send_items, SQLITE, 1000, _SENDERS)
    yield Row("1,000 `Send` items", case, unit="µs/item")
    for store in (SQLITE, REDIS):
        case = Case(workflows.stream_updates, store, 300, (LANGGRAPH,), floor=1)
        yield Row("`stream` of 300 updates", case, unit="µs/event")
    for store in (MEMORY, POSTGRES):
        case = Case(workflows.astream_updates, store, 300, (LANGGRAPH,), floor=_commits(store, 1))
        yield Row("`astream` of 300 updates", case, unit="µs/event")


def _shapes() -> Iterator[Row]:
    def row(name: str, store: StoreKind, scale: int, peers: Peers) -> Row:
        shape = SHAPES[name]
        case = Case(values.edit_shape, store, shape.size * scale, peers, 3, variant=name)
        return Row(f"{shape.title.format(case.size)}, {values.EDITS} small edits", case)

    yield Row("non-ASCII chat, 500 messages", Case(runs.non_ascii_chat, MEMORY, 500, GRAPH_PEERS))
    case = Case(runs.sliding_chat, MEMORY, 1000, _without(_PLAIN_PEERS, LITGRAPH), WINDOW + 10)
    yield Row(f"chat in a sliding window of {WINDOW}", case)
    for name, shape in SHAPES.items():
        json_only = (UPSTREAM, NEOGRAPH) if shape.plain else ()
        yield row(name, MEMORY, 1, (*json_only, LANGGRAPH, PYDANTIC_GRAPH, BURR))
    for name in ("messages", "vectors", "nesting", "keys", "models"):
        yield row(name, SQLITE, 10, (LANGGRAPH,))
    yield row("large", POSTGRES, 1, (LANGGRAPH,))
    yield row("vectors", REDIS, 1, (UPSTREAM, BURR))


def _loads(case: Case, what: str) -> Iterator[Row]:
    near_decoding = (Target(floor=1.5 if case.store in (POSTGRES, REDIS) else 3),)
    yield Row(f"`get_state`, {what}", case, near_decoding, _PER_CALL, Metric.READ_TIME)
    yield Row(f"`get_state` of old steps, {what}", case, near_decoding, _PER_CALL, Metric.OLD_STEP)


def _thread_operations() -> Iterator[Row]:
    operations = {
        f"`history`, newest {threads.HISTORY_STEPS} steps": Metric.HISTORY,
        "`update_state`": Metric.UPDATE,
        "`fork`": Metric.FORK,
        "`prune` to one step": Metric.PRUNE,
    }
    for store in StoreKind:
        for size, peers in {100: (UPSTREAM, *LANGGRAPHS, NEOGRAPH), 1000: LANGGRAPHS}.items():
            case, what = Case(threads.operate_on_chat, store, size, peers), f"{size:,} messages"
            yield from _loads(case, what)
            for operation, metric in operations.items():
                yield Row(f"{operation}, {what}", case, unit=_PER_CALL, metric=metric)
        case = Case(threads.load_from_a_loop, store, 100, (LANGGRAPH,))
        yield Row("`aget_state`, 100 messages", case, unit=_PER_CALL)
        case = Case(threads.operate_from_a_loop, store, 100, (LANGGRAPH,))
        for operation, metric in operations.items():
            if metric is not Metric.PRUNE:
                yield Row(f"`a{operation[1:]}, 100 messages", case, unit=_PER_CALL, metric=metric)
        case = Case(threads.recover, store, 100, (), 5, floor=_commits(store, 2))
        yield Row("`recover_abandoned`, 100 threads", case, unit="µs/thread")
        case = Case(threads.delete_chat, store, 100, (LANGGRAPH,))
        yield Row("`delete_thread`, 100 messages", case, unit=_PER_CALL)
    for store in (MEMORY, SQLITE):
        case = Case(threads.load_from_window, store, 10_000, (), WINDOW + 10)
        yield from _loads(case, f"a window of {WINDOW} after 10,000 steps")


def _saver_calls() -> Iterator[Row]:
    for store, size in [*((store, 100) for store in StoreKind), (MEMORY, 1000), (SQLITE, 1000)]:
        floor = _commits(store, 1)
        case = Case(threads.put_and_get, store, size, _MAIN_PEERS, floor=floor, floor_is_whole=True)
        yield Row(f"`put` of {size:,} messages", case, unit=_PER_CALL)
        yield Row(f"`get` of {size:,} messages", case, unit=_PER_CALL, metric=Metric.READ_TIME)
    for store in StoreKind:
        case = Case(threads.put_and_get_from_a_loop, store, 100, (LANGGRAPH,))
        yield Row("`aput` of 100 messages", case, unit=_PER_CALL)
        yield Row("`aget` of 100 messages", case, unit=_PER_CALL, metric=Metric.READ_TIME)
        case = Case(threads.load_all_steps, store, 100, _MAIN_PEERS)
        yield Row("the saver's `history`, all 100 steps of a chat", case)
        for size in (300, 3000):
            title = f"`threads`, a page of {threads.PAGE} among {size:,}"
            yield Row(title, Case(threads.list_threads, store, size, ()), unit=_PER_CALL)


def _codec() -> Iterator[Row]:
    level = (Target(1, (MSGSPEC,)),)
    for name, shape in SHAPES.items():
        if shape.plain:
            case = Case(values.encode_and_decode, MEMORY, shape.size, (MSGSPEC,), variant=name)
            what = shape.title.format(shape.size)
            yield Row(f"encode {what}", case, level, _PER_CALL)
            yield Row(f"decode {what}", case, level, _PER_CALL, Metric.READ_TIME)


def _space() -> Iterator[Row]:
    title, unit = "chat, 1,000 messages", "x JSON"
    case = Case(runs.chat, SQLITE, 1000, (UPSTREAM, LANGGRAPH_DELTA, DBOS), cap=30, once=True)
    yield Row(f"{title}: file size", case, (Target(limit=1.5),), unit, Metric.FILE_RATIO)
    case = Case(runs.chat_heap, MEMORY, 1000, (UPSTREAM, LANGGRAPH_DELTA), once=True, heap=True)
    yield Row(f"{title}: heap growth", case, unit=unit, metric=Metric.HEAP_RATIO)
    for store in (MEMORY, SQLITE):
        case = Case(runs.chat_peak_memory, store, 10_000, (), once=True, heap=True)
        title = "chat, 10,000 messages: peak memory"
        yield Row(title, case, (Target(limit=3),), "x live state", Metric.PEAK_RATIO)


def _processes() -> Iterator[Row]:
    case = Case(processes.first_run, MEMORY, 1, (UPSTREAM, LANGGRAPH, NEOGRAPH, LITGRAPH), 1)
    yield Row("import and a first run", case, (Target(3, (LANGGRAPH,)),), "µs")
    title = "the first `invoke` in a process"
    yield Row(title, case, (Target(limit=2000),), "µs", Metric.FIRST_CALL)
    case = Case(runs.build, MEMORY, 200, _MAIN_PEERS)
    yield Row("building and compiling 200 nodes", case, unit="µs/node")
    for name, store, size in [
        ("threads", SQLITE, 500),
        ("show", SQLITE, 500),
        ("show", SQLITE, 5000),
        ("show", POSTGRES, 500),
        ("history", REDIS, 500),
        ("diff", SQLITE, 500),
        ("verify", SQLITE, 5000),
        ("copy", SQLITE, 500),
        ("prune", SQLITE, 500),
        ("delete", SQLITE, 500),
    ]:
        case = Case(processes.command, store, size, (), variant=name)
        yield Row(f"`yaab {name}`, {size:,} messages", case, unit="µs")


SECTIONS = {
    "Chat turns": tuple(_chat_turns()),
    "LangGraph on our savers": tuple(_langgraph_on_our_savers()),
    "Over a network": tuple(_over_a_network()),
    "Runs": tuple(_runs()),
    "Runs at ten times the size": tuple(_large_runs()),
    "Async runs": tuple(_async_runs()),
    "Workflows": tuple(_workflows()),
    "State shapes": tuple(_shapes()),
    "Thread operations": tuple(_thread_operations()),
    "Saver calls": tuple(_saver_calls()),
    "Codec": tuple(_codec()),
    "Space": tuple(_space()),
    "Start-up and the command line": tuple(_processes()),
}

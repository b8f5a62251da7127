"""The rows of the report: what is run, at which size, and what it is held to."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.contenders import FLOOR, LANGGRAPH, LANGGRAPH_DELTA, OURS, PEERS, Contender
from benchmarks.meter import Metric
from benchmarks.payloads import MESSAGE_BYTES
from benchmarks.stores import Store
from benchmarks.trial import AsyncWorkload, SyncWorkload
from benchmarks.workloads import runs, workflows


@dataclass(frozen=True)
class Case:
    """One measurement per contender. Rows that show different metrics of it share the runs."""

    workload: SyncWorkload | AsyncWorkload
    store: Store
    size: int
    small_size: int = 20  # for the warm-up and for --quick
    appends: bool = False  # Without an append channel, DeltaChannel would change nothing.
    floor: bool = False  # Measure a bare write to the store as well.
    heap: bool = False  # Send Python's allocations through malloc, which slows them.
    peers: tuple[Contender, ...] = PEERS

    def suits(self, contender: Contender) -> bool:
        if contender is FLOOR:
            return self.floor
        if contender is not OURS and contender not in self.peers:
            return False
        return self.store in contender.stores and (self.appends or contender is not LANGGRAPH_DELTA)


@dataclass(frozen=True)
class Target:
    """Our figure must be `ratio` times better than the best peer's, or at most `ratio` times
    the floor or the payload's size."""

    against: Literal["peers", "floor", "payload"]
    ratio: float


@dataclass(frozen=True)
class Row:
    title: str
    case: Case
    target: Target | None = None
    unit: str = "µs/step"
    metric: Metric = Metric.TIME

    @property
    def label(self) -> str:
        return f"{self.title} ({self.case.store})"


def _faster(ratio: float) -> Target:
    return Target("peers", ratio)


def _counter(store: Store, steps: int, target: Target | None = None) -> Row:
    case = Case(runs.counter, store, steps, floor=store is not Store.MEMORY)
    return Row("counter loop", case, target)


def _chat(store: Store, steps: int, target: Target) -> Row:
    title = f"chat, {steps:,} messages of {MESSAGE_BYTES} bytes"
    return Row(title, Case(runs.chat, store, steps, appends=True), target)


def _concurrent(store: Store, target: Target) -> list[Row]:
    case = Case(runs.concurrent_counters, store, 200, small_size=5)
    title = f"{case.size} concurrent `ainvoke` of {runs.CONCURRENT_STEPS} steps"
    stall = Row(f"{title}: longest event-loop stall", case, unit="ms", metric=Metric.STALL)
    return [Row(title, case, target), stall]


def _put_and_get(store: Store) -> list[Row]:
    case = Case(runs.put_and_get, store, 200)
    what = f"{runs.SAVED_MESSAGES} messages"
    return [
        Row(f"saver `put` of {what}", case, unit="µs/call"),
        Row(f"saver `get` of {what}", case, unit="µs/call", metric=Metric.READ_TIME),
    ]


def _workflow(title: str, workload: SyncWorkload, size: int, unit: str) -> Row:
    return Row(title, Case(workload, Store.MEMORY, size, peers=(LANGGRAPH,)), _faster(20), unit)


_SQLITE_CHAT = _chat(Store.SQLITE, 1000, _faster(5))

ROWS = (
    _counter(Store.MEMORY, 1000, _faster(10)),
    Row(
        "3-node chain, a new thread per call",
        Case(runs.chain, Store.MEMORY, 200),
        _faster(15),
        unit="µs/call",
    ),
    Row(
        "500 siblings, each appending one item",
        Case(runs.siblings, Store.MEMORY, 500, appends=True),
        _faster(10),
        unit="µs/node",
    ),
    Row(
        f"{runs.WIDE_KEYS} keys of 1 KB, one changed per step",
        Case(runs.wide_state, Store.MEMORY, 500),
        _faster(40),
    ),
    _chat(Store.MEMORY, 1000, _faster(40)),
    _SQLITE_CHAT,
    _chat(Store.POSTGRES, 500, _faster(6)),
    _chat(Store.REDIS, 500, _faster(20)),
    _counter(Store.POSTGRES, 500, Target("floor", 1.3)),
    _counter(Store.REDIS, 1000, _faster(3)),
    *_concurrent(Store.SQLITE, _faster(20)),
    *_concurrent(Store.POSTGRES, _faster(6)),
    *_concurrent(Store.REDIS, _faster(4)),
    Row(
        "chat, 1,000 messages: file size",
        _SQLITE_CHAT.case,
        Target("payload", 1.5),
        unit="x JSON size",
        metric=Metric.FILE_RATIO,
    ),
    Row(
        "chat, 1,000 messages: heap growth",
        Case(runs.chat_heap, Store.MEMORY, 1000, appends=True, heap=True),
        unit="x JSON size",
        metric=Metric.HEAP_RATIO,
    ),
    Row("counter loop through `ainvoke`", Case(runs.async_counter, Store.MEMORY, 1000)),
    _counter(Store.SQLITE, 500),
    Row("pause and resume", Case(runs.pause_and_resume, Store.MEMORY, 100), unit="µs/thread"),
    Row(
        "non-ASCII chat, 500 messages",
        Case(runs.non_ascii_chat, Store.MEMORY, 500, appends=True),
    ),
    Row(
        f"chat in a sliding window of {runs.WINDOW}",
        Case(runs.sliding_chat, Store.MEMORY, 1000, small_size=runs.WINDOW + 10),
    ),
    *_put_and_get(Store.MEMORY),
    *_put_and_get(Store.SQLITE),
    _workflow("workflow: 1,000 `Send` items", workflows.send_items, 1000, "µs/item"),
    _workflow("workflow: fan-out into 200 subgraphs", workflows.send_to_subgraphs, 200, "µs/item"),
    _workflow("workflow: 10,000 custom events", workflows.stream_custom, 10_000, "µs/event"),
    _workflow("workflow: 10,000 streamed updates", workflows.stream_updates, 10_000, "µs/event"),
    _workflow("workflow: 1,000 messages, `add_messages`", workflows.message_chat, 1000, "µs/step"),
    _workflow("workflow: pydantic state schema", workflows.pydantic_state, 1000, "µs/step"),
)

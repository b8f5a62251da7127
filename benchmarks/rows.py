"""The rows of the report: what is run, at which size, and what it is held to."""

from dataclasses import dataclass
from typing import Literal

from benchmarks import workloads
from benchmarks.contenders import FLOOR, LANGGRAPH_DELTA, Contender
from benchmarks.meter import Metric
from benchmarks.payloads import MESSAGE_BYTES
from benchmarks.stores import Store
from benchmarks.trial import AsyncWorkload, SyncWorkload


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

    def suits(self, contender: Contender) -> bool:
        if contender is FLOOR:
            return self.floor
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
    case = Case(workloads.counter, store, steps, floor=store is not Store.MEMORY)
    return Row("counter loop", case, target)


def _chat(store: Store, steps: int, target: Target) -> Row:
    title = f"chat, {steps:,} messages of {MESSAGE_BYTES} bytes"
    return Row(title, Case(workloads.chat, store, steps, appends=True), target)


def _concurrent(store: Store, target: Target) -> list[Row]:
    case = Case(workloads.concurrent_counters, store, 200, small_size=5)
    title = f"{case.size} concurrent `ainvoke` of {workloads.CONCURRENT_STEPS} steps"
    stall = Row(f"{title}: longest event-loop stall", case, unit="ms", metric=Metric.STALL)
    return [Row(title, case, target), stall]


def _put_and_get(store: Store) -> list[Row]:
    case = Case(workloads.put_and_get, store, 200)
    what = f"{workloads.SAVED_MESSAGES} messages"
    return [
        Row(f"saver `put` of {what}", case, unit="µs/call"),
        Row(f"saver `get` of {what}", case, unit="µs/call", metric=Metric.READ_TIME),
    ]


_SQLITE_CHAT = _chat(Store.SQLITE, 1000, _faster(5))

ROWS = (
    _counter(Store.MEMORY, 1000, _faster(10)),
    Row(
        "3-node chain, a new thread per call",
        Case(workloads.chain, Store.MEMORY, 200),
        _faster(15),
        unit="µs/call",
    ),
    Row(
        "500 siblings, each appending one item",
        Case(workloads.siblings, Store.MEMORY, 500, appends=True),
        _faster(10),
        unit="µs/node",
    ),
    Row(
        f"{workloads.WIDE_KEYS} keys of 1 KB, one changed per step",
        Case(workloads.wide_state, Store.MEMORY, 500),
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
        Case(workloads.chat_heap, Store.MEMORY, 1000, appends=True, heap=True),
        unit="x JSON size",
        metric=Metric.HEAP_RATIO,
    ),
    Row("counter loop through `ainvoke`", Case(workloads.async_counter, Store.MEMORY, 1000)),
    _counter(Store.SQLITE, 500),
    Row("pause and resume", Case(workloads.pause_and_resume, Store.MEMORY, 100), unit="µs/thread"),
    Row(
        "non-ASCII chat, 500 messages",
        Case(workloads.non_ascii_chat, Store.MEMORY, 500, appends=True),
    ),
    Row(
        f"chat in a sliding window of {workloads.WINDOW}",
        Case(workloads.sliding_chat, Store.MEMORY, 1000, small_size=workloads.WINDOW + 10),
    ),
    *_put_and_get(Store.MEMORY),
    *_put_and_get(Store.SQLITE),
)

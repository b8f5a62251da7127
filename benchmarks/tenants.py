"""Times a page of one tenant's threads, and of its questions, in a small store and a large one."""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from statistics import median
from typing import Any

from benchmarks.stores import StoreKind, empty_store
from yaab._core import engine
from yaab._storage.durable import DurableStorage
from yaab._stores import Write
from yaab.graph import GraphContext, Saver, StateGraph, open_saver

PAGE = 100
SMALL, LARGE = {"tenant": "small"}, {"tenant": "large"}
_BATCH = 1000

PAGES: dict[str, Callable[[Saver], list[Any]]] = {
    "newest, small tenant": lambda saver: saver.threads(labels=SMALL, order="newest"),
    "newest, large tenant": lambda saver: saver.threads(labels=LARGE, order="newest"),
    "questions, small tenant": lambda saver: saver.questions(SMALL),
    "questions, large tenant": lambda saver: saver.questions(LARGE),
}


def fill(saver: Saver, size: int) -> None:
    """Each tenant has a page of questions, spread among the other threads.

    The small tenant has a page of done threads too. The large one has all the rest, of which one in
    a hundred has failed. Those are stored as single records, as running them would take an hour.
    """

    def ask(state: dict[str, Any], ctx: GraphContext) -> None:
        ctx.interrupt("Go on?")

    app = StateGraph().add_node("ask", ask).set_entry_point("ask").compile(saver, name="desk")
    share = size // PAGE
    for start in range(0, size, share):
        app.invoke({}, thread_id=f"{start:07}", labels=SMALL)
        app.invoke({}, thread_id=f"{start + 1:07}", labels=LARGE)
        writes = (
            _ended(n, "small" if n == start + 2 else "large")
            for n in range(start + 2, start + share)
        )
        while batch := list(islice(writes, _BATCH)):
            if isinstance(saver.storage, DurableStorage):
                saver.storage.commit_many(batch)
            else:
                for thread_id, (frame,), status, *_ in batch:
                    saver.storage.store.append(thread_id, frame, status, 1)


def _ended(number: int, tenant: str) -> Write:
    thread_id, status = f"{number:07}", "failed" if number % 100 == 99 else "done"
    snapshot = {"state": {}, "status": status, "started": 0, "labels": {"tenant": tenant}}
    frame = engine.first_frame(thread_id, 1, time.time_ns() // 1000, snapshot)
    return thread_id, (frame,), status, 1, 0, "", "desk", False, f"tenant={tenant}"


def measure(store: StoreKind, size: int, calls: int) -> Iterator[str]:
    """The two stores take turns, so that whatever else the machine does slows both."""
    with ExitStack() as stack:
        savers, started = [], time.perf_counter()
        for threads in (1000, size):
            address = stack.enter_context(empty_store(store))
            files = {StoreKind.MEMORY: "memory:", StoreKind.SQLITE: f"{address}/threads.db"}
            savers.append(stack.enter_context(open_saver(files.get(store, address))))
            fill(savers[-1], threads)
        yield f"filled in {time.perf_counter() - started:.0f} s"
        for name, list_page in PAGES.items():
            rounds = [[_milliseconds(list_page, saver) for saver in savers] for _ in range(calls)]
            few, many = map(median, zip(*rounds, strict=True))
            yield (
                f"{name}: {few:.2f} ms among 1,000 and {many:.2f} ms among {size:,}, "
                f"{many / few:.2f}x (first call {rounds[0][1]:,.1f} ms)"
            )


def _milliseconds(list_page: Callable[[Saver], list[Any]], saver: Saver) -> float:
    started = time.perf_counter()
    page = list_page(saver)
    seconds = time.perf_counter() - started
    if len(page) != PAGE:
        raise RuntimeError(f"a page has {len(page)} items, not {PAGE}")
    return seconds * 1000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tenants", description=__doc__)
    parser.add_argument("--store", type=StoreKind, choices=list(StoreKind), help="default: all")
    parser.add_argument("--threads", type=int, default=1_000_000, help="in the large store")
    parser.add_argument("--calls", type=int, default=200, help="of which it takes the median")
    given = parser.parse_args()
    for store in [given.store] if given.store else StoreKind:
        for line in measure(store, given.threads, given.calls):
            print(f"{store}: {line}", flush=True)


if __name__ == "__main__":
    main()

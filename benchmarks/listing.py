"""Times a page of `threads` in a small store and in a large one."""

import argparse
import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from benchmarks.stores import StoreKind, empty_store
from yaab.graph import CompiledGraph, GraphContext, StateGraph, open_saver

PAGE = 100
SIZES = (1000, 100_000)
_CALLS = 500
_RUNS_AT_ONCE = 1000


@contextmanager
def _empty(store: StoreKind) -> Iterator[str]:
    with empty_store(store) as address:
        files = {StoreKind.MEMORY: "memory:", StoreKind.SQLITE: f"{address}/threads.db"}
        yield files.get(store, address)


def measure_listing(store: StoreKind) -> Iterator[str]:
    """The paused threads are spread among the others, so that only an index finds them quickly."""

    def ask(state: dict[str, Any], ctx: GraphContext) -> None:
        if state["asks"]:
            ctx.interrupt("Go on?")

    async def fill(app: CompiledGraph, size: int) -> None:
        for start in range(0, size, _RUNS_AT_ONCE):
            await asyncio.gather(
                *(
                    app.ainvoke({"asks": n % (size // PAGE) == 0}, thread_id=f"thread-{n:06}")
                    for n in range(start, start + _RUNS_AT_ONCE)
                )
            )

    graph = StateGraph().add_node("ask", ask).set_entry_point("ask")
    for size in SIZES:
        with _empty(store) as url, open_saver(url) as saver:
            asyncio.run(fill(graph.compile(saver), size))
            middle = _page_ms(partial(saver.threads, None, PAGE, f"thread-{size // 2:06}"))
            paused = _page_ms(partial(saver.threads, "paused", PAGE))
        yield f"a page among {size:,} threads takes {middle:.2f} ms, with a status {paused:.2f} ms"


def _page_ms(list_page: Callable[[], list[Any]]) -> float:
    """The quickest call, since a server that has just been filled is still tidying up."""
    seconds = []
    for _ in range(_CALLS):
        started = time.perf_counter()
        page = list_page()
        seconds.append(time.perf_counter() - started)
        if len(page) != PAGE:
            raise RuntimeError(f"a page has {len(page)} threads, not {PAGE}")
    return min(seconds) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.listing", description=__doc__)
    parser.add_argument("--store", type=StoreKind, choices=list(StoreKind), help="default: all")
    given = parser.parse_args()
    for store in [given.store] if given.store else StoreKind:
        for line in measure_listing(store):
            print(f"{store}: {line}", flush=True)


if __name__ == "__main__":
    main()

"""What grows with the number of threads: `python -m benchmarks.scale`.

`listing` times a page of `threads` as a store fills up. `runs` holds many runs in a node at once,
and reports what the process needs for that.
"""

import argparse
import asyncio
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.stores import Store, empty_store
from yaab.graph import CompiledGraph, GraphContext, StateGraph, open_saver
from yaab.graph.savers.base import Saver

PAGE = 100
SIZES = (1000, 100_000)
HELD_RUNS = 10_000
_CALLS = 500
_RUNS_AT_ONCE = 1000
_SQLITE_FILE = "threads.db"


@contextmanager
def _empty(store: Store) -> Iterator[str]:
    with empty_store(store) as address:
        files = {Store.MEMORY: "memory:", Store.SQLITE: f"{address}/{_SQLITE_FILE}"}
        yield files.get(store, address)


def _one_node(node: Callable[..., Any], saver: Saver) -> CompiledGraph:
    return StateGraph().add_node("only", node).set_entry_point("only").compile(saver)


def measure_listing(store: Store) -> Iterator[str]:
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

    for size in SIZES:
        with _empty(store) as url, open_saver(url) as saver:
            asyncio.run(fill(_one_node(ask, saver), size))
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


def measure_runs(store: Store) -> Iterator[str]:
    if store is not Store.MEMORY:
        # A new process, since a peak of memory never falls.
        context = multiprocessing.get_context("spawn")
        with _empty(store) as url, ProcessPoolExecutor(1, context) as pool:
            yield pool.submit(_hold_runs, url).result()


def _hold_runs(url: str) -> str:
    everyone, most_connections, most_threads = asyncio.Barrier(HELD_RUNS), 0, 0

    async def wait(state: dict[str, Any]) -> dict[str, Any]:
        nonlocal most_connections, most_threads
        if state["n"] % 100 == 0:
            most_connections = max(most_connections, _connections() - idle_sockets)
            most_threads = max(most_threads, _process_figure("Threads"))
        await everyone.wait()
        return {"n": state["n"] + 1}

    async def run_all(app: CompiledGraph) -> int:
        runs = (app.ainvoke({"n": n}, thread_id=str(n)) for n in range(HELD_RUNS))
        return sum(result.steps for result in await asyncio.gather(*runs))

    with asyncio.Runner() as runner:
        # The event loop has sockets of its own.
        idle_sockets, idle_kib = _connections(), _process_figure("VmRSS")
        with open_saver(url) as saver:
            finished = runner.run(run_all(_one_node(wait, saver)))
    return (
        f"{finished:,} runs at once peak at {_process_figure('VmHWM') / 1024:.0f} MiB "
        f"({idle_kib / 1024:.0f} MiB before), with {most_connections} connection(s) "
        f"and {most_threads} OS threads"
    )


def _connections() -> int:
    targets = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(descriptor.readlink().name)
    return sum(name.startswith("socket:") or name == _SQLITE_FILE for name in targets)


def _process_figure(name: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"\n{name}:")[2].split()[0])


def main() -> None:
    parts = {"listing": measure_listing, "runs": measure_runs}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="default: both")
    parser.add_argument("--store", type=Store, choices=list(Store), help="default: all")
    given = parser.parse_args()
    for measure in [parts[given.part]] if given.part else parts.values():
        for store in [given.store] if given.store else Store:
            for line in measure(store):
                print(f"{store}: {line}", flush=True)


if __name__ == "__main__":
    main()

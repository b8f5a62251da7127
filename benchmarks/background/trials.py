"""The measurements that every library takes. Each gives one figure, and checks its results."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from statistics import median
from typing import Any, TypeVar

from benchmarks.background.side import Side

T = TypeVar("T")

AT_ONCE = 200
_WARM_UPS = 3


async def runs_from_many(side: Side, size: int) -> float:
    return await _runs_a_second(side, size, AT_ONCE)


async def runs_from_one(side: Side, size: int) -> float:
    return await _runs_a_second(side, size, 1)


async def _runs_a_second(side: Side, size: int, at_once: int) -> float:
    """From the first submit until the last result has been read from the store."""
    for count in _WARM_UPS, size:
        started = time.monotonic()
        handles = await in_lanes(side.submit, range(count), at_once)
        # The last first, so that a library that polls for results spends little on that.
        await side.result(handles[-1])
        results = await in_lanes(side.result, handles, AT_ONCE)
        seconds = time.monotonic() - started
        check(results == [number + 3 for number in range(count)], "the runs' results")
    return size / seconds


async def submit_to_node(side: Side, size: int) -> float:
    delays = []
    for _ in range(_WARM_UPS + size):
        await _let_idle()
        started = time.monotonic()
        delays.append(await _result_later(side, await side.submit()) - started)
    return _median_ms(delays)


async def send_to_node(side: Side, size: int) -> float:
    delays = []
    for _ in range(_WARM_UPS + size):
        handle = await side.submit()
        await asyncio.sleep(0.08)  # For the run to reach its wait.
        await _let_idle()
        started = time.monotonic()
        await side.send(handle)
        delays.append(await _result_later(side, handle) - started)
    return _median_ms(delays)


async def emit_to_follower(side: Side, size: int) -> float:
    handle = await side.submit([_WARM_UPS + size, 0.033])
    heard = [(number, time.monotonic() - at) async for number, at in side.follow(handle)]
    check([number for number, _ in heard] == list(range(_WARM_UPS + size)), "the stream")
    return _median_ms([delay for _, delay in heard])


async def stored_events(side: Side, size: int) -> float:
    """Events a second, until every run has ended. Some of the streams are read back afterwards."""
    runs = min(AT_ONCE, size)
    for count, each in (_WARM_UPS, 1), (runs, size // runs):
        started = time.monotonic()
        handles = await asyncio.gather(*(side.submit([each, 0]) for _ in range(count)))
        for handle in handles:
            await side.result(handle)
        seconds = time.monotonic() - started
    for handle in handles[::20]:
        check([n async for n, _ in side.follow(handle)] == list(range(each)), "a stored stream")
    return runs * each / seconds


async def in_lanes(
    call: Callable[[Any], Awaitable[T]], items: Iterable[Any], lanes: int
) -> list[T]:
    results: dict[int, T] = {}
    numbered = enumerate(items)

    async def lane() -> None:
        for index, item in numbered:
            results[index] = await call(item)

    await asyncio.gather(*(lane() for _ in range(lanes)))
    return [results[index] for index in range(len(results))]


def check(is_right: bool, what: str) -> None:
    if not is_right:
        raise RuntimeError(f"{what} came out wrong")


async def _let_idle() -> None:
    """For a random time, so that no request keeps step with a worker's polls."""
    await asyncio.sleep(random.uniform(0.01, 0.11))


async def _result_later(side: Side, handle: Any) -> float:
    """Asking at once would take a core from the worker, while that is being timed."""
    await asyncio.sleep(0.03)
    return float(await side.result(handle))


def _median_ms(seconds: list[float]) -> float:
    return median(seconds[_WARM_UPS:]) * 1000

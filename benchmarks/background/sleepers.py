"""The measurements of timers, which no peer takes. They reach below the public API to be quick."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.background.trials import AT_ONCE, check, in_lanes
from benchmarks.background.yaab_side import GRAPH, WAKINGS, Yaab
from yaab._core import engine
from yaab._run.drivers import FOR_ASYNC_CALLERS
from yaab._storage.durable import DurableStorage
from yaab._storage.mailbox import Append, Post, Verdict
from yaab._stores import Operation
from yaab.graph import GraphResult

_DAY = timedelta(days=1)
_BATCH = 2000
_POLLS = 200


async def fill(side: Yaab, size: int) -> float:
    """Puts one thread to sleep, and adds copies of its snapshot until `size` threads sleep."""
    storage = side.saver.storage
    paused = await _put_to_sleep(side, "sleeper-0", until := datetime.now(UTC) + _DAY)
    check(paused.status == "waiting", "the first sleeper")
    stored = storage.load("sleeper-0")
    assert stored is not None
    assert isinstance(storage, DurableStorage)
    snapshot, due = stored.graph_snapshot(), int(until.timestamp() * 1000)

    def copy(number: int) -> Post:
        thread_id = f"sleeper-{number}"
        frame = engine.first_frame(thread_id, 0, time.time_ns() // 1000, snapshot)
        write = Append(frame, "waiting", 0, GRAPH)
        return Post(thread_id, "filler", graph=GRAPH, due=due + number, write=write)

    copies = map(copy, range(1, size))
    while batch := list(islice(copies, _BATCH)):
        outcomes = storage.perform(Operation("mailbox", "post"), batch)
        check(all(posted.verdict is Verdict.STORED for posted in outcomes), "the copies")
    last = await side.app.aget_state(f"sleeper-{size - 1}")
    check(last.status == "waiting", "the last copy")
    return size


async def idle(side: Yaab, seconds: int) -> list[float]:
    """Of this process, a worker: resident MiB, the median ms of a poll, and % of a core."""
    await asyncio.sleep(seconds / 5)
    started, used = time.monotonic(), time.process_time()
    await asyncio.sleep(seconds)
    share = (time.process_time() - used) / (time.monotonic() - started)
    resident = Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]
    storage, polls = side.saver.storage, []
    for _ in range(_POLLS):
        started = time.monotonic()
        lanes = storage.mailbox.lanes(GRAPH).block(FOR_ASYNC_CALLERS)
        abandoned = list(storage.threads("abandoned"))
        polls.append(time.monotonic() - started)
        check(len(lanes) == 1 and not abandoned, "a poll")
    return [int(resident) / 1024, median(polls) * 1000, share * 100]


async def timers(side: Yaab, size: int) -> list[float]:
    """How many seconds late the median timer and the last one are.

    They are set for tomorrow, and the clock is then moved to just before that.
    """
    first = datetime.now(UTC) + _DAY
    due = {f"timer-{n}": first + timedelta(seconds=n / max(size, 10_000)) for n in range(size)}
    await in_lanes(lambda timer: _put_to_sleep(side, *timer), due.items(), AT_ONCE)
    storage, ahead_ms = side.saver.storage, int((first.timestamp() - time.time()) * 1000) - 50
    storage.clock.advance(ahead_ms)
    while len(WAKINGS) < size or await side.saver.athreads("running", 1):
        await asyncio.sleep(0.05)
    check(len(await side.saver.athreads("done", size)) == size, "the timers' threads")
    check(sorted(thread_id for thread_id, _ in WAKINGS) == sorted(due), "the wakings")
    delays = [at + ahead_ms / 1000 - due[thread_id].timestamp() for thread_id, at in WAKINGS]
    check(min(delays) >= 0, "the earliest waking")
    return [median(delays), max(delays)]


async def _put_to_sleep(side: Yaab, thread_id: str, until: datetime) -> GraphResult:
    return await side.app.ainvoke({"value": until}, thread_id=thread_id)

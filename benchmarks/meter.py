"""The instruments: a clock, an event-loop watchdog, and gauges for memory and files."""

import asyncio
import ctypes
import gc
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from benchmarks.network import Traffic

_HEARTBEAT_SECONDS = 0.001


class Metric(StrEnum):
    """What a repeat can report. Lower is better for all."""

    TIME = "time_us"
    READ_TIME = "read_time_us"
    STALL = "stall_ms"
    FILE_RATIO = "file_ratio"
    HEAP_RATIO = "heap_ratio"
    PEAK_RATIO = "peak_ratio"
    OLD_STEP = "old_step_us"
    HISTORY = "history_us"
    UPDATE = "update_us"
    FORK = "fork_us"
    PRUNE = "prune_us"
    RUN_MEMORY = "run_kb"
    CONNECTIONS = "connections"
    STORED = "stored_bytes"
    BYTES_READ = "bytes_read"
    ROUND_TRIPS = "round_trips"
    FIRST_CALL = "first_call_us"

    @property
    def floor(self) -> str:
        """The name of the reading that holds the least this one could be."""
        return f"floor_{self}"


@dataclass(frozen=True)
class Cap:
    """When a timed block takes `seconds`, another thread calls `stop` with its metric."""

    seconds: float
    stop: Callable[["Meter", str], None]


class Meter:
    """Collects the readings of one repeat."""

    def __init__(self, cap: Cap | None = None) -> None:
        self._cap = cap
        self.readings: dict[str, float] = {}
        self.payload_bytes = 0  # what the ratios are relative to
        self.traffic: Callable[[], Traffic] | None = None  # where a relay counts it

    @contextmanager
    def timing(self, units: int, metric: str = Metric.TIME) -> Iterator[None]:
        """Blocks that name the same metric add up."""
        # The collector stays on, as it does for users, but owes nothing to the set-up.
        gc.collect()
        with self._counted(units, metric), self._capped(units, metric):
            start = time.perf_counter()
            yield
            seconds = time.perf_counter() - start
        self.add(seconds, units, metric)

    @contextmanager
    def _counted(self, units: int, metric: str) -> Iterator[None]:
        if self.traffic is None or metric != Metric.TIME:
            yield
            return
        before = self.traffic()
        yield
        after = self.traffic()
        # To one decimal, so that a statement that is prepared once does not count.
        trips = round((after.round_trips - before.round_trips) / units, 1)
        self.readings[Metric.ROUND_TRIPS] = trips
        self.readings[Metric.BYTES_READ] = (after.bytes_read - before.bytes_read) / units

    @contextmanager
    def _capped(self, units: int, metric: str) -> Iterator[None]:
        if (cap := self._cap) is None:
            yield
            return

        def stop() -> None:
            self.add(cap.seconds, units, metric)
            cap.stop(self, metric)

        timer = threading.Timer(cap.seconds, stop)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def add(self, seconds: float, units: int, metric: str = Metric.TIME) -> None:
        self.readings[metric] = self.readings.get(metric, 0) + seconds * 1e6 / units

    @asynccontextmanager
    async def timing_with_stalls(self, units: int) -> AsyncIterator[None]:
        """Also record the longest time for which a timer was overdue."""
        loop = asyncio.get_running_loop()
        longest = 0.0
        timer: asyncio.TimerHandle

        def beat() -> None:
            nonlocal longest, timer
            longest = max(longest, loop.time() - timer.when())
            timer = loop.call_later(_HEARTBEAT_SECONDS, beat)

        with self.timing(units):
            timer = loop.call_later(_HEARTBEAT_SECONDS, beat)
            try:
                yield
            finally:
                timer.cancel()
            # A block that never let the loop run has not been seen by any beat.
            self.readings[Metric.STALL] = max(longest, loop.time() - timer.when()) * 1e3

    @contextmanager
    def heap_growth(self) -> Iterator[None]:
        """Record what the block leaves allocated. Needs PYTHONMALLOC=malloc to see everything."""
        before = _heap_bytes()
        yield
        self.readings[Metric.HEAP_RATIO] = (_heap_bytes() - before) / self.payload_bytes

    @contextmanager
    def peak_memory(self, metric: Metric, unit_bytes: Callable[[], float]) -> Iterator[None]:
        """Record how far the block raises the high-water mark of resident memory.

        The mark never falls, so this works once in a process.
        """
        before = _status_bytes("VmRSS")
        yield
        growth = _status_bytes("VmHWM") - before
        self.readings[metric] = growth / unit_bytes()

    def weigh_files(self, directory: Path) -> None:
        if self.payload_bytes:
            total = sum(path.stat().st_size for path in directory.iterdir())
            self.readings[Metric.FILE_RATIO] = total / self.payload_bytes


def heap_size(make: Callable[[], object]) -> int:
    """The bytes that the value takes. Needs PYTHONMALLOC=malloc."""
    without = _heap_bytes()
    value = make()
    size = _heap_bytes() - without
    del value
    return size


def _status_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024


class _Mallinfo2(ctypes.Structure):
    _fields_ = (
        ("_before", ctypes.c_size_t * 4),
        ("hblkhd", ctypes.c_size_t),  # bytes in blocks with a mapping of their own
        ("_between", ctypes.c_size_t * 2),
        ("uordblks", ctypes.c_size_t),  # bytes in all other live blocks
        ("_after", ctypes.c_size_t * 2),
    )


def _heap_bytes() -> int:
    # tracemalloc misses C and Rust, and RSS is too coarse for half a megabyte of chat.
    mallinfo2 = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if mallinfo2 is None:
        raise OSError("measuring the heap needs glibc 2.33 or later")
    mallinfo2.restype = _Mallinfo2
    gc.collect()
    info = mallinfo2()
    return int(info.hblkhd + info.uordblks)

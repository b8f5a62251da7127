"""Measures how much a process grows from the start of a long run to its end.

It takes one reading at each end, so a leak counts whenever it happens.
"""

import resource
import sys
import threading
import time
from array import array
from pathlib import Path

from tests.memory.allocator import Allocator
from tests.memory.workload import TEXT, compile_on, live_and_die
from tests.torture.sizes import size
from tests.values.samples import Message, Task
from tests.waiting import until
from yaab._core import decode_checkpoint, encode_checkpoint

#: Threads that come before the first reading, to fill the caches.
WARM_UP = 20
# Before Python 3.12, even None can be released once too often.
WATCHED = {
    "None": None,
    "True": True,
    "False": False,
    "TEXT": TEXT,
    "Message": Message,
    "Task": Task,
}
REFERENCES = [f"references to {name}" for name in WATCHED]
#: What caches may add, however long the run. One miscount for each thread is beyond it.
LIMITS = {
    "blocks": 30,
    "bytes": 32 << 10,
    # A heap can spread over more pages while the bytes in use stay flat.
    "resident bytes": size(2 << 20, 8 << 20),
    **dict.fromkeys(REFERENCES, 30),
}


def _read(allocator, reading):
    # A saver's OS threads may hold on to a finished run until they end, which they do when idle.
    until(lambda: threading.active_count() == 1)
    sizes = allocator.blocks_in_use(), allocator.counter("bytes_in_use")
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    reading[:] = array("q", [*sizes, resident, *map(sys.getrefcount, WATCHED.values())])


def _settle_interned_strings():
    """Each new event loop interns a few names and drops them, and CPython's table grows once."""
    for _ in range(100_000):
        time.get_clock_info("monotonic")


def measure(place, threads, leak=None):
    """The growth of each measure over `threads` threads. Call it through `watched`.

    `leak(number)` is called at each step of those threads, which are numbered from 0.
    """
    allocator, number = Allocator(), None
    # Made beforehand, so that taking a reading adds no block.
    first, last = (array("q", [0] * len(LIMITS)) for _ in range(2))
    # The decoder keeps a fixed number of short strings, and each run brings a new one: its owner.
    decode_checkpoint(encode_checkpoint([f"filler {number}" for number in range(20_000)]))

    def at_each_step():
        if leak and number >= 0:
            leak(number)

    with place.open() as saver:
        apps = [compile_on(saver, mode, at_each_step) for mode in ("sync", *["async"] * 4)]
        for number in range(-WARM_UP, threads):
            if number == 0:
                _settle_interned_strings()
                _read(allocator, first)
            live_and_die(apps[number % len(apps)], is_async=number % 4 == 1)
        _read(allocator, last)
    return {name: new - old for name, old, new in zip(LIMITS, first, last, strict=True)}


def faults_in(growth):
    """Less memory is no fault, but fewer references are."""
    return {
        name: amount
        for name, amount in growth.items()
        if (abs(amount) if name in REFERENCES else amount) > LIMITS[name]
    }

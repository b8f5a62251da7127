"""A process that runs for a long time stays the size that it was, whatever goes wrong in it."""

import asyncio
import resource
import sys
from array import array
from itertools import pairwise
from pathlib import Path

import pytest

from tests.graphs import Boom, unwired
from tests.memory.allocator import Allocator
from tests.stores import ALL
from tests.torture.sizes import size
from tests.values.samples import Message, Task
from yaab._core import decode_checkpoint, encode_checkpoint
from yaab.exceptions import InvalidUpdateError, SerializationError, ThreadStateError
from yaab.graph import END, Channel

pytestmark = pytest.mark.timeout(size(300, 7200))

STEPS_PER_THREAD = 100
THREADS_PER_READING = size(5, 2500)
READINGS = 4
TEXT = "a text that every step writes"
# Before Python 3.12, even None can be released once too often.
WATCHED = [None, True, False, TEXT, Message, Task]
MISHAPS = {10: Boom, 30: SerializationError, 50: InvalidUpdateError}


def step(state, ctx):
    n = state["n"]
    state["draft"].data = [n, TEXT]
    mishap = ctx.deps.pop(n, None)
    if mishap is Boom:
        raise Boom(TEXT)
    if mishap is SerializationError:
        return {"log": [TEXT, Task(1j)]}
    if mishap is InvalidUpdateError:
        return {"n": TEXT}
    entry = ctx.interrupt(TEXT) if n == 70 else Task(n, {TEXT: (n, 2**70)})
    return {"n": 1, "log": [entry]}


def compile_on(saver, durability):
    graph = unwired({"n": Channel("add", 0), "log": Channel("append")}, step=step)
    graph.add_conditional_edges("step", lambda s: END if s["n"] == STEPS_PER_THREAD else "step")
    return graph.set_entry_point("step").compile(saver, durability=durability)


def live_and_die(app, is_async):
    """One thread, from its first step to its deletion."""
    mishaps, inputs = dict(MISHAPS), {"draft": Message(title=TEXT)}

    def invoke(*inputs, **options):
        options |= {"thread_id": "t", "deps": mishaps, "max_supersteps": STEPS_PER_THREAD}
        if is_async:
            return asyncio.run(app.ainvoke(*inputs, **options))
        return app.invoke(*inputs, **options)

    for mishap in MISHAPS.values():
        with pytest.raises(mishap):
            invoke(inputs)
        inputs = None
    assert invoke().interrupts
    assert invoke(resume=TEXT).state["n"] == STEPS_PER_THREAD
    with pytest.raises(ThreadStateError):
        invoke(resume=TEXT)
    assert len(app.checkpointer.threads()) == 1
    app.checkpointer.prune("t", keep_last=1)
    app.checkpointer.delete_thread("t")


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def take_readings(place):
    allocator = Allocator()
    # Made beforehand, so that taking a reading adds no block.
    readings = [array("q", [0] * (2 + len(WATCHED))) for _ in range(READINGS + 1)]
    # The decoder keeps a fixed number of short strings, and each run brings a new one: its owner.
    decode_checkpoint(encode_checkpoint([f"filler {number}" for number in range(20_000)]))
    with place.open() as saver:
        apps = [compile_on(saver, durability) for durability in ("sync", *["async"] * 4)]
        # The first reading is taken once the caches are full.
        for reading in readings:
            for number in range(THREADS_PER_READING):
                live_and_die(apps[number % len(apps)], is_async=number % 4 == 1)
            blocks = allocator.blocks_in_use()
            reading[:] = array("q", [blocks, resident_bytes(), *map(sys.getrefcount, WATCHED)])
    return readings


@pytest.mark.parametrize("kind", ALL)
def test_blocks_references_and_resident_size_do_not_grow(watched, new_place, kind):
    readings = watched(take_readings, new_place(kind))
    blocks, resident, *references = zip(*readings, strict=True)
    print(f"{kind}: blocks {blocks}, resident bytes {resident}")
    # Caches come and go. A miscount moves the same way every time, by one or more for each thread.
    for counts in (blocks, *references):
        assert min(new - old for old, new in pairwise(counts)) < THREADS_PER_READING
    # Fewer blocks are no fault, but fewer references are.
    for counts in references:
        assert max(new - old for old, new in pairwise(counts)) > -THREADS_PER_READING
    assert min(new - old for old, new in pairwise(resident)) < 1 << 20

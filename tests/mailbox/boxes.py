"""A mailbox whose methods block, and fill in what a test does not care about."""

import asyncio
import os

import pytest

from yaab._core import Tracker
from yaab._layout import checksum_of
from yaab._storage.mailbox import Append, Plan, Post

RARER = [pytest.param(k, marks=pytest.mark.slow) for k in ("pooled postgres", "clustered redis")]
EVERY_STORE = ["memory", "sqlite", "reference sqlite", "postgres", "redis", *RARER]


def record(after=None, **snapshot):
    tracker = Tracker("t", checksum_of(after) if after else 0)
    tracker.snapshot = snapshot
    return tracker.record(0, 0)


FIRST = record()


def a_post(thread_id, body=b"", due=None, *, kind="message", keys=(), lane="l", time=0, **fields):
    """At time 0, a thread's positions count from 1."""
    keys = [os.urandom(16), *keys]
    return Post(thread_id, kind, time, body, keys, lane=lane, due=due, **{"graph": "g"} | fields)


class Box:
    def __init__(self, saver):
        self.saver = saver
        self.storage = saver.storage
        self.mailbox = saver.storage.mailbox

    def send(self, post):
        return self.mailbox.post(post).block(None)

    def post(self, *arguments, **fields):
        return self.send(a_post(*arguments, **fields))

    def create(self, *arguments, **fields):
        return self.post(*arguments, write=Append(FIRST, "queued", 0, "g"), **fields)

    def peek(self, thread_id, after=0):
        return self.mailbox.peek(thread_id, after).block(None)

    def bodies(self, thread_id, after=0):
        return [entry.body for entry in self.peek(thread_id, after).entries]

    def plan(self, thread_id, due, version=None, remove=(), lane="l"):
        return self.mailbox.plan(Plan(thread_id, "g", lane, due, version, remove)).block(None)

    def lanes(self, graph="g"):
        return dict(self.mailbox.lanes(graph).block(None))

    def take(self, now, count=100, hold_ms=50, lane="l", graph="g"):
        return dict(self.mailbox.take(graph, lane, now, count, hold_ms).block(None))

    def urgent(self):
        return sorted(self.mailbox.urgent().block(None))

    def at_once(self, needs):
        """Their outcomes. A database gets them in few batches."""

        async def gather():
            return await asyncio.gather(*(need.suspend(None) for need in needs))

        return asyncio.run(gather())

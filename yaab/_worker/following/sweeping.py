"""Removes the logs whose runs ended long enough ago. Any number of workers may do so at once."""

import asyncio
import logging
from typing import Any, Final

from ..._needs import Work
from ..._run.delivery import Delivery
from ..._run.drivers import FOR_ASYNC_CALLERS
from ..._storage.event_store import Expiry
from ..._storage.signals import Alarm
from ..._storage.storage import Storage
from ...exceptions import CorruptCheckpointError, ThreadStateError, YaabError
from .locating import run_at
from .stored import expires_at, has_ended

log = logging.getLogger("yaab.graph")

#: How often a worker looks: once in `keep_ms`, within these bounds.
_SHORTEST_MS, _LONGEST_MS = 1000, 60_000
_BATCH: Final = 100


async def sweep_for_ever(storage: Storage, keep_ms: int) -> None:
    """It sweeps the logs of any graph, each by the term that its own worker gave it."""
    sweep_at = 0
    # The topic is never announced, but a clock that is moved wakes all.
    with Alarm(storage.signals, "clock") as alarm:
        while True:
            try:
                now = await FOR_ASYNC_CALLERS.finish(Delivery(storage, "").read_clock())
                if now >= sweep_at:
                    sweep_at = now + min(max(keep_ms, _SHORTEST_MS), _LONGEST_MS)
                    await _sweep(storage, now)
            except YaabError as error:  # The worker's own loop reports an outage.
                log.info("expired events are left for later: %s", error)
            await alarm.wait().suspend(FOR_ASYNC_CALLERS)


async def _sweep(storage: Storage, now: int) -> None:
    last: list[Expiry] = []
    # What another worker has locked comes again.
    while (due := await storage.events.due(now, _BATCH).suspend(FOR_ASYNC_CALLERS)) not in (
        [],
        last,
    ):
        works = [FOR_ASYNC_CALLERS.finish(_settle(storage, expiry, now)) for expiry in due]
        for outcome in await asyncio.gather(*works, return_exceptions=True):
            if outcome is not None:
                raise outcome
        last = due


def _settle(storage: Storage, expiry: Expiry, now: int) -> Work[None]:
    fields, is_followed = yield from _run_of(storage, expiry)
    outbox = fields.get("outbox", {})
    is_over = is_followed or has_ended(fields)
    due = expires_at(fields) if is_over else None
    if due is None:
        # If no worker ended it, nothing says when. So its term starts once it is seen to be over.
        has_had_term = is_over and expiry.is_over
        due = now if has_had_term else now + max(outbox.get("keep", 0), _SHORTEST_MS)
    if outbox.get("log") != expiry.log or due <= now:
        yield storage.events.remove(expiry.thread_id, expiry.log)
    else:
        yield storage.events.put_off(expiry._replace(due=due, is_over=is_over))


def _run_of(storage: Storage, expiry: Expiry) -> Work[tuple[Any, bool]]:
    """Its last fields, and whether another run has followed it. No fields if nobody can read it."""
    try:
        if (newest := (yield from Delivery(storage, expiry.thread_id).load())) is not None:
            last = yield from run_at(storage, newest, expiry.log)
            return last.fields(), last is not newest
    except (ThreadStateError, CorruptCheckpointError):
        pass
    return {}, True

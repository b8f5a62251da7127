"""Keeps a graph's schedules in cells, and submits a run for each tick.

A tick's thread and its key are named after the schedule and the time. So any number of workers may
submit it, and one that dies before it has moved the schedule on only has it submitted again.
"""

import asyncio
import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from .._core import decode_checkpoint, encode_checkpoint
from .._needs import Work
from .._program.limit import check_name
from .._run.drivers import FOR_ASYNC_CALLERS
from .._run.request import Request
from .._run.runtime import Runtime
from .._storage.cells import Cell, Swap, family_named
from .._storage.loading import check_thread_id
from ..exceptions import StorageError
from .parcels import Parcel, pack, unpack
from .submitting import Submission, submit

if TYPE_CHECKING:
    from .cron import Cron

log = logging.getLogger("yaab.graph")

_POLL_SECONDS: Final = 1.0
#: A tick that this worker cannot submit is tried again after this long, perhaps by another.
_RETRY_MS: Final = 10_000
_MAX_AT_ONCE: Final = 100


@dataclass(frozen=True, slots=True)
class Schedule:
    """One of a graph's schedules, as `app.schedules()` lists them.

    Attributes:
        name: What it was given to `schedule` under.
        cron: Its cron line.
        tz: The name of its time zone.
        next_at: Its next tick, in UTC. That is in the past while no worker runs.
        labels: Those that its threads get.
    """

    name: str
    cron: str
    tz: str
    next_at: datetime
    labels: dict[str, str] = field(default_factory=dict, hash=False)


class _Stored(NamedTuple):
    """A cell's body. The cell is due at the tick, or later if that is to be tried again."""

    cron: str
    tz: str
    inputs: Parcel
    tick: int
    labels: dict[str, str] | None = None

    @classmethod
    def of(cls, cell: Cell) -> "_Stored":
        return cls(*decode_checkpoint(cell.body)["schedule"])

    def replacing(self, cell: Cell, due: int | None = None) -> Swap:
        return cell.becoming(encode_checkpoint({"schedule": list(self)}), due or self.tick)


def schedules_topic(graph: str | None) -> str:
    return f"schedules {graph}"


def schedule(
    runtime: Runtime, name: str, line: str, inputs: Any, tz: str, labels: Any
) -> Work[None]:
    storage, cron = runtime.storage, _cron(line, tz)
    cell = _cell_for(runtime, name)
    request = Request({} if inputs is None else inputs, _thread_of(runtime, name, 0), labels=labels)
    parcel, now = pack(runtime.program, request, is_first=True), (yield from _now(runtime))
    first = cron.after(now)
    [cell] = yield storage.calling(storage.cells.read, [cell])
    while True:
        old, new = (
            _Stored.of(cell) if cell.version else None,
            _Stored(cron.line, cron.tz, parcel, first, request.labels),
        )
        if old is not None and (old.tick <= now or (old.cron, old.tz) == (new.cron, new.tz)):
            new = new._replace(tick=old.tick)
        if new == old:
            break
        [cell] = yield storage.calling(storage.cells.swap, [new.replacing(cell)])
    storage.signals.announce(schedules_topic(runtime.program.name))


def unschedule(runtime: Runtime, name: str) -> Work[bool]:
    storage = runtime.storage
    [cell] = yield storage.calling(storage.cells.read, [_cell_for(runtime, name)])
    existed = bool(cell.version)
    while cell.version:
        [cell] = yield storage.calling(storage.cells.swap, [cell.becoming(b"")])
    return existed


def list_schedules(runtime: Runtime) -> Work[list[Schedule]]:
    storage, found = runtime.storage, []
    for cell in (yield storage.calling(storage.cells.scan, _family(runtime))):
        stored = _Stored.of(cell)
        cron, tz, next_at, labels = stored.cron, stored.tz, _moment(stored.tick), stored.labels
        found.append(Schedule(cell.name.decode(), cron, tz, next_at, labels or {}))
    return sorted(found, key=lambda each: each.name)


def stored_inputs(runtime: Runtime) -> Work[dict[str, Parcel]]:
    """By the name of each schedule."""
    cells = yield runtime.storage.calling(runtime.storage.cells.scan, _family(runtime))
    return {cell.name.decode(): _Stored.of(cell).inputs for cell in cells}


class Ticker:
    """One worker's watch on the schedules. It asks only for those that are about to tick."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._poll_at = 0.0
        self._next_due = inf

    def look_again(self) -> None:
        """Any OS thread may call this."""
        self._poll_at = 0.0

    def submit_due(self, now: int) -> Work[float]:
        """Returns the seconds until it should be called again."""
        storage = self._runtime.storage
        if monotonic() >= self._poll_at or now >= self._next_due:
            self._poll_at, soon = monotonic() + _POLL_SECONDS, now + int(2000 * _POLL_SECONDS)
            family = _family(self._runtime)
            cells = yield storage.calling(storage.cells.scan, family, soon, _MAX_AT_ONCE)
            self._next_due = cells[0].due if cells else inf
            ticks = [self._tick(cell, now) for cell in cells if cell.due <= now]
            if ticks:
                works = map(FOR_ASYNC_CALLERS.finish, map(self._runtime.with_classes, ticks))
                swaps = yield asyncio.gather(*works)
                yield storage.calling(storage.cells.swap, swaps)
        return min(self._poll_at - monotonic(), (self._next_due - now) / 1000)

    def _tick(self, cell: Cell, now: int) -> Work[Swap]:
        """Of the ticks that were missed, only the last is submitted."""
        name = cell.name.decode()
        try:
            stored = _Stored.of(cell)
            cron = _cron(stored.cron, stored.tz)
            thread_id = _thread_of(self._runtime, name, cron.last(stored.tick, now))
            inputs, _ = yield from unpack(self._runtime, stored.inputs, f"schedule {name!r}", None)
            request = Request(inputs, thread_id, labels=stored.labels)
            submission = Submission(request, "enqueue", None, thread_id, 0, is_new=True)
            yield from submit(self._runtime, submission)
            return stored._replace(tick=cron.after(now)).replacing(cell)
        except StorageError:
            raise
        except Exception as error:
            log.error("cannot start schedule %r, and will try again: %s", name, error)
            return cell.becoming(cell.body, now + _RETRY_MS)


def _cron(line: str, tz: str) -> "Cron":
    from .cron import Cron  # A worker whose graph has no schedule does without the parser.

    return Cron(line, tz)


def _family(runtime: Runtime) -> bytes:
    return family_named(schedules_topic(runtime.program.name))


def _cell_for(runtime: Runtime, name: str) -> Cell:
    return Cell(_family(runtime), check_name("a schedule", name).encode())


def _thread_of(runtime: Runtime, name: str, tick: int) -> str:
    plain = name.replace("%", "%25").replace("/", "%2F")
    return check_thread_id(f"{runtime.program.name}/{plain}/{_moment(tick):%Y-%m-%dT%H:%M:%SZ}")


def _moment(time: int) -> datetime:
    return datetime.fromtimestamp(time // 1000, UTC)


def _now(runtime: Runtime) -> Work[int]:
    if need := runtime.storage.clock.refresh():
        yield need
    return runtime.storage.clock.now()

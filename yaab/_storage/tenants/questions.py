"""Lists the open questions of many threads, without their graphs."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import dropwhile, islice
from operator import attrgetter
from typing import Any, Final, NamedTuple, cast
from zlib import crc32

from ..._core import engine
from ..._needs import Waiter
from ..._stores import ThreadRow
from ..._thread.format2 import tasks_in
from ..._thread.labels import labels_in
from ..._thread.letters import CANCEL, live_letters, of_kind, read_letters, stops_this_run
from ..._thread.snapshot import Wait, schedule_of
from ..._thread.waits import PlacedWait, open_questions
from ..._thread.waking import endings_of
from ...exceptions import CorruptCheckpointError, SerializationError, StorageError
from ..listing import merged, stored_rows
from ..loading import check_thread_id, moment_at, newest
from ..mailbox import Mail
from ..outlines import is_a_graphs, is_outlined
from ..storage import Storage
from .cursors import Place, cursor_for, place_in
from .finding import Filter, walk
from .index import ASKING, MAY_BE_QUIET, Position
from .paging import PageEnds, lost_place

log = logging.getLogger("yaab.savers")

#: How many threads are loaded at once.
_BATCH: Final = 100
#: Later than any question of a thread.
_PAST_ALL: Final = (2**62,)

#: A subclass's own `get`.
Get = Callable[[str], tuple[int, dict[str, Any]] | None]


@dataclass(frozen=True, slots=True)
class OpenQuestion:
    """One question in the list that `Saver.questions` gives.

    Attributes:
        thread_id: The thread that waits for the answer.
        id: What to answer it by, as in `answers={question.id: value}`.
        node: The node that asked, which is "subgraph/node" inside a subgraph.
        value: What the node passed to `ctx.interrupt`, or None at a breakpoint.
        asked_at: When it was asked, in UTC.
        deadline: When its time runs out, or None.
        labels: The thread's labels.
        error: Why the value cannot be loaded in this process, or None. `value` is then None.
        cursor: What to pass as `after` for the questions that follow this one.
    """

    thread_id: str
    id: str
    node: str
    value: Any
    asked_at: datetime
    deadline: datetime | None
    labels: dict[str, str]
    error: str | None
    cursor: str = field(repr=False)


class Asked(NamedTuple):
    """An open question whose value may still be raw."""

    row: ThreadRow
    place: Place
    wait: Wait
    is_raw: bool

    def shown(self, load: Callable[[Any], Any] = engine.materialize) -> OpenQuestion:
        row, wait, value, error = self.row, self.wait, self.wait.get("value"), None
        if self.is_raw:
            try:
                value = load(value)
            except SerializationError as failure:
                value, error = None, str(failure)
        return OpenQuestion(
            *(row[0], wait["id"], wait["node"], value),
            # Release 0.5.0 did not store when it asked.
            moment_at(wait["asked"] * 1000 if "asked" in wait else row[4]),
            moment_at(wait["deadline"] * 1000) if "deadline" in wait else None,
            *(labels_in(row[7]), error, cursor_for(self.place, "questions")),
        )


def page_of_questions(
    storage: Storage, ends: PageEnds, wanted: Filter, after: object, limit: int, own_get: Get | None
) -> list[Asked]:
    """See `Saver.questions`."""
    start = _place_after(storage, ends, after)
    found = _questions_in(storage, _candidates(storage, wanted, start, limit), limit, own_get)
    if start is not None:
        found = dropwhile(
            lambda each: each.row[0] == start.thread_id and each.place <= start, found
        )
    page = list(islice(found, limit))
    if page:
        last = page[-1]
        shown = [each.place.thread_id for each in page]
        ends.note("questions", shown, [last.place.thread_id, last.wait["id"]], last.place)
    return page


def _place_after(storage: Storage, ends: PageEnds, after: object) -> Place | None:
    if after is None:
        return None
    cursor = after.cursor if isinstance(after, OpenQuestion) else after
    if (place := place_in(cursor, "questions")) is not None:
        return place
    name = check_thread_id(after)
    if (place := ends.get("questions", name)) is not None:
        return place
    if re.fullmatch("[0-9a-f]{16}", name) and storage.labels.rows([name]) == [None]:
        raise lost_place(name)  # It may be a question's id, which says nothing of its thread.
    return Place(name, _PAST_ALL)


def _candidates(
    storage: Storage, wanted: Filter, start: Place | None, count: int
) -> Iterator[ThreadRow]:
    """The threads that may have a question, by id, from that of `start` on."""
    last = None if start is None else start.thread_id
    for row in filter(None, storage.labels.rows([] if last is None else [last])):
        if wanted.graph in (None, row[6]) and wanted.labels.items() <= labels_in(row[7]).items():
            yield row
    if wanted.labels:
        after = None if last is None else Position(0, last)
        yield from walk(storage, wanted, ASKING, "id", after, count)
        return
    rows = merged([stored_rows(storage.rows, status, last, count) for status in ASKING])
    yield from (row for row in rows if wanted.graph in (None, row[6]))


def _questions_in(
    storage: Storage, rows: Iterator[ThreadRow], count: int, own_get: Get | None
) -> Iterator[Asked]:
    size = min(count, _BATCH)
    while batch := list(islice(rows, size)):
        if need := storage.clock.refresh():
            need.block(cast(Waiter, None))  # The clock asks nothing of a driver.
        ids, now = [row[0] for row in batch], storage.clock.now()
        # In this order, a letter that is acted on meanwhile shows in the snapshot.
        mails, segments = storage.mailbox.peek_many(ids), storage.read_many(ids)
        found, quiet = [], []
        for row, mail, segment in zip(batch, mails, segments, strict=True):
            try:
                if isinstance(segment, CorruptCheckpointError):
                    raise segment
                if (stored := newest(row[0], segment)) is None:
                    continue
                fields, is_raw = stored.fields(), stored.tagged
                if is_hidden := is_outlined(fields) and fields["has_open_wait"]:
                    fields, is_raw = ((own_get and own_get(row[0])) or (0, {}))[1], False
                waits = open_questions(tasks_in(fields)) if is_a_graphs(fields) else []
                waits = [placed for placed in waits if placed.wait.get("deadline", now + 1) > now]
                if not waits and row[7] and row[1] in MAY_BE_QUIET and not is_hidden:
                    quiet.append((row[0], stored.head))
                waits = _unanswered(fields, waits, mail, now)
                asked = [Asked(row, _place_of(row[0], each), each.wait, is_raw) for each in waits]
                found += sorted(asked, key=attrgetter("place"))
            except CorruptCheckpointError as error:
                log.error("cannot list the questions of a damaged thread: %s", error)
        with suppress(StorageError):  # A user who may only read can list all the same.
            storage.labels.quieten(quiet)
        yield from found
        size = min(2 * size, _BATCH)


def _unanswered(fields: Any, waits: list[PlacedWait], mail: Mail, now: int) -> list[PlacedWait]:
    """An answer or a cancel may be in the inbox, and wait for a worker."""
    if not waits or not mail.entries:
        return waits
    letters = live_letters(fields, read_letters(mail.entries))
    if any(stops_this_run(fields, cancel) for cancel in of_kind(letters, CANCEL)):
        return []
    over = {ending.placed[:2] for ending in endings_of(fields, waits, letters, now)}
    return [placed for placed in waits if placed[:2] not in over]


def _place_of(thread_id: str, placed: PlacedWait) -> Place:
    """It stays the same while other questions of the thread are answered."""
    key = placed.task
    return Place(thread_id, (*schedule_of(key), -2, crc32(key.encode(errors="replace")), placed.at))

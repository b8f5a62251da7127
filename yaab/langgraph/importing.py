"""Brings threads over from LangGraph's own savers.

A thread arrives in one commit, since half of one would resume from an old checkpoint. What was
imported is marked. So a later import can tell whether the thread has moved on, here or there.
"""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Final

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple, get_checkpoint_id

from .._storage.langgraph_threads.layout import Event
from .._storage.langgraph_threads.reading import View
from .._storage.langgraph_threads.rewriting import replace
from .._storage.langgraph_threads.threads import threads_of
from .._storage.loading import check_thread_id
from .._storage.records import ThreadGone
from ..exceptions import (
    CorruptCheckpointError,
    InvalidArgumentError,
    SerializationError,
    ThreadStateError,
)
from .events import checkpoint_event, writes_event
from .forms import Forms
from .saver import LangGraphSaver
from .sources import Outline, checkpoint_in, outline_of, thread_ids_in

#: A checkpoint's key for the outline's digest, and the start of a task's path.
_IMPORTED: Final = "imported"
_OF_ONE_THREAD: Final = (
    CorruptCheckpointError,
    InvalidArgumentError,
    SerializationError,
    ThreadStateError,
)


@dataclass
class Imported:
    """What `import_threads` did.

    Attributes:
        copied: The ids of the threads that were brought over, or brought up to date.
        already_there: The ids of those that have not changed in the source since their import.
        skipped: By id, why each of the others was left as it is.
    """

    copied: list[str] = field(default_factory=list)
    already_there: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def import_threads(
    source: BaseCheckpointSaver[Any],
    target: LangGraphSaver,
    thread_ids: Iterable[Any] | None = None,
) -> Imported:
    """Copy threads from another LangGraph checkpointer, with their history and open interrupts.

    Each thread arrives whole or not at all, so call it again after a crash. It never overwrites a
    thread that has moved on in `target`, and never changes `source`.

    Args:
        source: Such as a SqliteSaver or a PostgresSaver. Its values' classes must be importable.
        target: The checkpointer that gets the threads, under the same ids.
        thread_ids: The threads to copy. None reads all of `source` once to find them.
    """
    importer = _Importer(source, target, thread_ids)
    for thread_id in importer.thread_ids():
        importer.bring(thread_id)
    return importer.outcome


async def aimport_threads(
    source: BaseCheckpointSaver[Any],
    target: LangGraphSaver,
    thread_ids: Iterable[Any] | None = None,
) -> Imported:
    """Copy threads, as `import_threads` does, without blocking the loop.

    It also takes an AsyncSqliteSaver or an AsyncPostgresSaver that belongs to this loop.
    """
    importer = _Importer(source, target, thread_ids)
    for thread_id in await asyncio.to_thread(importer.thread_ids):
        await asyncio.to_thread(importer.bring, thread_id)
    return importer.outcome


class _Importer:
    def __init__(
        self,
        source: BaseCheckpointSaver[Any],
        target: LangGraphSaver,
        thread_ids: Iterable[Any] | None,
    ) -> None:
        if not isinstance(source, BaseCheckpointSaver) or not isinstance(target, LangGraphSaver):
            raise InvalidArgumentError(
                "import_threads takes a LangGraph checkpointer and then a LangGraphSaver, not "
                f"{type(source).__name__} and {type(target).__name__}"
            )
        if isinstance(thread_ids, str | bytes):
            raise InvalidArgumentError("thread_ids is a list of ids; put the one id in a list")
        self.outcome = Imported()
        self._source, self._named = source, thread_ids
        self._threads, self._forms = threads_of(target.saver.storage), Forms(target.serde)

    def thread_ids(self) -> Iterable[Any]:
        # LangGraph's loop stores a thread under the text of its id.
        return thread_ids_in(self._source) if self._named is None else map(str, self._named)

    def bring(self, thread_id: Any) -> None:
        text = str(thread_id)
        try:
            is_copied = self._copy(thread_id, check_thread_id(text))
        except _OF_ONE_THREAD as error:
            self.outcome.skipped[text] = str(error)
        else:
            (self.outcome.copied if is_copied else self.outcome.already_there).append(text)

    def _copy(self, thread_id: Any, text: str) -> bool:
        """False if there is nothing new to copy."""
        while (outline := outline_of(self._source, thread_id)).keys:
            tip = self._threads.load(text)
            try:
                if _is_imported(tip.view(), outline):
                    return False
                if replace(self._threads, tip, self._events(thread_id, outline)):
                    return True
            except ThreadGone:
                continue
        raise ThreadStateError("the source has no such thread")

    def _events(self, thread_id: Any, outline: Outline) -> Iterator[Event]:
        for id_, namespace in outline.keys:
            if (found := checkpoint_in(self._source, thread_id, namespace, id_)) is None:
                raise ThreadStateError("the source lost one of its checkpoints during the import")
            try:
                events = [*_events_of(self._forms, namespace, found)]
            except (TypeError, ValueError) as error:
                raise SerializationError(f"checkpoint {id_} cannot be stored: {error}") from error
            events[0].content[_IMPORTED] = outline.digest
            yield from events


def _events_of(forms: Forms, namespace: str, found: CheckpointTuple) -> Iterator[Event]:
    parent = get_checkpoint_id(found.parent_config) if found.parent_config else None
    event = checkpoint_event(forms, namespace, parent, found.checkpoint, found.metadata, {})
    event.content["time"] = round(datetime.fromisoformat(found.checkpoint["ts"]).timestamp() * 1e6)
    yield event
    by_task: dict[str, list[tuple[str, Any]]] = {}
    for task, channel, value in found.pending_writes or ():
        by_task.setdefault(task, []).append((channel, value))
    # No saver gives a task's path, which sets the order of the writes. These keep that order.
    for number, (task, pairs) in enumerate(by_task.items()):
        yield writes_event(forms, namespace, event.id, task, f"{_IMPORTED} {number:09}", pairs)


def _is_imported(here: View, outline: Outline) -> bool:
    """Whether the thread came as the source has it now. Raises if neither so nor replaceable."""
    keys, has_moved, is_shared = set(outline.keys), False, False
    for found in here.everything():
        digest = found.record and here.body(found).get(_IMPORTED)
        if digest == outline.digest:
            return True
        is_known = (found.id, found.namespace) in keys
        is_as_it_came = digest and all(path.startswith(_IMPORTED) for _, path, _ in found.tasks)
        # The source may have been pruned, but must still have the newest that came from it.
        has_moved |= not is_as_it_came or not (is_known or is_shared)
        is_shared |= is_known
    if has_moved:
        raise ThreadStateError(
            "it has moved on here, and has changed in the source too"
            if is_shared
            else "the target has a thread with this id, and none of its checkpoints is shared"
        )
    return False

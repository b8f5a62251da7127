"""Finds the run that a follower is after, and sees how it stands."""

from typing import Any, NamedTuple

from ..._needs import Work
from ..._run.admission import check_graph
from ..._run.delivery import Delivery
from ..._run.runtime import Runtime
from ..._storage.loading import Checkpoint
from ..._storage.storage import Storage
from ..._thread import lifecycle
from ..._thread.letters import ANSWERS, CANCEL, CONTINUE, INPUTS, Letter, of_kind, stops_this_run
from ...exceptions import ThreadStateError
from ..results import cancelled, failed, last_step_of_run


class Sighting(NamedTuple):
    #: The run's newest checkpoint, and its fields.
    stored: Checkpoint
    fields: Any
    #: "done", "paused", "failed" or "cancelled". None while more is to come.
    ending: str | None


class Locator:
    """`step` is any of the run's. Without it, the run is the thread's current one."""

    def __init__(self, runtime: Runtime, thread_id: str, step: int | None) -> None:
        self._runtime, self._thread_id, self._step = runtime, thread_id, step
        #: The position of the run's request, while the run has yet to be seen.
        self._request: int | None = None
        self._has_seen_thread = False

    def look(self) -> Work[Sighting | None]:
        """None while the run is queued."""
        storage = self._runtime.storage
        delivery = Delivery(storage, self._thread_id)
        is_first = not self._has_seen_thread
        if reads_inbox := is_first or self._step is None:
            yield from delivery.fetch()
        stored = yield from self._load(delivery)
        if not reads_inbox and _can_go_on(stored.fields()):
            yield from delivery.fetch()
            stored = yield from self._load(delivery)
        fields = stored.fields()
        letters = delivery.live(fields)
        if is_first and self._step is None:
            self._request = _next_request(fields, stored.current_status(), letters)
        if self._step is None and self._request is not None:
            if any(letter.position == self._request for letter in letters):
                return None
            self._step = yield from self._start_of_request(stored, self._request)
        elif self._step is None:
            self._step = fields.get("started", 0)

        assert self._step is not None
        last = yield from run_at(storage, stored, self._step)
        if last is stored:
            return Sighting(stored, fields, _ending_of(fields, letters))
        status = lifecycle.status_of_run(fields := last.fields())
        # Unless it had ended, a restart or a chat's next turn took its place.
        return Sighting(last, fields, status if status in ("done", "failed") else "cancelled")

    def _load(self, delivery: Delivery) -> Work[Checkpoint]:
        if (stored := (yield from delivery.load())) is None:
            what = "was deleted" if self._has_seen_thread else "is unknown, or was deleted"
            raise ThreadStateError(f"thread {self._thread_id!r} {what}, so it has no events")
        check_graph(stored, self._runtime.program.name)
        self._has_seen_thread = True
        return stored

    def _start_of_request(self, stored: Checkpoint, position: int) -> Work[int]:
        """The first step of its run, for a request that is no longer queued."""
        storage, fields = self._runtime.storage, stored.fields()

        def began_later(fields: Any) -> bool:
            return bool(fields.get("inbox", {}).get("before", [0])[0] >= position)

        if began_later(fields):
            fields = (
                yield storage.calling(last_step_of_run, storage, stored, began_later)
            ).fields()
        if refusal := fields.get("refused", {}).get(str(position)):
            raise failed(self._thread_id, refusal)
        if fields.get("request") != position:
            raise cancelled(self._thread_id)
        return int(fields["started"])


def run_at(storage: Storage, newest: Checkpoint, step: int) -> Work[Checkpoint]:
    """The last checkpoint of the run that has this step. Raises if that was pruned."""

    def began_later(fields: Any) -> bool:
        return bool(fields.get("started", 0) > step)

    if not began_later(newest.fields()):
        return newest
    last: Checkpoint = yield storage.calling(last_step_of_run, storage, newest, began_later)
    return last


def _can_go_on(fields: Any) -> bool:
    return lifecycle.status_of_run(fields) in ("paused", "failed", "cancelled")


def _is_asked_to_go_on(fields: Any, letters: list[Letter]) -> bool:
    kinds = (CONTINUE,) if "given_up" in fields else (CONTINUE, ANSWERS)
    return _can_go_on(fields) and bool(of_kind(letters, *kinds))


def _ending_of(fields: Any, letters: list[Letter]) -> str | None:
    status = lifecycle.status_of_run(fields)
    if status == "done" or (_can_go_on(fields) and not _is_asked_to_go_on(fields, letters)):
        return status
    return None


def _next_request(fields: Any, status: str, letters: list[Letter]) -> int | None:
    """That of the last run that was asked for, if the thread's own is no longer the current one."""
    is_stopping = any(stops_this_run(fields, cancel) for cancel in of_kind(letters, CANCEL))
    is_over = lifecycle.is_free(fields, status) and not _is_asked_to_go_on(fields, letters)
    if (is_over or is_stopping) and (waiting := of_kind(letters, INPUTS)):
        return waiting[0].position
    marks = fields.get("inbox", {})
    started = marks.get("started", 0)
    if is_over and str(started) in fields.get("refused", ()):
        return int(started)
    if is_over and fields.get("was") == "done" and marks.get("dropped", 0) > started + 1:
        return int(started + 1)  # It stands for a request that was cancelled before it started.
    return None

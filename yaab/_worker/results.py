"""Waits for the run that a request started or continued, in any process.

Nothing is stored for this. The snapshot's marks say which requests were acted on, and by which run.
"""

from bisect import bisect_left
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any, Final

from .._needs import Work
from .._run.delivery import Delivery, thread_topic
from .._run.runtime import Runtime
from .._storage.loading import Checkpoint
from .._storage.signals import Alarm
from .._storage.storage import Storage
from .._thread.format2 import tasks_in
from .._thread.letters import ANSWERS, of_kind
from .._thread.lifecycle import status_of_run
from .._thread.views import GraphResult, result_of
from .._thread.waits import open_questions
from ..exceptions import (
    InvalidAnswerError,
    RunCancelledError,
    RunFailedError,
    ThreadStateError,
    WaitTimeoutError,
)
from .posting import Receipt, known_position

#: How often a handle makes sure that its request is still in the inbox.
_INBOX_SECONDS: Final = 1.0


class Outcome:
    """Of one request. Inputs and answers are acted on in orders of their own."""

    def __init__(self, runtime: Runtime, thread_id: str, receipt: Receipt) -> None:
        self._runtime, self._thread_id = runtime, thread_id
        self._position, self._starts_a_run, self._key = receipt

    def wait(self, timeout: float | None) -> Work[GraphResult]:
        storage = self._runtime.storage
        give_up_at = inf if timeout is None else monotonic() + timeout
        doubt_at = monotonic() + _INBOX_SECONDS
        with Alarm(storage.signals, thread_topic(self._thread_id)) as alarm:
            while (result := (yield from self.look())) is None:
                if (now := monotonic()) >= min(doubt_at, give_up_at):
                    yield from self._check_not_removed()
                    doubt_at = now + _INBOX_SECONDS
                if now >= give_up_at:
                    raise WaitTimeoutError(
                        f"the run of thread {self._thread_id!r} has neither ended nor opened a "
                        f"question within {timeout:g} s; it is not cancelled, and needs a worker"
                    )
                yield alarm.wait(give_up_at - monotonic())
        return result

    def look(self) -> Work[GraphResult | None]:
        """None while the run has neither ended nor opened a question."""
        storage = self._runtime.storage
        delivery = Delivery(storage, self._thread_id)
        if (stored := (yield from delivery.load())) is None:
            raise _deleted(self._thread_id)
        fields = stored.fields()
        marks = fields.get("inbox", {})
        passed = self._passed(fields)
        if not self._starts_a_run and (passed > self._position or "given_up" in fields):
            yield from self._check_same_thread(delivery)
        if passed < self._position:
            if marks.get("dropped", 0) > self._position:
                raise cancelled(self._thread_id)
            if "given_up" in fields and not self._starts_a_run:
                raise failed(self._thread_id, fields["error"])
            return None
        if is_over := self._began_later(fields):
            stored = yield storage.calling(last_step_of_run, storage, stored, self._began_later)
            fields = stored.fields()
        status = self._check(fields)
        if status == "paused" and not is_over and fields.get("posted"):
            yield from delivery.fetch()
            current = yield from delivery.load()
            has_moved = current is None or current.head != stored.head
            if has_moved or of_kind(delivery.live(fields), ANSWERS):
                return None
        if status == "done" or (status == "paused" and not is_over):
            snapshot = stored.graph_snapshot()
            return result_of(self._runtime.program, stored.step, snapshot, tasks_in(snapshot))
        if is_over:  # A restart or a chat's next turn took its place.
            raise cancelled(self._thread_id)
        return None

    def _passed(self, fields: Any) -> int:
        return int(fields.get("inbox", {}).get("started" if self._starts_a_run else "answered", 0))

    def _check_same_thread(self, delivery: Delivery) -> Work[None]:
        """Its id may have gone to somebody else's, whose positions are all higher."""
        if (yield from known_position(delivery, self._key)) != self._position:
            raise _deleted(self._thread_id)

    def _check_not_removed(self) -> Work[None]:
        """A cancel that has no run to stop removes requests, and leaves no mark."""
        delivery = Delivery(self._runtime.storage, self._thread_id)
        entries = (yield delivery.storage.mailbox.peek(self._thread_id, self._position - 1)).entries
        if entries and entries[0].position == self._position:
            return
        stored = yield from delivery.load()
        if stored is not None and self._passed(stored.fields()) < self._position:
            yield from self._check_same_thread(delivery)
            raise cancelled(self._thread_id)

    def _check(self, fields: Any) -> str:
        """The run's status, unless that is an error."""
        if refusal := fields.get("refused", {}).get(str(self._position)):
            raise failed(self._thread_id, refusal)
        status = status_of_run(fields)
        if status == "cancelled" or (
            self._starts_a_run and fields.get("request") != self._position
        ):
            raise cancelled(self._thread_id)
        if status == "failed":
            raise failed(self._thread_id, fields["error"])
        for _, _, wait in open_questions(tasks_in(fields)):
            if "refusal" in wait and wait.get("letter") == self._position:
                raise InvalidAnswerError(wait["refusal"])
        return status

    def _began_later(self, fields: Any) -> bool:
        """Whether the request had been acted on when this snapshot's run began."""
        started, answered = fields.get("inbox", {}).get("before", (0, 0))
        return bool((started if self._starts_a_run else answered) >= self._position)


def last_step_of_run(
    storage: Storage, newest: Checkpoint, began_later: Callable[[Any], bool]
) -> Checkpoint:
    """`began_later` says whether a snapshot is of one of the runs after it. This blocks."""

    def is_later(step: int) -> bool:
        checkpoint = storage.load(newest.thread_id, step)
        return checkpoint is not None and began_later(checkpoint.fields())

    step = bisect_left(range(newest.step), True, key=is_later) - 1
    if (last := storage.load(newest.thread_id, step)) is None:
        raise ThreadStateError(
            f"the result of that run is gone, as its steps were pruned from thread "
            f"{newest.thread_id!r}"
        )
    return last


def _deleted(thread_id: str) -> ThreadStateError:
    return ThreadStateError(f"thread {thread_id!r} was deleted")


def failed(thread_id: str, error: str) -> RunFailedError:
    return RunFailedError(f"the run of thread {thread_id!r} failed: {error}")


def cancelled(thread_id: str) -> RunCancelledError:
    return RunCancelledError(f"the run of thread {thread_id!r} was cancelled")

"""Does all that is due on one thread, and then says when it is due again."""

import logging
from asyncio import CancelledError
from collections.abc import Callable
from typing import Any, Final, TypeAlias

from .._core import decode_checkpoint
from .._needs import HandOver, Work
from .._program.limit import Limit
from .._run.cancelling import apply_cancels
from .._run.delivery import SPENT_BATCH, Delivery, work_topic
from .._run.drivers import DRIVER
from .._run.ending import describe
from .._run.request import Request
from .._run.runtime import Runtime
from .._storage.loading import Checkpoint
from .._storage.mailbox import BUSY_MS, Mail
from .._thread import lifecycle
from .._thread.format2 import tasks_in
from .._thread.letters import ANSWERS, CONTINUE, INPUTS, Letter, marks_past, of_kind
from .._thread.lifecycle import Call
from .._thread.views import GraphResult
from .._thread.waits import earliest_deadline, open_waits
from .._thread.waking import endings_of
from ..exceptions import (
    InvalidAnswerError,
    MigrationError,
    RunCancelledError,
    StorageError,
    ThreadBusyError,
)
from .following.observing import Observer
from .following.writing import EventWriter
from .lanes import lane_named
from .parcels import unpack
from .recovery import Ending, Recovery
from .reserving import reserve

log = logging.getLogger("yaab.graph")

#: Hears of each run that stops, and of the call that ran it.
Report: TypeAlias = Callable[[str, Ending, Call], None]

#: A thread that this worker could not claim is tried again after this long, perhaps by another.
_RETRY_MS: Final = 2000


class Attendance:
    """One worker's turn at one thread."""

    def __init__(
        self,
        runtime: Runtime,
        recovery: Recovery,
        delivery: Delivery,
        writer: EventWriter,
        report: Report | None,
    ) -> None:
        self._runtime, self._recovery, self._report = runtime, recovery, report
        self._graph = str(runtime.program.name)
        self._writer = writer
        self.delivery = delivery
        #: Set by a worker that is stopping.
        self.takes_no_more = False

    def attend(self, mail: Mail | None) -> Work[None]:
        """`mail` came with the thread from the agenda. An abandoned thread may not be on that."""
        delivery = self.delivery
        if mail is None:
            yield delivery.plan(
                self._graph, "", (yield from delivery.read_clock()) + BUSY_MS, None, []
            )
        delivery.is_attended = True
        delivery.add((yield delivery.peek()) if mail is None else mail)
        while stored := (yield from apply_cancels(delivery, (yield from delivery.load_outline()))):
            fields, status = stored.fields(), stored.current_status()
            now = yield from delivery.read_clock()
            if fields.get("graph") != self._graph:
                return (yield from self._plan(fields, None))
            if status == "running" or self.takes_no_more:
                return (yield from self._plan(fields, now + BUSY_MS * (status == "running")))
            if _is_past_a_deadline(fields, now) and (yield from self._has_new_mail()):
                continue
            letters = delivery.live(fields)
            if (job := _job_for(fields, status, letters, now)) is None:
                if note := _tidying_note(fields, status, letters):
                    yield from self._amend(stored, note)
                    continue
                return (yield from self._plan(fields, _next_due(fields, status, letters)))
            if not (yield from self._recovery.may_run(stored)):
                delivery.announce_stop()  # It may have been given up.
                return (yield from self._plan(fields, now + _RETRY_MS))
            if lacking := (yield from reserve(delivery, fields, *job)):
                return (yield from self._plan(fields, lacking[1], lacking[0]))
            yield from delivery.remove(delivery.pop_spent(fields, SPENT_BATCH))
            # The run takes the checkpoint apart.
            head, lane = stored.head, fields.get("lane", "")
            if (ending := (yield from self._run(stored, *job))) is None:
                return (yield from self._put_back(lane, now + _RETRY_MS, []))
            if _is_all_done(delivery, ending):
                positions = [letter.position for letter in delivery.letters]
                yield delivery.plan(self._graph, "", None, delivery.version, positions)
                return None
            if isinstance(ending, Exception) and (yield from self._is_stuck(head, job[1], ending)):
                return (yield from self._put_back(lane, now + _RETRY_MS, []))
            if isinstance(ending, Exception):  # It may be another thread by now, of that id.
                delivery.forget_letters()
            yield from delivery.fetch()
        return None

    def put_back_at_once(self) -> Work[None]:
        """After its run was handed over."""
        yield self.delivery.plan(self._graph, "", 0, None, [])
        self._runtime.storage.signals.announce(work_topic(self._graph))

    def _has_new_mail(self) -> Work[bool]:
        """An answer that came between the mail and the load is in time, and no fence guards it."""
        version = self.delivery.version
        yield from self.delivery.fetch()
        return self.delivery.version != version

    def _run(self, stored: Checkpoint, call: Call, letter: Letter | None) -> Work[Ending | None]:
        """None if the thread or the request is left for other code."""
        ending: Ending
        delivery = self.delivery
        delivery.job, delivery.has_claimed, observer = letter, False, Observer(self._writer)
        try:
            request = yield from self._request_for(stored, call, letter)
            request.call, request.delivery, request.stored = call, delivery, stored
            request.log = observer
            ending = yield from self._runtime.start(request)
        except StorageError:
            raise
        except ThreadBusyError as error:  # Somebody else got there first.
            return error
        except CancelledError as error:
            if isinstance(error, HandOver) or DRIVER.get().cancellations():
                raise
            ending = RunCancelledError("its node raised CancelledError")
        except (InvalidAnswerError, RunCancelledError) as error:
            ending = error
        except Exception as error:
            if isinstance(error, MigrationError) and not delivery.has_claimed:
                self._recovery.leave(stored, str(error))
                return None
            ending = error
            log.error("thread %r failed with %s", stored.thread_id, type(error).__name__)
        finally:
            observer.close()
            delivery.release_shares()
            delivery.announce_stop()
        if self._report is not None:
            self._report(stored.thread_id, ending, call)
        return ending

    def _request_for(self, stored: Checkpoint, call: Call, letter: Letter | None) -> Work[Request]:
        body: Any = {} if letter is None else letter.body
        inputs = answers = None
        if call is Call.DEQUEUE:
            title = f"a request for thread {stored.thread_id!r}"
            inputs, self.delivery.set_aside = yield from unpack(self._runtime, body, title, stored)
        elif call is Call.ANSWER:
            answers = {id_: decode_checkpoint(frame) for id_, frame in body["answers"].items()}
        options = {"deps": self._recovery.deps, **body.get("limits", {})}
        if letter is None:
            options["max_concurrency"] = self._recovery.max_concurrency
        return Request(inputs, self.delivery.thread_id, answers=answers, **options)

    def _is_stuck(self, head: int, letter: Letter | None, error: Exception) -> Work[bool]:
        """Deals with a call that did not get to claim its thread. True if it is to come again."""
        stored = yield from self.delivery.load()
        if stored is None or stored.head != head or isinstance(error, ThreadBusyError):
            return False
        if letter is None or letter.kind == ANSWERS:
            yield from self._recovery.count_miss(stored, error)
            self.delivery.announce_stop()
            return True
        note = lifecycle.refuse(stored.fields(), describe(error))
        mark = "started" if letter.kind == INPUTS else "answered"
        refused = {str(letter.position): describe(error)}
        yield from self._amend(
            stored, note | {"inbox": {mark: letter.position}, "refused": refused}
        )
        return False

    def _amend(self, stored: Checkpoint, note: dict[str, Any]) -> Work[None]:
        if (yield from self.delivery.amend(stored, note)):
            self.delivery.announce_stop()

    def _plan(self, fields: Any, due: int | None, limit: Limit | None = None) -> Work[None]:
        waiting = of_kind(self.delivery.live(fields), INPUTS)
        is_next = waiting and lifecycle.is_free(fields, lifecycle.status_of(fields))
        lane = waiting[0].body["lane"] if is_next else fields.get("lane", "")
        if limit is not None:
            lane = lane_named(lane)._replace(limit=limit).name
        yield from self._put_back(lane, due, self.delivery.pop_spent(fields))

    def _put_back(self, lane: str, due: int | None, spent: list[int]) -> Work[None]:
        yield self.delivery.plan(self._graph, lane, due, self.delivery.version, spent)
        if due is not None and due < self.delivery.now + BUSY_MS:  # Before the others' next poll.
            self._runtime.storage.signals.announce(work_topic(self._graph))


def _job_for(
    fields: Any, status: str, letters: list[Letter], now: int
) -> tuple[Call, Letter | None] | None:
    """The call that is due, and the request that asks for it. Answers go ahead of inputs."""
    if status == "abandoned":
        return Call.RECOVER, None
    waits = open_waits(tasks_in(fields))
    endings = endings_of(fields, waits, letters, now) if waits else []
    is_broken_off = status in ("failed", "cancelled") and "is_unborn" not in fields
    if is_broken_off or (status == "paused" and not waits):
        for letter in of_kind(letters, CONTINUE):
            return Call.ANSWER if "answers" in letter.body else Call.CONTINUE, letter
    if any(ending.answer for ending in endings) and "given_up" not in fields:
        return Call.CONTINUE, of_kind(letters, ANSWERS)[-1]
    if endings and not is_broken_off:
        return Call.WAKE, None
    if lifecycle.is_free(fields, status) and not of_kind(letters, ANSWERS, CONTINUE):
        for letter in of_kind(letters, INPUTS)[:1]:
            return (Call.DEQUEUE, letter) if letter.body["due"] <= now else None
    return None


def _is_past_a_deadline(fields: Any, now: int) -> bool:
    return "is_timed" in fields and any(
        wait["kind"] in ("question", "message") and wait.get("deadline", now + 1) <= now
        for _, _, wait in open_waits(tasks_in(fields))
    )


def _tidying_note(fields: Any, status: str, letters: list[Letter]) -> dict[str, Any] | None:
    """Nothing is due. What the snapshot says of the inbox may still be out of date."""
    is_kept = "given_up" in fields and lifecycle.has_open_wait(fields)
    if not is_kept and (stale := of_kind(letters, ANSWERS, CONTINUE)):
        return {"inbox": marks_past(fields, stale, ())}
    # Whoever gets the thread going again must know to put it back on the agenda.
    is_free = lifecycle.is_free(fields, status)
    if of_kind(letters, INPUTS) and (status != "queued" if is_free else not fields.get("posted")):
        return lifecycle.posted(fields, status, starts_a_run=True)
    return None


def _next_due(fields: Any, status: str, letters: list[Letter]) -> int | None:
    if status in ("paused", "waiting"):
        return earliest_deadline(open_waits(tasks_in(fields)))
    waiting = of_kind(letters, INPUTS) if lifecycle.is_free(fields, status) else []
    return waiting[0].body["due"] if waiting else None


def _is_all_done(delivery: Delivery, ending: Ending) -> bool:
    """The usual case, in which there is no need to read the thread again."""
    is_done = isinstance(ending, GraphResult) and ending.status == "done"
    return is_done and delivery.letters in ([], [delivery.job])

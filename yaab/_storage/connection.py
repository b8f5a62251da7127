"""Lets many callers share one database connection, and with it their commits.

Callers queue requests. Whoever gets the connection next takes the whole queue to the database, so
a lone caller pays for no thread hop, and many pay for one sync of the disk.

Three kinds of caller send requests. A blocking caller sends the queue itself. The writer thread
sends it for event loops and for runs that do not wait. An event loop whose run is alone on the
saver sends its own request (see loop_io), which saves two switches of OS thread for each step.

Locks are taken in this order, and never the other way round:

1. The lock in forking.py, while a connection is registered and across a fork.
2. `SharedConnection._lock`, across each call to the database. Only a fork holds those of several
   connections, so the lease keeper's and the shared one never wait for each other.
3. `Writer._lifecycle`, to start or end the writer thread, or `brief` in _locks.py. Nothing else is
   taken under these.

All are reentrant, because a signal handler or a finalizer may end a run at any point. The queues
need no lock: each change to one is a single operation on a dict.

Whatever waits is looked up in `threading` and `time` when it is needed, as gevent may replace it.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf
from threading import RLock
from time import monotonic
from typing import Any

from .._locks import release_if_held
from .._stores import POSTPONED, Database, Operation, Segment, ThreadRow
from ..exceptions import StorageError, YaabError
from . import forking
from .dialing import BATCHED, LOCKED, Dialer, HugeWrites, call, is_locked
from .requests import StoreRequest, WriteBuffer

log = logging.getLogger("yaab.savers")

_OPERATIONS = ("connect", "renew", *BATCHED, "threads", "trim", "delete")
_MAX_BATCH = 1000
_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.25
_HUGE_BYTES = 4 << 20
#: A disk is taken to write at least this much in a millisecond.
_SLOWEST_BYTES_PER_MS = 2000


class SharedConnection:
    """A Store on top of a Database."""

    def __init__(self, database: Database, dialer: Dialer) -> None:
        self.dialer = dialer
        #: From then on it serves only the runs that are under way.
        self.is_closing = False
        self.closed = False
        #: After a failure, when the next attempt is due.
        self.retry_at = 0.0
        #: The runs that are under way, with their buffers. The writer keeps it.
        self.runs: dict[Any, WriteBuffer] = {}
        self._database = database
        self._pause = 0.0
        #: While `_pause` is set: when the last attempt failed, and why.
        self._outage = 0.0, ""
        self._huge_writes = HugeWrites(dialer)
        self.reset()
        forking.register(self)

    def __del__(self) -> None:
        self._database.disconnect()

    def reset(self) -> None:
        self._lock = RLock()
        self._followers: list[threading.Lock] = []
        #: The OS thread that serves the queues or is about to, and the one that has the lock.
        self._leader: int | None = None
        self._holder: int | None = None
        #: What was last raised to a signal handler, which may not catch it.
        self._handlers_error: YaabError | None = None
        #: What an event loop has left on its way, and how to tell it that another took over.
        self._under_way: tuple[StoreRequest, Callable[[], None]] | None = None
        self._queues: dict[str, dict[StoreRequest, None]] = {name: {} for name in _OPERATIONS}
        self.runs = {}

    def append(self, thread_id: str, frame: bytes, status: str, step: int, /) -> bool:
        write = (thread_id, (frame,), status, step, 0, "", None, False)
        return bool(self.run(StoreRequest("commit", write)))

    def read(self, thread_id: str, last: int | None = None, /, known: int = 0) -> Segment | None:
        segment: Segment | None = self.run(StoreRequest("read", (thread_id, last, False, known)))
        return segment

    def read_upstream(self, thread_id: str, last_step: int | None, /) -> Segment | None:
        segment: Segment | None = self.run(StoreRequest("read", (thread_id, last_step, True)))
        return segment

    def threads(self, status: str | None, after: str | None, limit: int, /) -> list[ThreadRow]:
        return list(self.run(StoreRequest("threads", (status, after, limit))))

    def trim(self, thread_id: str, number: int, checksum: int, base: bytes, /) -> bool:
        return bool(self.run(StoreRequest("trim", (thread_id, number, checksum, base))))

    def delete(self, thread_id: str, head: int = 0, /) -> bool:
        return bool(self.run(StoreRequest("delete", (thread_id, head))))

    def close(self) -> None:
        self.closed = self.is_closing = True
        if not self.is_interrupted():  # Otherwise the interrupted call disconnects.
            with self._lock:
                self._database.disconnect()

    def hold(self, timeout: float = -1) -> bool:
        is_held = self._lock.acquire(timeout=timeout)
        if is_held and not self.is_interrupted():
            self._database.disconnect()
        return is_held

    def release(self) -> None:
        self._lock.release()

    def is_interrupted(self) -> bool:
        """Whether the caller is a signal handler or a finalizer, inside a call to the database."""
        return threading.get_ident() in (self._leader, self._holder)

    def is_ready(self) -> bool:
        """Whether a new call of the caller's would be served, as far as is known."""
        return not (self._pause or self.is_closing or self.is_interrupted())

    def refuse_if_interrupted(self) -> None:
        """For a call that needs other OS threads, which would wait for the interrupted one."""
        if self.is_interrupted():
            self._handlers_error = StorageError(
                f"{self.dialer.name}: a signal handler that interrupts one of its calls cannot "
                "start a run or make an async call; set a flag, and call after the handler"
            )
            raise self._handlers_error

    def enqueue(self, request: StoreRequest, since: float | None = None) -> None:
        queue = self._queues[request.operation]
        if request not in queue:
            request.waiting_since = since or monotonic()
        queue[request] = None

    def withdraw(self, request: StoreRequest) -> None:
        self._queues[request.operation].pop(request, None)

    def run(self, request: StoreRequest, since: float | None = None) -> Any:
        """Block until what has been asked of `request` so far is done. It was asked at `since`."""
        if self.is_interrupted():
            return self._run_for_a_handler(request)
        try:
            failure = self._settle(request, since or monotonic())
        except BaseException:
            self.withdraw(request)
            raise
        if failure is not None:
            raise failure
        return request.result

    def sit_out_outage(self, since: float) -> None:
        """For a call that was made at `since`, and has waited elsewhere for its turn."""
        if self._pause and not self.is_closing:
            failed_at, problem = self._outage
            if failed_at - since >= self.dialer.timeout:
                raise self.dialer.giving_up(problem)
            self.run(StoreRequest("connect", ()), since)

    def try_without_waiting(
        self, request: StoreRequest, taken_over: Callable[[], None]
    ) -> int | None:
        """Do as much of `request` as takes no waiting, if nobody else needs the connection.

        Returns a socket for the caller to close, and to call again once it can be read. It is a
        duplicate, as the connection may be closed meanwhile and its number be used again.
        """
        if self._leader is not None or self._pause or self.is_closing or request.not_before:
            return None
        if any(self._queues.values()) or self._holder is not None:
            return None
        try:
            if not self._lock.acquire(blocking=False):
                return None
            try:
                self._holder = threading.get_ident()
                return self._try_without_waiting(request, taken_over)
            finally:
                self._holder = None
        finally:
            # In this form, wherever Ctrl-C lands, the lock is released if it was taken.
            try:  # noqa: SIM105
                self._lock.release()
            except RuntimeError:
                pass
            if self.closed:
                self.close()

    def _try_without_waiting(
        self, request: StoreRequest, taken_over: Callable[[], None]
    ) -> int | None:
        is_free = self._under_way in (None, (request, taken_over)) and not self.closed
        if not is_free or request.is_settled(request.asked):
            return None
        self._under_way = request, taken_over
        try:
            outcome = self._database.try_nonblocking(request.operation, request.next_argument())
        except YaabError:  # It comes up again, where it can be dealt with.
            outcome = None
        if isinstance(outcome, int):
            with suppress(OSError):  # It is -1, or the process has no descriptor to spare.
                return os.dup(outcome)
            return None
        self._under_way = None
        if outcome is not None and not is_locked(request.operation, outcome[0]):
            request.succeed(outcome[0])
        return None

    def has_work(self) -> bool:
        """Whether some request is queued, and has not been put off."""
        queues, now = filter(None, self._queues.values()), monotonic()
        return any(request.not_before <= now for queue in queues for request in queue.copy())

    def is_in_use(self) -> bool:
        return self._leader is not None

    def queued_writes(self) -> list[StoreRequest]:
        return list(self._queues["commit"].copy())

    def attempt_all(self) -> None:
        """Try once to do what is queued, on behalf of callers who are not here to see it fail."""
        try:
            if monotonic() >= self.retry_at:
                self._lead_or_follow()
        except BaseException as error:  # Such as a password function that calls `sys.exit`.
            failure = error if isinstance(error, Exception) else self._failure_for(error)
            for queue in self._queues.values():
                for request in queue.copy():
                    request.error = failure

    def _failure_for(self, error: BaseException) -> StorageError:
        return StorageError(f"{self.dialer.name}: connecting raised {type(error).__name__}")

    def _run_for_a_handler(self, request: StoreRequest) -> Any:
        """The connection is in the middle of a call, which goes on only when the handler ends."""
        if request.is_for_a_run or self.is_closing:
            self.refuse_if_interrupted()
        try:
            return self.dialer.call_apart(request)
        except YaabError as error:
            self._handlers_error = error
            raise

    def _lead_or_follow(self, alone: StoreRequest | None = None) -> None:
        """Serve every queue once, or wait until whoever is doing so has finished.

        Queuing for the connection instead would make a caller who has just been served sit out the
        next commit too. `alone` is a request that is in no queue, and is sent instead of them.
        """
        caller = threading.get_ident()
        if self._leader is not None:
            if alone is not None:
                return
            wakeup = threading.Lock()
            wakeup.acquire()
            self._followers.append(wakeup)
            if self._leader is not None:
                wakeup.acquire(timeout=_LONGEST_PAUSE)
            return
        try:
            # Before the lock, or callers would line up for it and each commit alone, for good.
            self._leader = caller
            with self._lock:
                try:
                    self._holder = caller
                    if alone is None or self._under_way is not None:
                        self._serve_queues()
                    else:
                        self._send(alone.operation, [alone])
                finally:
                    self._holder = None
        except BaseException:
            release_if_held(self._lock)
            raise
        finally:
            self._leader = None
            if self._followers:
                followers, self._followers = self._followers, []
                for follower in followers:
                    follower.release()
            if self.closed:
                self.close()

    # These two loops are functions of their own. From Python 3.12 on, Ctrl-C at a loop's jump back
    # can skip the `try` or the `with` that is directly around it.

    def _settle(self, request: StoreRequest, since: float) -> Exception | None:
        asked, deadline = request.asked, since + self.dialer.timeout
        if not self._pause and not any(self._queues.values()):
            request.waiting_since = since
            self._lead_or_follow(request)
        while request.done < asked:
            if (failure := request.failure_by(deadline)) is not None:
                return failure
            self.enqueue(request, since)
            if request.not_before == inf:
                time.sleep(_FIRST_PAUSE)
                continue
            due_at = max(self.retry_at if self._pause else 0.0, request.not_before)
            if (pause := due_at - monotonic()) > 0:
                time.sleep(min(pause, _LONGEST_PAUSE))
            self._lead_or_follow()
        return request.error

    def _serve_queues(self) -> None:
        if self._under_way is not None:
            (request, taken_over), self._under_way = self._under_way, None
            taken_over()
            self._send(request.operation, [request])
        for operation, queue in self._queues.items():
            if queue:
                self._attempt(operation, queue)

    def _attempt(self, operation: str, queue: dict[StoreRequest, None]) -> None:
        now = monotonic()
        taken = [request for request in queue.copy() if request.not_before <= now]
        del taken[_MAX_BATCH if operation in BATCHED else 1 :]
        for batch in _by_operation(taken) if operation == "perform" else (taken,):
            self._send(operation, batch)
        for request in taken:
            # In this order, so that what another thread asks meanwhile is never left unqueued.
            queue.pop(request, None)
            if request.done < request.asked and request.error is None:
                queue[request] = None

    def _send(self, operation: str, requests: list[StoreRequest]) -> None:
        batch, arguments, size = [], [], 0
        for request in requests:
            if request.not_before == inf or request.is_settled(request.asked):
                continue
            if self.is_closing and (self.closed or not request.is_for_a_run):
                request.error = StorageError(f"{self.dialer.name}: it is closed")
                continue
            argument, request.not_before = request.next_argument(), 0.0
            if request.size < _HUGE_BYTES or not self._huge_writes.take(request):
                batch.append(request)
                arguments.append(argument)
                size += request.size
        if not batch:
            return
        try:
            if size >= _HUGE_BYTES and not self.dialer.is_server:
                self._renew_ahead(size // _SLOWEST_BYTES_PER_MS)
            results = call(self._database, operation, arguments)
        except YaabError as error:
            if error is self._handlers_error:
                raise
            self._after_failure(operation, batch, error)
            return
        if self._pause:
            self._pause = 0.0
            log.info("%s answers again", self.dialer.name)
        for request, result in zip(batch, results, strict=True):
            if (result is None or result is POSTPONED) and is_locked(operation, result):
                self.dialer.put_off(request, LOCKED)
            else:
                request.succeed(result)

    def _renew_ahead(self, extra_ms: int) -> None:
        """No lease can be renewed while a store with one writer at a time takes a huge write."""
        buffers = self.runs.copy().values()
        self._database.renew([buffer.lease(extra_ms) for buffer in buffers if buffer.has_lease()])

    def _after_failure(self, operation: str, batch: list[StoreRequest], error: YaabError) -> None:
        if isinstance(error, StorageError) and error.transient:
            self._back_off(error)
        elif len(batch) == 1:
            batch[0].error = self.dialer.named(error)
        else:
            for request in batch:
                self._send(operation, [request])

    def _back_off(self, outage: StorageError) -> None:
        now, dialer = monotonic(), self.dialer
        if not self._pause:
            # Processes that share a SQLite file wait for each other all the time.
            level = logging.INFO if "locked" in str(outage) else logging.WARNING
            log.log(level, "%s: %s; retrying for up to %g s", dialer.name, outage, dialer.timeout)
        self._outage = now, str(outage)
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        self.retry_at = now + self._pause
        for queue in self._queues.values():
            for request in queue.copy():
                if request.not_before != inf:
                    dialer.expire_if_late(request, outage)


def _by_operation(requests: list[StoreRequest]) -> Iterable[list[StoreRequest]]:
    """The operations of all features share one queue."""
    batches: dict[Operation, list[StoreRequest]] = {}
    for request in requests:
        batches.setdefault(request.argument[0], []).append(request)
    return batches.values()

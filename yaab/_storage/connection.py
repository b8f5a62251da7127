"""Lets many callers share one database connection, and with it their commits.

Callers queue requests. Whoever gets the connection next takes the whole queue to the database, so
a lone caller pays for no thread hop, and many pay for one sync of the disk.

Three kinds of caller send requests. A blocking caller sends the queue itself. The writer thread
sends it for event loops and for runs that do not wait. An event loop whose run is alone on the
saver sends its own request (see loop_io), which saves two switches of OS thread for each step.

Locks are taken in this order, and never the other way round:

1. `_fork_lock`, while a connection is registered and across a fork.
2. `SharedConnection._lock`, across each call to the database. Only a fork holds those of several
   connections, so the lease keeper's and the shared one never wait for each other.
3. `WriteBuffer.lock`, while a frame is made and added, or the frames are taken for a write. Nobody
   waits for the database while holding it.
4. `Writer._lifecycle`, to start or end the writer thread. Nothing else is taken under it.

All four are reentrant, because a signal handler or a finalizer may end a run at any point. The
queues need no lock: each change to one is a single operation on a dict.
"""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, RLock, get_ident
from time import monotonic, sleep
from typing import Any
from weakref import WeakSet

from .._locks import release_if_held
from .._stores import Database, Segment, ThreadRow
from ..exceptions import StorageError, YaabError
from .requests import StoreRequest

log = logging.getLogger("yaab.savers")

_BATCHED = ("commit", "read")
_OPERATIONS = ("connect", "renew", *_BATCHED, "threads", "trim", "delete")
_MAX_BATCH = 1000
_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.25


class SharedConnection:
    """A Store on top of a Database. `name` starts its error messages."""

    def __init__(self, database: Database, name: str, timeout: float) -> None:
        self.closed = False
        #: After a failure, when the next attempt is due.
        self.retry_at = 0.0
        self._database = database
        self._name = name
        self._timeout = timeout
        self._pause = 0.0
        self._reset()
        with _fork_lock:
            _connections.add(self)

    def __del__(self) -> None:
        self._database.disconnect()

    def _reset(self) -> None:
        self._lock = RLock()
        self._followers: list[Lock] = []
        #: The OS thread that is using the connection.
        self._leader: int | None = None
        #: What an event loop has left on its way, and how to tell it that another took over.
        self._under_way: tuple[StoreRequest, Callable[[], None]] | None = None
        self._queues: dict[str, dict[StoreRequest, None]] = {name: {} for name in _OPERATIONS}

    def append(self, thread_id: str, frame: bytes, status: str, step: int, /) -> bool:
        write = (thread_id, (frame,), status, step, 0, "", None, False)
        return bool(self.run(StoreRequest("commit", write)))

    def read(self, thread_id: str, last: int | None = None, /) -> Segment | None:
        segment: Segment | None = self.run(StoreRequest("read", (thread_id, last, False)))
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
        self.closed = True
        self.disconnect()

    def disconnect(self) -> None:
        with self._lock:
            self._database.disconnect()

    def enqueue(self, request: StoreRequest, since: float | None = None) -> None:
        queue = self._queues[request.operation]
        if request not in queue:
            request.waiting_since = since or monotonic()
        queue[request] = None

    def withdraw(self, request: StoreRequest) -> None:
        self._queues[request.operation].pop(request, None)

    def run(self, request: StoreRequest) -> Any:
        """Block until what has been asked of `request` so far is done."""
        try:
            self._settle(request)
        except BaseException:
            self.withdraw(request)
            raise
        if request.error is not None:
            raise request.error
        return request.result

    def try_without_waiting(
        self, request: StoreRequest, taken_over: Callable[[], None]
    ) -> int | None:
        """Do as much of `request` as takes no waiting, if nobody else needs the connection.

        Returns a socket for the caller to close, and to call again once it can be read. It is a
        duplicate, as the connection may be closed meanwhile and its number be used again.
        """
        if self._leader is not None or self._pause or self.closed or self.has_work():
            return None
        try:
            if not self._lock.acquire(blocking=False):
                return None
            return self._try_without_waiting(request, taken_over)
        finally:
            # In this form, wherever Ctrl-C lands, the lock is released if it was taken.
            try:  # noqa: SIM105
                self._lock.release()
            except RuntimeError:
                pass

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
        if outcome is not None:
            request.succeed(outcome[0])
        return None

    def has_work(self) -> bool:
        return any(self._queues.values())

    def is_in_use(self) -> bool:
        return self._leader is not None

    def queued_writes(self) -> list[StoreRequest]:
        return list(self._queues["commit"].copy())

    def attempt_all(self) -> None:
        """Try once to do what is queued, on behalf of callers who are not here to see it fail."""
        try:
            if self.has_work() and monotonic() >= self.retry_at:
                self._lead_or_follow()
        except BaseException as error:  # Such as a password function that calls `sys.exit`.
            failure = error if isinstance(error, Exception) else self._failure_for(error)
            for queue in self._queues.values():
                for request in queue.copy():
                    request.error = failure

    def _failure_for(self, error: BaseException) -> StorageError:
        return StorageError(f"{self._name}: connecting raised {type(error).__name__}")

    def _lead_or_follow(self, alone: StoreRequest | None = None) -> None:
        """Serve every queue once, or wait until whoever is doing so has finished.

        Queuing for the connection instead would make a caller who has just been served sit out the
        next commit too. `alone` is a request that is in no queue, and is sent instead of them.
        """
        caller, leader = get_ident(), self._leader
        if leader not in (None, caller):
            if alone is not None:
                return
            wakeup = Lock()
            wakeup.acquire()
            self._followers.append(wakeup)
            if self._leader is not None:
                wakeup.acquire(timeout=_LONGEST_PAUSE)
            return
        try:
            # Before the lock, or callers would line up for it and each commit alone, for good.
            self._leader = caller
            with self._lock:
                if alone is None or self._under_way is not None:
                    self._serve_queues()
                else:
                    self._send(alone.operation, [alone])
        except BaseException:
            if leader is None:
                release_if_held(self._lock)
            raise
        finally:
            self._leader = None
            if self._followers:
                followers, self._followers = self._followers, []
                for follower in followers:
                    follower.release()
            if self.closed:
                self.disconnect()

    # These two loops are functions of their own. From Python 3.12 on, Ctrl-C at a loop's jump back
    # can skip the `try` or the `with` that is directly around it.

    def _settle(self, request: StoreRequest) -> None:
        asked, since = request.asked, monotonic()
        if not self._pause and not any(self._queues.values()):
            self._lead_or_follow(request)
        while request.done < asked and request.error is None:
            self.enqueue(request, since)
            if self._pause:
                sleep(max(0.0, self.retry_at - monotonic()))
            self._lead_or_follow()

    def _serve_queues(self) -> None:
        if self._under_way is not None:
            (request, taken_over), self._under_way = self._under_way, None
            taken_over()
            self._send(request.operation, [request])
        for operation, queue in self._queues.items():
            if queue:
                self._attempt(operation, queue)

    def _attempt(self, operation: str, queue: dict[StoreRequest, None]) -> None:
        taken = list(queue.copy())
        if len(taken) > 1:
            del taken[_MAX_BATCH if operation in _BATCHED else 1 :]
        self._send(operation, taken)
        for request in taken:
            # In this order, so that what another thread asks meanwhile is never left unqueued.
            queue.pop(request, None)
            if request.done < request.asked and request.error is None:
                queue[request] = None

    def _send(self, operation: str, requests: list[StoreRequest]) -> None:
        batch, arguments = [], []
        for request in requests:
            if request.done < request.asked and request.error is None:
                batch.append(request)
                arguments.append(request.next_argument())
        if not batch:
            return
        method = getattr(self._database, operation)
        try:
            if self.closed:
                raise StorageError("it is closed")
            results = method(arguments) if operation in _BATCHED else [method(*arguments[0])]
        except YaabError as error:
            if isinstance(error, StorageError) and error.transient:
                self._back_off(error)
            elif len(batch) == 1:
                batch[0].error = type(error)(f"{self._name}: {error}")
                batch[0].error.__cause__ = error.__cause__
            else:
                for request in batch:
                    self._send(operation, [request])
            return
        if self._pause:
            self._pause = 0.0
            log.info("%s answers again", self._name)
        for index, request in enumerate(batch):
            request.succeed(results[index])

    def _back_off(self, outage: StorageError) -> None:
        now = monotonic()
        if not self._pause:
            # Processes that share a SQLite file wait for each other all the time.
            level = logging.INFO if "locked" in str(outage) else logging.WARNING
            log.log(level, "%s: %s; retrying for up to %g s", self._name, outage, self._timeout)
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        self.retry_at = now + self._pause
        for queue in self._queues.values():
            for request in queue.copy():
                if now - request.waiting_since >= self._timeout:
                    request.error = StorageError(
                        f"{self._name}: {outage} (gave up after {self._timeout:g} s)"
                    )


def disconnect_all(patience: float) -> None:
    """Leaves alone the connections that are still in use after `patience` seconds."""
    deadline = monotonic() + patience
    for connection in list(_connections):
        if connection._lock.acquire(timeout=max(0.0, deadline - monotonic())):
            connection.disconnect()
            connection._lock.release()


# No connection may cross a fork: a child would share a socket with its parent, or believe that it
# holds its parent's file locks. Both sides connect again when they next need to.

_connections: WeakSet[SharedConnection] = WeakSet()
_held_for_fork: list[SharedConnection] = []
_fork_lock = RLock()


def _before_fork() -> None:
    _fork_lock.acquire()
    for connection in list(_connections):
        connection._lock.acquire()
        _held_for_fork.append(connection)
        connection.disconnect()


def _after_fork_in_parent() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._lock.release()
    _fork_lock.release()


def _after_fork_in_child() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._reset()
    _fork_lock.release()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)

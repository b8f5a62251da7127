"""What the savers that use a database have in common."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any

from .._needs import Need, require_asyncio
from .._stores import Database, Operation, Segment, ThreadRow, Write
from ..exceptions import CorruptCheckpointError, InvalidArgumentError
from . import exiting  # noqa: F401  # It registers itself.
from .alerts import Lookout
from .cache import DEFAULT_BYTES, ThreadCache, forget_everywhere
from .connection import SharedConnection
from .dialing import Dialer
from .durable_journal import DurableJournal
from .journal import Durability, Journal
from .listing import name_for_row
from .loading import Checkpoint, check_count, is_lapsed
from .operations import OperationRequest, Performing
from .owner import identify
from .pool import Pool
from .requests import StoreRequest
from .saver import Saver
from .storage import Storage, T
from .writer import Writer

if TYPE_CHECKING:
    from .cells import Cells
    from .clock import Clock
    from .encryption.keys import Keys
    from .event_store import EventStore
    from .mailbox import Mailbox
    from .signals import Signals
    from .tenants.index import LabelIndex

_LONGEST_LEASE_SECONDS = 10**9
#: Async calls beyond these wait for their turn. Their reads share trips to the database.
_MAX_ASYNC_CALLS = 16


class DurableStorage(Storage):
    """Keeps threads in a database, over one connection that all its callers share."""

    def __init__(
        self,
        database: Database,
        dialer: Dialer,
        lease_seconds: float,
        keys: "Keys | None" = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        self.keys = keys
        self.cache = ThreadCache(cache_bytes)
        if keys is not None:
            from .encryption.database import encrypting

            database, dialer = encrypting(database, dialer, keys)
        self.connection = SharedConnection(database, dialer)
        self.lease_seconds = lease_seconds
        self._writer = Writer(self.connection, lease_seconds, Lookout(self))
        self._pool = Pool("yaab-calls", _MAX_ASYNC_CALLS)
        super().__init__(self.connection)

    def connect(self) -> None:
        """Connect now instead of at the first call, so that a bad address shows at once."""
        self.connection.run(StoreRequest("connect", ()))

    def thread_id_for(self, digest: bytes) -> Need | None:
        if self.keys is None:
            return None
        from .encryption.database import EXCLUSIVELY

        return self.request(EXCLUSIVELY, lambda database: database.thread_id_for(digest))

    def journal(self, thread_id: str, durability: Durability) -> Journal:
        return DurableJournal(self._own_writer(), self.cache, thread_id, durability)

    def open_signals(self) -> "Signals":
        if self.keys is not None:
            from .encryption.signals import KeyedSignals

            return KeyedSignals(self.connection, self.keys)
        from .broadcast.signals import BroadcastSignals

        return BroadcastSignals(self.connection)

    def open_clock(self) -> "Clock":
        from .clock import ServerClock

        if self.connection.dialer.is_server:
            return ServerClock(self.signals, self.request)
        return super().open_clock()

    def open_mailbox(self) -> "Mailbox":
        from .durable_mailbox import DurableMailbox

        return DurableMailbox(self.request, self.perform)

    def open_cells(self) -> "Cells":
        from .cells import Cells

        return Cells(self.perform)

    def open_labels(self) -> "LabelIndex":
        from .tenants.index import LabelIndex

        return LabelIndex(self.perform)

    def open_events(self) -> "EventStore":
        from .durable_event_store import DurableEventStore

        return DurableEventStore(self.connection, self.request)

    def request(self, operation: Operation, item: Any) -> Need:
        """Its outcome is the item's result. Items from many callers share a trip."""
        return Performing(self._own_writer(), operation, item)

    def perform(self, operation: Operation, items: Sequence[Any]) -> list[Any]:
        """Blocks for many items at once."""
        requests = [OperationRequest(operation, item) for item in items]
        try:
            for request in requests:
                self.connection.enqueue(request)
            return [self.connection.run(request) for request in requests]
        finally:
            for request in requests:
                self.connection.withdraw(request)

    def append(
        self,
        thread_id: str,
        after: Checkpoint | None,
        frame: bytes,
        status: str,
        step: int,
        graph: str | None = None,
        note: bytes = b"",
        labels: str | None = None,
    ) -> bool:
        # The fence alone would let a first record hide a thread of upstream's.
        if after is None and self.store.read(thread_id) is not None:
            return False
        self.cache.doubt(thread_id)
        if_lapsed = after is not None and is_lapsed(after.lease_left_ms)
        name = None if graph is None else name_for_row(graph)
        write = (
            thread_id,
            (frame, note) if note else (frame,),
            status,
            step,
            0,
            "",
            name,
            if_lapsed,
            labels,
        )
        return bool(self.connection.run(StoreRequest("commit", write)))

    def append_all(
        self,
        thread_id: str,
        frames: Sequence[bytes],
        status: str,
        step: int,
        graph: str,
        labels: str | None,
    ) -> bool:
        write = (thread_id, tuple(frames), status, step, 0, "", graph, False, labels)
        return bool(self.connection.run(StoreRequest("commit", write)))

    def delete(self, thread_id: str, head: int = 0) -> bool:
        try:
            return super().delete(thread_id, head)
        finally:
            forget_everywhere(thread_id)

    def rows(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        return self.connection.threads(status, after, limit)

    def read_many(self, ids: Sequence[str]) -> list[Segment | CorruptCheckpointError | None]:
        return self._in_one_batch("read", [(thread_id, None, False) for thread_id in ids])

    def commit_many(self, writes: Sequence[Write]) -> list[bool]:
        """Append runs of records as they are, in one commit. Says which passed the fence."""
        return [result is True for result in self._in_one_batch("commit", writes)]

    async def off_loop(self, call: Callable[..., T], *arguments: Any) -> T:
        require_asyncio()
        self.connection.refuse_if_interrupted()
        outcome: Future[T] = Future()
        since, context = monotonic(), copy_context()

        def job() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    self.connection.sit_out_outage(since)
                    outcome.set_result(context.run(call, *arguments))
                except BaseException as error:
                    outcome.set_exception(error)

        self._pool.submit(job)
        return await asyncio.wrap_future(outcome)

    def is_closed(self) -> bool:
        return self.connection.is_closing

    def begin_closing(self) -> None:
        self.connection.is_closing = True

    def close(self) -> None:
        if "shares" in vars(self):
            self.shares.flush()
        if "signals" in vars(self):
            self.signals.close()
        self.cache.close()
        self._writer.close()

    def _own_writer(self) -> Writer:
        if self._writer.was_forked():
            identify()
            self._writer = Writer(self.connection, self.lease_seconds, Lookout(self))
        return self._writer

    def _in_one_batch(self, operation: str, arguments: Sequence[Any]) -> list[Any]:
        requests = [StoreRequest(operation, argument) for argument in arguments]
        for request in requests:
            self.connection.enqueue(request)
        results = []
        for request in requests:
            try:
                results.append(self.connection.run(request))
            except CorruptCheckpointError as error:
                results.append(error)
        return results


class DurableSaver(Saver):
    """A saver on a database. `name` stands for it in messages, so it must hold no password.

    `open_another` and `is_server` are for its `Dialer`. Only a saver that just reads may lack the
    first.
    """

    storage: DurableStorage

    def __init__(
        self,
        database: Database,
        name: str,
        lease_seconds: float,
        timeout: float,
        open_another: Callable[[float], Database] | None = None,
        *,
        is_server: bool = True,
        registered_only: bool = False,
        keys: Sequence[bytes] | None = None,
        cache_bytes: int = DEFAULT_BYTES,
    ) -> None:
        check_count("cache_bytes", cache_bytes, least=0)
        check_seconds("lease_seconds", lease_seconds, _LONGEST_LEASE_SECONDS)
        check_seconds("timeout", timeout)
        self._name = name
        dialer = Dialer(name, timeout, open_another or (lambda _: database), is_server)
        storage = DurableStorage(database, dialer, lease_seconds, check_keys(keys), cache_bytes)
        super().__init__(storage, registered_only=registered_only)

    def __repr__(self) -> str:
        return self._name


def check_keys(keys: Sequence[bytes] | None) -> "Keys | None":
    if keys is None:
        return None
    from .encryption.keys import Keys

    return Keys(keys)


def check_seconds(name: str, seconds: float, most: float = inf) -> None:
    if not isinstance(seconds, int | float) or not 0 < seconds <= most:
        limit = "" if most == inf else f", up to {most:g}"
        raise InvalidArgumentError(
            f"{name} is a positive number of seconds{limit}, not {seconds!r}"
        )

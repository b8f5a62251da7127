"""How a saver reaches its database, and the calls that cannot go over its shared connection."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any, Final

from .._stores import POSTPONED, Database
from ..exceptions import StorageError, YaabError
from .pool import Pool
from .requests import StoreRequest

#: The operations that take many requests in one call.
BATCHED: Final = ("commit", "read", "perform")
LOCKED: Final = "the thread is locked by another transaction, or is moving between servers"


@dataclass(frozen=True, slots=True)
class Dialer:
    #: It starts error messages, so it must hold no password.
    name: str
    timeout: float
    #: Makes another Database for the same store, with a given timeout.
    open: Callable[[float], Database]
    #: Whether the store takes writers side by side, as SQLite does not.
    is_server: bool

    @contextmanager
    def connected(self, timeout: float) -> Iterator[Database]:
        database = self.open(timeout)
        try:
            yield database
        finally:
            database.disconnect()

    def named(self, error: YaabError) -> YaabError:
        named = type(error)(f"{self.name}: {error}")
        named.__cause__ = error.__cause__
        return named

    def expire_if_late(self, request: StoreRequest, problem: object) -> None:
        """`problem` has just kept it from being served, and may pass."""
        if monotonic() - request.waiting_since >= self.timeout:
            request.expire(self.giving_up(problem))

    def giving_up(self, problem: object) -> StorageError:
        return StorageError(f"{self.name}: {problem} (gave up after {self.timeout:g} s)")

    def put_off(self, request: StoreRequest, problem: object) -> None:
        """For a problem of this request alone."""
        self.expire_if_late(request, problem)
        request.put_off()

    def call_apart(self, request: StoreRequest) -> Any:
        """One attempt, on a connection that is made for it."""
        try:
            with self.connected(self.timeout) as database:
                [result] = call(database, request.operation, [request.next_argument()])
            if is_locked(request.operation, result):
                raise StorageError(LOCKED)
        except YaabError as error:
            raise self.named(error) from error.__cause__
        return result


def call(database: Database, operation: str, arguments: list[Any]) -> list[Any]:
    method = getattr(database, operation)
    return method(arguments) if operation in BATCHED else [method(*arguments[0])]


def is_locked(operation: str, result: Any) -> bool:
    return result is POSTPONED or (result is None and operation in ("commit", "trim", "delete"))


class HugeWrites:
    """Sends them one by one, each on a connection of its own, so that no other run waits."""

    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._pool = Pool("yaab-huge-writes", 1)
        #: The request that found no connection or OS thread to spare.
        self._turned_away: StoreRequest | None = None

    def take(self, request: StoreRequest) -> bool:
        """False if it has to go over the shared connection after all."""
        if not self._dialer.is_server or request is self._turned_away:
            self._turned_away = None
            return False
        argument = request.argument
        try:
            request.not_before = inf
            self._pool.submit(lambda: self._send(request, argument))
        except BaseException as error:
            request.not_before = 0.0
            if not isinstance(error, RuntimeError):
                raise
            return False
        return True

    def _send(self, request: StoreRequest, argument: Any) -> None:
        dialer, is_connected = self._dialer, False
        try:
            # The server is silent while socket buffers drain, and while it stores so much.
            with dialer.connected(2.5 * dialer.timeout) as database:
                database.connect()
                is_connected = True
                [accepted] = database.commit([argument])
            if accepted is None:
                dialer.put_off(request, LOCKED)
                return
            if request.argument is argument:  # After Ctrl-C in `take` it may be sent twice.
                request.succeed(accepted)
        except BaseException as error:
            if not is_connected:
                self._turned_away = request
            elif isinstance(error, StorageError) and error.transient:
                dialer.put_off(request, error)
                return
            elif isinstance(error, YaabError):
                request.error = dialer.named(error)
            else:
                request.error = StorageError(f"{dialer.name}: writing raised {error!r}")
        request.not_before = 0.0

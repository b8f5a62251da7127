"""What the three kinds of Database share: no call reaches a store whose schema is not ours."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from ..._stores import Channel, Connector, Lease, Operation, Read, Segment, ThreadRow, Write
from ...exceptions import StorageError
from ..loading import lacking_keys
from ..migrations import Migration, migrate

T = TypeVar("T")

#: The features whose data a saver without keys cannot make sense of in an encrypted store.
_ENCRYPTED_FEATURES = ("mailbox", "events", "cells")


class VersionedDatabase(ABC):
    """A Database, and a Schema for its own migrations.

    It checks the store's version before the first call, and again after a disconnect or a lasting
    error. In between, the store itself refuses our writes once a newer yaab has migrated it.
    """

    #: The backend's package, which has a module for each feature's operations.
    package: str
    #: Whether connecting or reading makes the store if there is none. A write always does.
    reading_creates = True
    #: Whether what it is given is encrypted. If not, it writes nothing to an encrypted store.
    has_keys = False

    def __init__(self, connector: Connector, migrations: Sequence[Migration]) -> None:
        self.connector = connector
        self.migrations = migrations
        self._may_read = self._may_write = self._lacks_keys = False

    def migrate(self) -> None:
        """Make the store or bring it up to date."""
        migrate(self, self.migrations, self.version())
        self._may_read = True
        self._look_for_keyring()

    def connect(self) -> None:
        version = self.version()
        if version or self.reading_creates:
            migrate(self, self.migrations, version)
            # A reader may lack the right to look. A write then looks again.
            with suppress(StorageError):
                self._look_for_keyring()
        self._may_read = True

    def commit(self, writes: Sequence[Write], /) -> Sequence[bool | None]:
        return self._writing(self.connector.commit, writes)

    def read(self, reads: Sequence[Read], /) -> list[Segment | None]:
        return self._reading(self.connector.read, reads)

    def try_nonblocking(self, operation: str, item: Write | Read, /) -> list[Any] | int | None:
        is_ready = self._may_write or (self._may_read and operation == "read")
        return self.connector.try_nonblocking(operation, item) if is_ready else None

    def perform(self, requests: Sequence[tuple[Operation, Any]], /) -> list[Any]:
        operation = requests[0][0]
        guarded = self._writing if operation.writes else self._reading
        return guarded(self._perform, operation, [item for _, item in requests])

    def renew(self, leases: Sequence[Lease], /) -> list[bool]:
        return self._writing(self._renew, leases) if leases else []

    def threads(self, status: str | None, after: str | None, limit: int, /) -> list[ThreadRow]:
        return self._reading(self._threads, status, after, limit)

    def trim(self, thread_id: str, number: int, checksum: int, base: bytes, /) -> bool | None:
        return self._writing(self._trim, thread_id, number, checksum.to_bytes(8), base)

    def delete(self, thread_id: str, head: int, /) -> bool | None:
        return self._writing(self._delete, thread_id, head.to_bytes(8))

    def open_channel(self, perform: Callable[[Operation, Any], Any], /) -> Channel:
        channel: Channel = import_module(f"{self.package}.signals").open_channel(self, perform)
        return channel

    def disconnect(self) -> None:
        self._may_read = self._may_write = False
        self.connector.disconnect()

    def risks(self) -> list[str] | None:
        """Each setting under which the server can lose an acknowledged write, with its remedy.

        None if the user may not see the settings.
        """
        return []

    @abstractmethod
    def version(self) -> int:
        """As a Schema's. It needs no rights but to read, and creates nothing."""

    @abstractmethod
    def apply(self, migration: Migration) -> None:
        """As a Schema's."""

    @abstractmethod
    def upstream_ids(self) -> list[str]:
        """The threads that upstream stored here, in order. It works at any version."""

    @abstractmethod
    def _has_keyring(self) -> bool: ...

    @abstractmethod
    def _renew(self, leases: Sequence[Lease]) -> list[bool]: ...

    @abstractmethod
    def _threads(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]: ...

    @abstractmethod
    def _trim(self, thread_id: str, number: int, checksum: bytes, base: bytes) -> bool | None: ...

    @abstractmethod
    def _delete(self, thread_id: str, head: bytes) -> bool | None: ...

    def _look_for_keyring(self) -> None:
        self._lacks_keys = not self.has_keys and self._has_keyring()
        self._may_write = not self._lacks_keys

    def _perform(self, operation: Operation, items: list[Any]) -> list[Any]:
        if self._lacks_keys and operation.feature in _ENCRYPTED_FEATURES:
            raise lacking_keys("this store")
        return _function(self.package, operation)(self, items)

    def _reading(self, call: Callable[..., T], *arguments: Any) -> T:
        if not self._may_read:
            self.connect()
        try:
            return call(*arguments)
        except StorageError as error:
            self._after_failure(error)
            raise

    def _writing(self, call: Callable[..., T], *arguments: Any) -> T:
        if not self._may_write:
            self.migrate()
            if self._lacks_keys:
                raise lacking_keys("this store")
        try:
            return call(*arguments)
        except StorageError as error:
            self._after_failure(error)
            raise

    def _after_failure(self, error: StorageError) -> None:
        # The store may have been migrated, dropped or restored from an older copy.
        if not error.transient:
            self._may_read = self._may_write = False


class SqlDatabase(VersionedDatabase):
    """Upstream's threads are in a table here, which can be read without making ours."""

    @abstractmethod
    def has_upstream(self) -> bool:
        """Other libraries have a table of that name too, with other columns."""

    @abstractmethod
    def read_upstream(self, thread_id: str, last: int) -> Segment | None:
        """The blob with the highest step up to `last`. The table must exist."""


@cache
def _function(package: str, operation: Operation) -> Callable[..., list[Any]]:
    module = import_module(f"{package}.{operation.feature}")
    function: Callable[..., list[Any]] = getattr(module, operation.name)
    return function

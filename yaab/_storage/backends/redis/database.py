"""The operations on a Redis store. Their Lua is in the folder `scripts`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from math import ceil

from ...._native_redis import open_connector
from ...._stores import KEYRING, Lease, ThreadRow
from ....exceptions import StorageError
from ...migrations import Migration, migrations_in
from ..database import VersionedDatabase
from .keys import Keys
from .listing import list_threads
from .requests import (
    COMMAND,
    MAY_BE_DAMAGED,
    SECOND_KEY_OPTIONAL,
    Script,
    code_in,
    how,
    migration_entry,
    script,
)
from .risks import report_once, risks_in, settings_at
from .settings import Settings

_MIGRATIONS = f"{os.path.dirname(__file__)}/migrations"
#: In the order of ScriptName in csrc/redis/redis.h.
_CONNECTOR_SCRIPTS = ("append", "unlist", "read", "read_upstream")
_ANY_HEAD = bytes(8)


class RedisDatabase(VersionedDatabase):
    package = str(__package__)
    # Redis cannot tell a mistyped prefix from a new one, so only a write makes a store.
    reading_creates = False

    def __init__(
        self, settings: Settings, prefix: str, ttl_seconds: float, patience_ms: int
    ) -> None:
        migrations = migrations_in(_MIGRATIONS)
        self._latest = len(migrations)
        self.keys = Keys(prefix)
        self.number = settings.database
        self._name = settings.name_for(prefix)
        self._knows_risks = False
        #: 1 or 0, as `version` last found.
        self._keyrings = 0
        self.ttl_ms = ceil(ttl_seconds * 1000)
        self._how_to_delete = how(self.script("delete"), 2, SECOND_KEY_OPTIONAL)
        connector = open_connector(
            settings.seeds,
            settings.database,
            settings.client_name,
            settings.tls,
            settings.login,
            tuple(map(self.script, _CONNECTOR_SCRIPTS)),
            self.keys.prefix.encode(),
            self.keys.upstream_prefix.encode(),
            self.ttl_ms,
            patience_ms,
        )
        super().__init__(connector, migrations)

    def connect(self) -> None:
        super().connect()
        # Risks concern only those who write, so the first write comes by way of `migrate`.
        self._may_write &= self._knows_risks

    def migrate(self) -> None:
        super().migrate()
        if not self._knows_risks:
            with suppress(StorageError):  # The write may not need the node that is down.
                report_once(self._name, self.risks() or [])
                self._knows_risks = True

    def risks(self) -> list[str] | None:
        nodes = [settings_at(self.connector, 0)]
        if nodes[0] is not None and nodes[0].get("cluster_enabled") == "1":
            nodes = [settings_at(self.connector, slot) for slot in self._slot_of_each_node()]
        if None in nodes:
            return None
        return list(dict.fromkeys(risk for node in nodes for risk in risks_in(node or {})))

    def version(self) -> int:
        # Every commit and read needs the clock, and here it costs no round trip of its own.
        # Nor does the look for a keyring.
        version = COMMAND, "HGET", self.keys.schema, "version"
        keyring = COMMAND, "EXISTS", self.keys.of_family(KEYRING)[0]
        _, mark, self._keyrings = self.connector.run(["clock", version, keyring], True)
        if mark is None:
            return int(any(self._find_indexes()))
        if not mark.isdecimal():
            raise StorageError(f"the store's schema version is damaged: {mark!r:.40}")
        return int(mark)

    def apply(self, migration: Migration) -> None:
        if code := code_in(migration.path):
            each = how(script("migrate_bucket", self._latest, code), 1)
            entry = migration_entry(migration.number)
            self.connector.run([(each, index, entry) for index in self.keys.indexes])
        mark = (how(self.script("mark"), 1), self.keys.schema, migration.number)
        if self.connector.run([mark]) == [0]:
            raise StorageError("another process has applied this migration")

    def upstream_ids(self) -> list[str]:
        """They are in no index, so it scans every node, and finds any key with their prefix."""
        return sorted(
            {id_.decode(errors="replace") for id_ in self.scan(self.keys.upstream_prefix)}
        )

    def scan(self, prefix: str, rest: str = "*") -> set[bytes]:
        """What follows `prefix` in the keys of every node, where that matches the glob `rest`."""
        start, keys = prefix.encode(), set()
        pattern = b"".join(b"\\%c" % byte for byte in start) + rest.encode()
        for slot in self._slot_of_each_node():
            cursor = None
            while cursor != b"0":
                scan = (how(slot=slot), "SCAN", cursor or b"0", "COUNT", 1000, "MATCH", pattern)
                [(cursor, found)] = self.connector.run([scan])
                keys.update(found)
        return {key[len(start) :] for key in keys}

    def _has_keyring(self) -> bool:
        return self._keyrings > 0

    def _renew(self, leases: Sequence[Lease]) -> list[bool]:
        [now] = self.connector.run(["clock"])
        renew = how(self.script("renew"), 2, SECOND_KEY_OPTIONAL | MAY_BE_DAMAGED)
        requests = [
            (renew, *self.keys.of_thread(thread_id), owner, now, lease_ms, self.ttl_ms)
            for thread_id, owner, lease_ms in leases
        ]
        return [verdict == 1 for verdict in self.connector.run(requests)]

    def _threads(self, status: str | None, after: str | None, limit: int) -> list[ThreadRow]:
        return list_threads(self.connector, self.keys, self.script("unlist"), status, after, limit)

    def _trim(self, thread_id: str, number: int, checksum: bytes, base: bytes) -> bool:
        trim = how(self.script("trim"), 2, SECOND_KEY_OPTIONAL)
        keys = self.keys.of_thread(thread_id)
        return self.connector.run([(trim, *keys, number, checksum, base)]) == [1]

    def _delete(self, thread_id: str, head: bytes) -> bool:
        # Upstream's key is in another slot, so it takes a request of its own. It goes first where
        # no fence can object: left by a crash, it would bring the thread back at an old step.
        if head == _ANY_HEAD:
            self.delete_upstream([thread_id])
        request = (self._how_to_delete, *self.keys.of_thread(thread_id), head)
        is_gone = self.connector.run((request,)) == [1]
        if is_gone and head != _ANY_HEAD:
            self.delete_upstream([thread_id])
        return is_gone

    def delete_upstream(self, ids: Sequence[str]) -> None:
        keys = [self.keys.upstream_prefix + thread_id for thread_id in ids]
        # There seldom is one, and a plain command is quicker than a script.
        counts = self.connector.run([(COMMAND, "EXISTS", key) for key in keys])
        for key in compress(keys, counts):
            self.connector.run([(how(self.script("delete_upstream"), 1), key)])

    def _slot_of_each_node(self) -> list[int]:
        """For commands that are never redirected. Asking for every bucket brings the map."""
        self._find_indexes()
        return [slot for slot in self.connector.run(["nodes"])[0] if slot is not None]

    def _find_indexes(self) -> list[int]:
        return self.connector.run([(COMMAND, "EXISTS", index) for index in self.keys.indexes])

    def script(self, name: str) -> Script:
        """A file of the folder `scripts`, such as "trim" or "feature/name"."""
        return script(name, self._latest)

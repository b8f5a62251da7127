"""Brings a store's schema up to date, one numbered migration at a time.

A backend keeps its migrations in files named `<number>_<name>.<sql or lua>`, numbered from 1. A
released file never changes: a change to a table or to a function is a new file.

The runner takes no lock of its own. A backend applies a migration and its mark atomically, or so
that repeating it is harmless, and fails if the store is no longer at the version before. So of many
processes one applies each migration, and one that is killed leaves a version to go on from.
"""

import os
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Protocol

from .._distribution import COMMAND
from ..exceptions import CorruptCheckpointError, StorageError


class Migration(NamedTuple):
    number: int
    name: str
    path: str


class Schema(Protocol):
    def version(self) -> int:
        """The number of the last migration that the store has had. 0 if there is no store."""

    def apply(self, migration: Migration) -> None:
        """Take the store from the version before to this one, or raise StorageError."""


@cache
def migrations_in(folder: str) -> tuple[Migration, ...]:
    found = []
    for file in os.listdir(folder):
        number, _, name = os.path.splitext(file)[0].partition("_")
        if number.isdecimal():
            found.append(Migration(int(number), name.replace("_", " "), f"{folder}/{file}"))
    return tuple(sorted(found))


def migrate(schema: Schema, migrations: Sequence[Migration], version: int) -> None:
    """Go on from `version`, which was just read."""
    latest = len(migrations)
    while version < latest:
        migration = migrations[version]
        try:
            schema.apply(migration)
        except StorageError as error:
            # If the version has moved, another process was first.
            if error.transient or (version := schema.version()) == migration.number - 1:
                raise _explained(error, migration) from error.__cause__
        except CorruptCheckpointError as error:
            error.add_note(f"in schema migration {migration.number} ({migration.name})")
            raise
        else:
            version = migration.number
    if version > latest:
        raise StorageError(
            f"a newer yaab has migrated this store to schema version {version}, and this one knows"
            f" versions up to {latest}; upgrade yaab"
        )


def _explained(error: StorageError, migration: Migration) -> StorageError:
    advice = "with a longer --timeout" if error.transient else "with the rights to change the store"
    explained = StorageError(
        f"cannot apply schema migration {migration.number} ({migration.name}): {error}."
        f" `{COMMAND} migrate STORE` applies it; run that {advice}"
    )
    explained.transient = error.transient
    return explained

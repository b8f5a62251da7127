"""Wake-ups between processes, by lines that are added to a file beside the database.

The first listener makes the file. It is never synced or locked, and may be deleted at any time.
"""

import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

from ...._stores import Channel, Operation
from .database import SqliteDatabase

#: A file that has grown this long is emptied.
MAX_BYTES = 1 << 20
#: How often a listener looks at the file: when idle, and for a while after it has grown.
_IDLE_SECONDS, _BUSY_SECONDS = 0.012, 0.002
_STAYS_BUSY_SECONDS = 0.5


class _FileChannel:
    def __init__(self, database_path: str) -> None:
        self._database_path = database_path
        self._path = f"{database_path}-signals"
        #: The file's size at the last look, and the start of a line that was not complete by then.
        self._size, self._rest = 0, b""
        self._busy_until = 0.0

    def send(self, messages: Sequence[str]) -> None:
        # Without a file, nobody listens.
        with suppress(FileNotFoundError), open(self._path, "ab", 0, opener=_existing) as file:
            if file.tell() > MAX_BYTES:
                file.truncate(0)
            file.write("".join(f"{message}\n" for message in messages).encode())

    def listen(self) -> None:
        with suppress(FileExistsError), open(self._path, "xb", 0) as file:
            # Whoever may write the database may announce.
            database = os.stat(self._database_path)
            os.fchmod(file.fileno(), stat.S_IMODE(database.st_mode))
            with suppress(PermissionError):
                os.fchown(file.fileno(), database.st_uid, database.st_gid)
        self._size, self._rest = os.stat(self._path).st_size, b""

    def receive(self) -> list[str] | None:
        if (size := os.stat(self._path).st_size) == self._size:
            return []
        start, self._size = self._size, size
        self._busy_until = monotonic() + _STAYS_BUSY_SECONDS
        if size < start:
            self._rest = b""
            return None
        with open(self._path, "rb", 0, opener=_existing) as file:
            added = os.pread(file.fileno(), size - start, start)
        lines, _, self._rest = (self._rest + added).rpartition(b"\n")
        return lines.decode(errors="replace").splitlines()

    def wait(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        while os.stat(self._path).st_size == self._size and (now := monotonic()) < deadline:
            time.sleep(_BUSY_SECONDS if now < self._busy_until else _IDLE_SECONDS)

    def trial(self) -> None:
        return None

    def disconnect(self) -> None:
        """It keeps nothing open."""


def open_channel(database: SqliteDatabase, perform: Callable[[Operation, Any], Any]) -> Channel:
    return _FileChannel(database.path)


def _existing(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT | os.O_NOFOLLOW)

"""The price of one write to each store, with no graph library and as little Python as possible."""

import ctypes
import ctypes.util
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import payloads
from benchmarks.libraries import FULL_SYNC
from benchmarks.meter import Meter, Metric
from benchmarks.stores import StoreKind
from benchmarks.trial import expect, new_threads

_PGRES_COMMAND_OK = 1


def measure_floor(store: StoreKind, address: str, meter: Meter, writes: int, messages: int) -> None:
    """A row has the size of that many messages. For SQLite, `address` is a new file."""
    floors = {StoreKind.SQLITE: _sqlite, StoreKind.POSTGRES: _postgres, StoreKind.REDIS: _redis}
    floors[store](
        address, meter, writes, payloads.text(0, payloads.MESSAGE_BYTES).encode() * messages
    )


def _sqlite(path: str, meter: Meter, writes: int, row: bytes) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute(FULL_SYNC)
        connection.execute("PRAGMA wal_autocheckpoint=128")  # As SQLiteSaver does; it is faster.
        connection.execute("CREATE TABLE floor (step INTEGER PRIMARY KEY, body BLOB)")
        with meter.timing(writes, Metric.TIME.floor):
            for step in range(writes):
                connection.execute("INSERT INTO floor VALUES (?, ?)", (step, row))
        [[count]] = connection.execute("SELECT count(*) FROM floor")
    expect("the number of rows", count, writes)


def _postgres(dsn: str, meter: Meter, writes: int, row: bytes) -> None:
    """A prepared statement with binary parameters, which is the least that libpq can send."""
    libpq = _load_libpq()
    connection = ctypes.c_void_p(libpq.PQconnectdb(dsn.encode()))

    def check(result: int) -> None:
        status = libpq.PQresultStatus(result)
        libpq.PQclear(result)
        if status != _PGRES_COMMAND_OK:
            raise OSError(libpq.PQerrorMessage(connection).decode())

    lengths = (ctypes.c_int * 2)(8, len(row))
    binary = (ctypes.c_int * 2)(1, 1)
    rows = [(ctypes.c_char_p * 2)(step.to_bytes(8), row) for step in range(writes)]
    try:
        check(libpq.PQexec(connection, b"DROP TABLE IF EXISTS floor"))
        check(libpq.PQexec(connection, b"CREATE TABLE floor (step bigint PRIMARY KEY, body bytea)"))
        check(libpq.PQexec(connection, b"ALTER TABLE floor ALTER body SET STORAGE EXTERNAL"))
        check(libpq.PQprepare(connection, b"add", b"INSERT INTO floor VALUES ($1, $2)", 2, None))
        with meter.timing(writes, Metric.TIME.floor):
            for values in rows:
                check(libpq.PQexecPrepared(connection, b"add", 2, values, lengths, binary, 0))
    finally:
        libpq.PQfinish(connection)


@cache
def _load_libpq() -> ctypes.CDLL:
    name = ctypes.util.find_library("pq")
    if name is None:
        raise OSError("libpq was not found")
    libpq = ctypes.CDLL(name)
    for function in (libpq.PQconnectdb, libpq.PQexec, libpq.PQprepare, libpq.PQexecPrepared):
        function.restype = ctypes.c_void_p
    libpq.PQerrorMessage.restype = ctypes.c_char_p
    libpq.PQresultStatus.argtypes = libpq.PQclear.argtypes = [ctypes.c_void_p]
    return libpq


def _redis(url: str, meter: Meter, writes: int, row: bytes) -> None:
    """The better of sleeping and spinning for each reply: which wins depends on the machine."""
    seconds = min(_time_round_trips(url, writes, row, spin) for spin in (False, True))
    meter.add(seconds, writes, Metric.TIME.floor)


def _time_round_trips(url: str, writes: int, row: bytes, spin: bool) -> float:
    [key] = new_threads(1)
    commands = [_resp(b"HSET", key.encode(), b"%08d" % step, row) for step in range(writes)]
    script, server, round_trips = b"".join(commands), urlsplit(url), _compile_round_trips()
    with socket.create_connection((server.hostname, server.port or 0)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        start = time.perf_counter()
        added = round_trips(connection.fileno(), script, len(commands[0]), writes, spin)
        seconds = time.perf_counter() - start
    expect("the number of fields added", added, writes)
    return seconds


@cache
def _compile_round_trips() -> Callable[..., int]:
    source = Path(__file__).with_name("round_trips.c")
    with tempfile.TemporaryDirectory() as directory:
        library = Path(directory, "round_trips.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
        return ctypes.CDLL(str(library)).round_trips


def _resp(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)

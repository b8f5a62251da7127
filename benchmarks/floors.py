"""The price of one write to each store, with no graph library and as little Python as possible."""

import ctypes
import ctypes.util
import socket
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

from benchmarks import payloads
from benchmarks.libraries import FULL_SYNC
from benchmarks.meter import Meter
from benchmarks.stores import Store
from benchmarks.trial import expect, new_threads

_ROW = payloads.text(0, payloads.MESSAGE_BYTES).encode()
_PGRES_COMMAND_OK = 1


def measure_floor(store: Store, address: str, meter: Meter, writes: int) -> None:
    floors = {Store.SQLITE: _sqlite, Store.POSTGRES: _postgres, Store.REDIS: _redis}
    floors[store](address, meter, writes)


def _sqlite(path: str, meter: Meter, writes: int) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute(FULL_SYNC)
        connection.execute("CREATE TABLE floor (step INTEGER PRIMARY KEY, body BLOB)")
        with meter.timing(writes):
            for step in range(writes):
                connection.execute("INSERT INTO floor VALUES (?, ?)", (step, _ROW))
        [[count]] = connection.execute("SELECT count(*) FROM floor")
    expect("the number of rows", count, writes)


def _postgres(dsn: str, meter: Meter, writes: int) -> None:
    """Unnamed statements, since only those work through every connection pooler."""
    libpq = _load_libpq()
    connection = ctypes.c_void_p(libpq.PQconnectdb(dsn.encode()))

    def execute(sql: bytes, count: int = 0, *parameters: object) -> None:
        arrays = parameters or (None, None, None)
        result = libpq.PQexecParams(connection, sql, count, None, *arrays, 0)
        status = libpq.PQresultStatus(result)
        libpq.PQclear(result)
        if status != _PGRES_COMMAND_OK:
            raise OSError(libpq.PQerrorMessage(connection).decode())

    lengths = (ctypes.c_int * 2)(8, len(_ROW))
    binary = (ctypes.c_int * 2)(1, 1)
    rows = [(ctypes.c_char_p * 2)(step.to_bytes(8), _ROW) for step in range(writes)]
    try:
        execute(b"DROP TABLE IF EXISTS floor")
        execute(b"CREATE TABLE floor (step bigint PRIMARY KEY, body bytea)")
        with meter.timing(writes):
            for values in rows:
                execute(b"INSERT INTO floor VALUES ($1, $2)", 2, values, lengths, binary)
    finally:
        libpq.PQfinish(connection)


def _load_libpq() -> ctypes.CDLL:
    name = ctypes.util.find_library("pq")
    if name is None:
        raise OSError("libpq was not found")
    libpq = ctypes.CDLL(name)
    libpq.PQconnectdb.restype = libpq.PQexecParams.restype = ctypes.c_void_p
    libpq.PQerrorMessage.restype = ctypes.c_char_p
    libpq.PQresultStatus.argtypes = libpq.PQclear.argtypes = [ctypes.c_void_p]
    return libpq


def _redis(url: str, meter: Meter, writes: int) -> None:
    [key] = new_threads(1)
    commands = [_resp(b"HSET", key.encode(), b"%d" % step, _ROW) for step in range(writes)]
    server = urlsplit(url)
    replies = []
    with socket.create_connection((server.hostname, server.port or 0)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with meter.timing(writes):
            for command in commands:
                connection.sendall(command)
                replies.append(connection.recv(64))
    expect("the replies", replies, [b":1\r\n"] * writes)


def _resp(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words)

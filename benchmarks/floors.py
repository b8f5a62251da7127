"""The price of one write or read in each store, with no graph library and little Python."""

import ctypes
import ctypes.util
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks import payloads
from benchmarks.libraries import FULL_SYNC
from benchmarks.meter import Meter, Metric
from benchmarks.stores import StoreKind
from benchmarks.trial import expect, new_threads

_PGRES_COMMAND_OK, _PGRES_TUPLES_OK = 1, 2
_BINARY_RESULT = 1
_OK = b"+OK\r\n"

_Parameters = tuple[object, ...]


def measure_floor(store: StoreKind, address: str, meter: Meter, writes: int, messages: int) -> None:
    """A row has the size of that many messages. For SQLite, `address` is a new file."""
    floors = {StoreKind.SQLITE: _sqlite, StoreKind.POSTGRES: _postgres, StoreKind.REDIS: _redis}
    floors[store](
        address, meter, writes, payloads.text(0, payloads.MESSAGE_BYTES).encode() * messages
    )


def time_fetches(store: StoreKind, address: str, bodies: Sequence[bytes], passes: int) -> float:
    """The seconds that it takes to fetch each body that often from a server, in one trip each."""
    fetches = {StoreKind.POSTGRES: _postgres_fetches, StoreKind.REDIS: _redis_fetches}
    return fetches[store](address, bodies, passes)


def _time_passes(calls: Sequence[Callable[[], None]], passes: int) -> float:
    for call in calls:
        call()  # The load that this is held against is warm too.
    start = time.perf_counter()
    for call in [*calls] * passes:
        call()
    return time.perf_counter() - start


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
    rows = [_parameters(step.to_bytes(8), row) for step in range(writes)]
    with _floor_table(dsn) as execute, meter.timing(writes, Metric.TIME.floor):
        for parameters in rows:
            execute(b"add", parameters)


def _postgres_fetches(dsn: str, bodies: Sequence[bytes], passes: int) -> float:
    keys = [_parameters(step.to_bytes(8)) for step in range(len(bodies))]
    with _floor_table(dsn) as execute:
        for step, body in enumerate(bodies):
            execute(b"add", _parameters(step.to_bytes(8), body))
        return _time_passes([partial(execute, b"fetch", key) for key in keys], passes)


def _parameters(*values: bytes) -> _Parameters:
    count = len(values)
    lengths, binary = (
        (ctypes.c_int * count)(*map(len, values)),
        (ctypes.c_int * count)(*[1] * count),
    )
    return count, (ctypes.c_char_p * count)(*values), lengths, binary


@contextmanager
def _floor_table(dsn: str) -> Iterator[Callable[[bytes, _Parameters], None]]:
    """Make an empty table, and yield what executes its statements "add" and "fetch"."""
    libpq = _load_libpq()
    connection = ctypes.c_void_p(libpq.PQconnectdb(dsn.encode()))

    def check(result: int) -> None:
        status = libpq.PQresultStatus(result)
        libpq.PQclear(result)
        if status not in (_PGRES_COMMAND_OK, _PGRES_TUPLES_OK):
            raise OSError(libpq.PQerrorMessage(connection).decode())

    def execute(name: bytes, parameters: _Parameters) -> None:
        check(libpq.PQexecPrepared(connection, name, *parameters, _BINARY_RESULT))

    try:
        check(libpq.PQexec(connection, b"DROP TABLE IF EXISTS floor"))
        check(libpq.PQexec(connection, b"CREATE TABLE floor (step bigint PRIMARY KEY, body bytea)"))
        check(libpq.PQexec(connection, b"ALTER TABLE floor ALTER body SET STORAGE EXTERNAL"))
        check(libpq.PQprepare(connection, b"add", b"INSERT INTO floor VALUES ($1, $2)", 2, None))
        fetch = b"SELECT body FROM floor WHERE step = $1"
        check(libpq.PQprepare(connection, b"fetch", fetch, 1, None))
        yield execute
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
    script, round_trips = b"".join(commands), _compile_round_trips()
    with _connect(url) as connection:
        start = time.perf_counter()
        added = round_trips(connection.fileno(), script, len(commands[0]), writes, spin)
        seconds = time.perf_counter() - start
    expect("the number of fields added", added, writes)
    return seconds


def _redis_fetches(url: str, bodies: Sequence[bytes], passes: int) -> float:
    with _connect(url) as connection:

        def exchange(command: bytes, reply: bytearray) -> None:
            connection.sendall(command)
            connection.recv_into(reply, len(reply), socket.MSG_WAITALL)

        keys = [key.encode() for key in new_threads(len(bodies))]
        for key, body in zip(keys, bodies, strict=True):
            exchange(_resp(b"SET", key, body), status := bytearray(len(_OK)))
            expect("the reply to SET", status, _OK)
        expected = list(map(_bulk, bodies))
        replies = [bytearray(len(reply)) for reply in expected]
        pairs = zip(keys, replies, strict=True)
        calls = [partial(exchange, _resp(b"GET", key), reply) for key, reply in pairs]
        seconds = _time_passes(calls, passes)
    expect("the replies to GET", replies, expected)
    return seconds


def _connect(url: str) -> socket.socket:
    server = urlsplit(url)
    connection = socket.create_connection((server.hostname, server.port or 0))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


@cache
def _compile_round_trips() -> Callable[..., int]:
    source = Path(__file__).with_name("round_trips.c")
    with tempfile.TemporaryDirectory() as directory:
        library = Path(directory, "round_trips.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, source], check=True)
        return ctypes.CDLL(str(library)).round_trips


def _resp(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(map(_bulk, words))


def _bulk(word: bytes) -> bytes:
    return b"$%d\r\n%b\r\n" % (len(word), word)

"""TLS that ends in front of the server, as it does at a hosted service's proxy."""

import socket
import ssl
from contextlib import suppress
from select import select
from threading import Thread

import pytest

from benchmarks.servers import HOST
from tests.postgres.frames import chained, database_of, stored, write
from tests.postgres.servers import dsn_of
from tests.redis.servers import Authority
from tests.waiting import PATIENCE

_SSL_REQUEST_SIZE = 8
_READY_FOR_QUERY = b"Z\0\0\0\5I"


def _relay(listener, context, port):
    """Passes on each answer in one piece, and so in records of the largest size."""
    with suppress(OSError), listener.accept()[0] as plain:
        plain.recv(_SSL_REQUEST_SIZE)
        plain.sendall(b"S")
        with (
            context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection((HOST, port)) as server,
        ):
            answer = b""
            while data := (end := select([client, server], [], [])[0][0]).recv(1 << 20):
                if end is client:
                    server.sendall(data)
                elif (answer := answer + data).endswith(_READY_FOR_QUERY):
                    client.sendall(answer)
                    answer = b""


@pytest.fixture
def front(server, dsn, tmp_path):
    """The DSN for one connection."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*Authority(tmp_path).issue("front", f"IP:{HOST}"))
    with socket.create_server((HOST, 0)) as listener:
        listener.settimeout(PATIENCE)
        relay = Thread(target=_relay, args=(listener, context, server.port), daemon=True)
        relay.start()
        yield f"{dsn_of(listener.getsockname()[1])}?sslmode=require&gssencmode=disable"
        relay.join(PATIENCE)


def test_an_answer_whose_end_lies_inside_openssl_is_read(front, connect):
    # The last record does not fit into libpq's buffer behind the start of the third row.
    frames = chained(5, size=6000)
    assert database_of(connect()).commit([write("t", *frames)]) == [True]
    assert stored(connect(front), "t") == frames

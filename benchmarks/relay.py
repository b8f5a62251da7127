"""A TCP relay on loopback that delays requests, and counts what passes. `network.py` runs it.

Its arguments are the server's port and the delay in seconds. It prints its own port, and then
answers each line of its input with the counts so far, in the order of `network.Traffic`. It is a
process of its own, so that it shares no interpreter lock with what is measured.
"""

import queue
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

_HOST = "127.0.0.1"
_CHUNK_BYTES = 1 << 18
_REDIS_TIME = b"*1\r\n$4\r\nTIME\r\n"


@dataclass
class _Connection:
    """Requests count as one round trip for as long as no reply comes between them."""

    client: socket.socket
    server: socket.socket
    delay: float
    round_trips: int = 0
    bytes_read: int = 0
    clock_trips: int = 0
    is_answered: bool = True

    def start(self) -> None:
        for end in (self.client, self.server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Requests overlap on their way, as they do on a wire.
        self._under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
        for part in (self._take_requests, self._deliver_requests, self._pass_replies):
            _start(part)

    def _take_requests(self) -> None:
        with suppress(OSError):
            while data := self.client.recv(_CHUNK_BYTES):
                self.round_trips += self.is_answered
                self.clock_trips += self.is_answered and data == _REDIS_TIME
                self.is_answered = False
                self._under_way.put((time.monotonic() + self.delay, data))
        self._under_way.put((0, b""))

    def _deliver_requests(self) -> None:
        with suppress(OSError):
            for due, data in iter(self._under_way.get, (0, b"")):
                if (wait := due - time.monotonic()) > 0:
                    time.sleep(wait)
                self.server.sendall(data)
            self.server.shutdown(socket.SHUT_WR)

    def _pass_replies(self) -> None:
        with self.client, self.server, suppress(OSError):
            while data := self.server.recv(_CHUNK_BYTES):
                self.bytes_read += len(data)
                self.is_answered = True
                self.client.sendall(data)
            self.client.shutdown(socket.SHUT_RDWR)


def _start(function: Callable[[], None]) -> None:
    threading.Thread(target=function, daemon=True).start()


def main(server_port: int, delay: float) -> None:
    listener = socket.create_server((_HOST, 0))
    connections: list[_Connection] = []

    def accept() -> None:
        while True:
            client, _ = listener.accept()
            server = socket.create_connection((_HOST, server_port))
            connections.append(connection := _Connection(client, server, delay))
            connection.start()

    _start(accept)
    print(listener.getsockname()[1], flush=True)
    for _ in sys.stdin:
        round_trips = sum(each.round_trips for each in connections)
        bytes_read = sum(each.bytes_read for each in connections)
        print(round_trips, bytes_read, sum(each.clock_trips for each in connections), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))

"""A TCP proxy on loopback that breaks in the ways that networks do."""

import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Event, Lock, Thread

from benchmarks.servers import HOST


@dataclass
class _Trap:
    marker: bytes
    delivers: bool
    action: Callable[[], object] | None = None
    sprung: Event = field(default_factory=Event)


class Proxy:
    """Forwards from `port` to `target`, which may be changed for new connections.

    Use it as a context manager.
    """

    def __init__(self, target):
        self.target = target
        #: How many connections it has accepted, and how many bytes it has passed to clients.
        self.connections = 0
        self.downloaded = 0
        #: Set once a stall keeps something from getting through.
        self.holding = Event()
        self._flowing = Event()
        self._flowing.set()
        self._lock = Lock()
        self._trap = None
        self._sockets = set()
        self._links = []
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self._acceptor = _start(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._acceptor.join()
        self._listener.close()
        self.drop_connections()
        self.resume()
        for link in self._links:
            link.join()

    def drop_connections(self):
        with self._lock:
            _hang_up(*self._sockets)

    def stall(self):
        """Accept connections and keep them open, but pass nothing on until `resume`."""
        self.holding.clear()
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def cut_request(self, marker=b""):
        """Drop the next request that holds `marker`, and its connection.

        Returns an Event that is set when this has happened.
        """
        self._trap = trap = _Trap(marker, delivers=False)
        return trap.sprung

    def lose_reply(self, marker=b""):
        """Deliver the next request that holds `marker`, then hang up when the server answers.

        Returns an Event that is set when this has happened.
        """
        self._trap = trap = _Trap(marker, delivers=True)
        return trap.sprung

    def before_request(self, marker, action):
        """Call `action` just before the next request that holds `marker` is passed on."""
        self._trap = trap = _Trap(marker, delivers=True, action=action)
        return trap.sprung

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                with self._lock:
                    self.connections += 1
                    self._sockets.add(client)
                self._links.append(_start(self._link, client))

    def _link(self, client):
        with client, socket.socket() as server:
            with suppress(OSError):
                server.connect((HOST, self.target))
                with self._lock:
                    self._sockets.add(server)
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                caught = []
                replies = _start(self._pass_replies, server, client, caught)
                self._pass_requests(client, server, caught)
                replies.join()
            with self._lock:
                self._sockets -= {client, server}

    def _pass_requests(self, client, server, caught):
        with suppress(OSError):
            while data := self._receive(client):
                trap = self._take_trap(data)
                if trap and trap.action:
                    trap.action()
                    trap.sprung.set()
                elif trap and trap.delivers:
                    caught.append(trap)
                elif trap:
                    trap.sprung.set()
                    break
                server.sendall(data)
        _hang_up(client, server)

    def _pass_replies(self, server, client, caught):
        with suppress(OSError):
            while data := self._receive(server):
                if caught:
                    caught[0].sprung.set()
                    break
                self.downloaded += len(data)
                client.sendall(data)
        _hang_up(client, server)

    def _receive(self, end):
        data = end.recv(1 << 20)
        if data and not self._flowing.is_set():
            self.holding.set()
            self._flowing.wait()
        return data

    def _take_trap(self, data):
        with self._lock:
            trap = self._trap
            if trap is None or trap.marker not in data:
                return None
            self._trap = None
            return trap


def _start(function, *arguments):
    thread = Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _hang_up(*ends):
    """Unlike closing, this wakes a thread that waits on the socket."""
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)

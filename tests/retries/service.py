"""An HTTP service on loopback that answers, or fails to, as a test tells it."""

import json
import socket
import struct
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from benchmarks.servers import HOST
from tests.waiting import PATIENCE


def reply(status, code="Trouble", retry_after=None, headers=()):
    """The body has the code both where AWS puts it and where the model APIs do."""
    body = json.dumps({"__type": code, "error": {"type": code, "message": "sorry"}}).encode()

    def send(handler):
        handler.send_response(status)
        handler.send_header("Content-Type", "application/json")
        handler.send_header("Content-Length", str(len(body)))
        if retry_after is not None:
            handler.send_header("Retry-After", retry_after)
        for name, value in dict(headers).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)

    return send


def streamed(body, headers=""):
    head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n{headers}"
    return raw(f"{head}Content-Type: text/event-stream\r\n\r\n".encode() + body)


def raw(data, then=None):
    def send(handler):
        handler.wfile.write(data)
        if then is not None:
            then(handler)

    return send


def hang_up(handler):
    handler.connection.shutdown(socket.SHUT_RDWR)


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.rfile.close()
    handler.connection.close()


def stall(handler):
    """Say nothing more until the client has gone."""
    handler.rfile.read()


@contextmanager
def refusing():
    """The URL of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield f"http://{HOST}:{held.getsockname()[1]}"


@contextmanager
def unanswered():
    """The URL of a port that takes connections and never reads from them."""
    with socket.create_server((HOST, 0)) as held:
        yield f"http://{HOST}:{held.getsockname()[1]}"


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    timeout = PATIENCE

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests += 1
        script = self.server.script
        (script.pop(0) if script else reply(200))(self)

    def log_message(self, *_):
        pass


class Service(ThreadingHTTPServer):
    """Meets each request with the next step of its script, and with 200 once that is over.

    `greet(connection)` comes before HTTP, and gives the socket to go on with, or None to hang up.
    """

    daemon_threads = False

    def __init__(self, scheme="http", greet=lambda connection: connection):
        super().__init__((HOST, 0), _Handler)
        self.url = f"{scheme}://{HOST}:{self.server_address[1]}"
        self._greet = greet
        self._thread = Thread(target=self.serve_forever, args=(0.005,))
        self.will()

    def will(self, *script):
        self.script, self.requests = list(script), 0
        return self.url

    def server_bind(self):
        # HTTPServer would ask DNS for its own name.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def finish_request(self, request, client_address):
        request.settimeout(PATIENCE)
        with suppress(OSError):
            if (connection := self._greet(request)) is not None:
                with connection:
                    super().finish_request(connection, client_address)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self._thread.join()
        self.server_close()


def over_tls(context):
    def greet(connection):
        with connection.dup() as plain:
            try:
                return context.wrap_socket(connection, server_side=True)
            except OSError:
                # Closing with bytes unread sends a reset, which could overtake the alert.
                plain.settimeout(PATIENCE)
                while plain.recv(1 << 16):
                    pass
                return None

    return Service("https", greet)

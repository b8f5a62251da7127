"""The example as a process, and an OpenAI-compatible endpoint whose replies a test dictates."""

import json
import os
import queue
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.waiting import PATIENCE, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_desk"

_WITH_ANOTHER_BANK = f"""
import runpy, sys
sys.path.insert(0, {str(EXAMPLE)!r})
import services
services.StandInBank.seconds_to_reply = float(sys.argv.pop(1))
runpy.run_path(sys.path[0], run_name="__main__")
"""


class Desk:
    """A server that works in `folder`. It can be started again, and keeps its port."""

    def __init__(self, folder, **environment):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("DESK_", "YAAB_KEY"))}
        self._folder, self._environment = folder, inherited | {"NO_PROXY": "*"} | environment
        # A port that is bound and not listened on goes to nobody else, but uvicorn can use it.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self.url, self._log = f"http://127.0.0.1:{self.port}", folder / f"{self.port}.log"
        self.process = None

    def start(self, bank_seconds=None):
        program = [EXAMPLE] if bank_seconds is None else ["-c", _WITH_ANOTHER_BANK, bank_seconds]
        command = [sys.executable, *map(str, program), "--port", str(self.port)]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self._folder, env=self._environment, stdout=log, stderr=log
            )
        until(lambda: "Uvicorn running" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        return self

    def log(self):
        return self._log.read_text()

    def payments(self):
        return sorted(path.name for path in self._folder.glob("stand-in-bank/*"))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process is not None:
            self.kill()
            print(self.log())
        self._reserved.close()


class Completion(BaseHTTPRequestHandler):
    """One request to the model. It stays open until the test ends it."""

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._is_begun = False
        self.server.requests.put(self)
        with suppress(OSError):
            self.rfile.read(1)  # Until either side hangs up.
        self.server.hung_up.add(self)

    def is_over(self):
        return self in self.server.hung_up

    def last_message(self):
        return self.body["messages"][-1]["content"]

    def say(self, *tokens):
        for token in tokens:
            self._send({"choices": [{"index": 0, "delta": {"content": token}}]})
        return self

    def ask_for_refund(self, euros):
        name = self.body["tools"][0]["function"]["name"]
        for part in {"name": name}, {"arguments": '{"euros"'}, {"arguments": f": {euros}}}"}:
            delta = {"tool_calls": [{"index": 0, "function": part}]}
            self._send({"choices": [{"index": 0, "delta": delta}]})
        return self

    def end(self):
        self._send({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
        self._send({"choices": [], "usage": {}})
        self.wfile.write(b"data: [DONE]\n\n")
        self.hang_up()

    def fail(self, code, message):
        self._send({"error": {"code": code, "type": code, "message": message}})
        self.hang_up()

    def hang_up(self):
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def _send(self, chunk):
        if not self._is_begun:
            self._is_begun = True
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


class Model(ThreadingHTTPServer):
    KEY = "sk-planted-key"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Completion)
        self.requests, self.hung_up = queue.Queue(), set()
        self.environment = {
            "DESK_MODEL_URL": f"http://127.0.0.1:{self.server_port}/v1",
            "DESK_MODEL": "mock",
            "DESK_MODEL_KEY": self.KEY,
        }

    def asked(self, text):
        request = self.requests.get(timeout=PATIENCE)
        assert (request.path, request.body["model"]) == ("/v1/chat/completions", "mock")
        assert request.headers["Authorization"] == f"Bearer {self.KEY}"
        assert request.last_message() == text
        return request


@contextmanager
def mock_model():
    with Model() as model:
        threading.Thread(target=model.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()

"""Gives a library an empty store, and runs a measurement's processes on it."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import servers
from benchmarks.background.side import Program
from benchmarks.contenders import CHECKOUT, Environment

#: A peer's measurement takes a few seconds, unless it stalls.
PEERS_PATIENCE_SECONDS = 45


@dataclass(frozen=True)
class Library:
    #: Its `Side`, as "module:class" within this package.
    side: str
    #: None for the interpreter that runs our side.
    environment: Environment | None = None

    def measure(self, address: str, program: Program, trial: str, size: int, *, works: bool) -> Any:
        command = self._command(address, program, works, trial, size)
        timeout = None if self.environment is None else PEERS_PATIENCE_SECONDS
        return json.loads(subprocess.check_output(command, cwd=CHECKOUT, timeout=timeout))

    @contextmanager
    def worker(self, address: str, program: Program) -> Iterator[None]:
        command, pipe = self._command(address, program, True, None, 0), subprocess.PIPE
        with subprocess.Popen(command, cwd=CHECKOUT, stdin=pipe, stdout=pipe) as process:
            try:
                if process.stdout is None or not process.stdout.readline():
                    raise RuntimeError(f"the worker of {self.side} did not start")
                yield
            finally:
                process.kill()

    def _command(self, *arguments: object) -> list[str]:
        python = sys.executable if self.environment is None else str(self.environment.install())
        return [python, "-m", f"{__package__}.process", json.dumps([self.side, *arguments])]


@contextmanager
def empty_store(store: str) -> Iterator[str]:
    """Its address."""
    with ExitStack() as stack:
        if store == "SQLite":
            yield f"{stack.enter_context(TemporaryDirectory())}/runs.db"
        elif store == "Redis":
            durable = servers.redis("--appendonly", "yes", "--appendfsync", "always")
            yield stack.enter_context(durable).url
        elif store == "Postgres":
            yield stack.enter_context(servers.postgres()).dsn
        else:
            # By name, which keeps the tests' untyped helpers out of the type check.
            helpers = import_module("tests.postgres.servers")
            port = stack.enter_context(helpers.pgbouncer(stack.enter_context(servers.postgres())))
            yield helpers.dsn_of(port, user="postgres:open%20sesame")


@contextmanager
def temporal_server(program: str) -> Iterator[str]:
    """A development server on loopback, whose SQLite file is synced at each commit, as ours is."""
    port = servers.free_port()
    command = [program, "server", "start-dev", "--headless", "--log-level", "never"]
    command += ["--disable-config-env", "--disable-config-file"]
    command += ["--ip", servers.HOST, "--port", str(port), "--db-filename", "temporal.db"]
    command += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"]
    environment = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as server,
    ):
        try:
            while not _accepts(port):
                if server.poll() is not None:
                    raise servers.ServerError(f"{program} did not start")
                time.sleep(0.05)
            yield f"{servers.HOST}:{port}"
        finally:
            server.kill()


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((servers.HOST, port)) == 0

"""Private Postgres and Redis servers on loopback, for the benchmarks and the tests."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"
_PATIENCE_SECONDS = 60


class ServerError(RuntimeError):
    """A server is not installed, or did not start."""


class Server:
    """A server process that keeps its port and its data from `stop()` to `start()`."""

    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(
        self, command: Sequence[str], directory: Path, port: int, user: str | None = None
    ) -> None:
        self.directory = directory
        self.port = port
        self._command = command
        self._user = user
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Return once the server accepts connections. Does nothing if it is running."""
        if self._process is not None and self._process.poll() is None:
            return
        log = self.directory / "server.log"
        self._process = _spawn(self._command, log, self._user)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # Unlike a probe of the port, the log works under TLS or a password, and can't be
        # answered by some other process.
        while "ready to accept" not in log.read_text(errors="replace").lower():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop(crash=True)
                raise ServerError(f"{self._command[0]} did not start:\n{_tail(log)}")
            time.sleep(0.01)

    def stop(self, *, crash: bool = False) -> None:
        """Drop every client and wait for the exit. With `crash`, nothing is saved first."""
        if self._process is None:
            return
        self._process.send_signal(self.crash_signal if crash else self.stop_signal)
        try:
            self._process.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the server for the length of a block, after which its data is of no interest."""
        try:
            self.start()
            yield
        finally:
            self.stop(crash=True)


class Postgres(Server):
    # SIGTERM would wait for clients to leave, and SIGKILL would orphan the backends.
    stop_signal = signal.SIGINT
    crash_signal = signal.SIGQUIT

    @property
    def dsn(self) -> str:
        return f"postgresql://postgres@{HOST}:{self.port}/postgres"


class Redis(Server):
    @property
    def url(self) -> str:
        return f"redis://{HOST}:{self.port}/0"


@contextmanager
def postgres(*extra_args: str) -> Iterator[Postgres]:
    """A new cluster with default durability. `extra_args` go to the `postgres` program."""
    program = postgres_program()
    user = "postgres" if os.geteuid() == 0 else None  # Postgres refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="yaab-postgres-") as name:
        directory = Path(name)
        if user is not None:
            shutil.chown(directory, user)
        data = directory / "data"
        _init_cluster(program.with_name("initdb"), data, user)
        port = free_port()
        command = [str(program), "-D", str(data), "-h", HOST, "-p", str(port), "-k", ""]
        server = Postgres([*command, *extra_args], directory, port, user)
        with server.running():
            yield server


@contextmanager
def redis(*extra_args: str) -> Iterator[Redis]:
    """An empty Redis with stock settings. `extra_args` override them, but not how it logs."""
    program = redis_program()
    with tempfile.TemporaryDirectory(prefix="yaab-redis-") as name:
        port = free_port()
        command = [str(program), "--bind", HOST, "--port", str(port), *extra_args]
        server = Redis(command, Path(name), port)
        with server.running():
            yield server


def postgres_program() -> Path:
    # Debian keeps the server off PATH, in a directory per major version.
    packaged = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    newest = max(packaged, key=lambda path: float(path.parts[-3]), default=None)
    return newest or _on_path("postgres", package="postgresql")


def redis_program() -> Path:
    return _on_path("redis-server", package="redis-server")


def free_port() -> int:
    """An unused port below the ephemeral range, so no client takes it during a restart.

    Redis Cluster's bus, at the port plus 10,000, stays below that range too.
    """
    for port in random.SystemRandom().sample(range(12_000, 22_000), 100):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        return port
    raise ServerError(f"found no free port on {HOST}")


def _on_path(program: str, package: str) -> Path:
    found = shutil.which(program)
    if found is None:
        raise ServerError(f"{program} was not found: install the {package} package")
    # Not resolved: redis-server is a link, and the program acts on the name it is called by.
    return Path(found)


def _init_cluster(initdb: Path, data: Path, user: str | None) -> None:
    log = data.with_name("initdb.log")
    options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
    if _spawn([str(initdb), *options, str(data)], log, user).wait() != 0:
        raise ServerError(f"initdb failed:\n{_tail(log)}")


def _spawn(command: Sequence[str], log: Path, user: str | None) -> subprocess.Popen[bytes]:
    with log.open("wb") as output:
        return subprocess.Popen(
            command,
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            user=user,
            group=user,
            extra_groups=None if user is None else [],
        )


def _tail(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-10:])

"""Real child processes that a test can talk to, stop and kill."""

import multiprocessing
import os
import signal
import subprocess
import sys
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests.stores import DURABLE
from tests.waiting import PATIENCE, until

# Children of a fork server inherit no saver and no thread, and skip the cost of the imports.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [__name__, "tests.graphs", "redis", *(f"yaab._native_{store}" for store in DURABLE)]
)


class Line:
    """One end of the pipe between a test and its child."""

    def __init__(self, connection):
        self._connection = connection

    def tell(self, message=None):
        self._connection.send((message, None))

    def hear(self):
        """The next message. Raises what the child raised, or EOFError if it is gone."""
        assert self._connection.poll(PATIENCE), "the other process said nothing"
        message, error = self._connection.recv()
        if error is not None:
            raise error
        return message

    def check_in(self, message=None):
        """Tell the other side that we got here, and wait for its reply."""
        self.tell(message)
        return self.hear()


class Child(Line):
    """Runs `function(parent, *arguments)`. What it returns is its last message."""

    def __init__(self, function, *arguments):
        ours, theirs = _context.Pipe()
        super().__init__(ours)
        self._process = _context.Process(target=_main, args=(theirs, function, arguments))
        with theirs:
            self._process.start()
        self.pid = self._process.pid

    def signal(self, number):
        os.kill(self.pid, number)

    def freeze(self):
        """On a busy machine, its OS threads run on for a while after the signal."""
        self.signal(signal.SIGSTOP)
        until(self._is_frozen)

    def _is_frozen(self):
        with suppress(FileNotFoundError, ProcessLookupError):  # An OS thread has just ended.
            threads = Path(f"/proc/{self.pid}/task").iterdir()
            return all("State:\tT" in (each / "status").read_text() for each in threads)
        return False

    def exit_code(self):
        self._process.join(PATIENCE)
        return self._process.exitcode

    def is_alive(self):
        return self._process.is_alive()

    def kill(self):
        if self.is_alive():
            self._process.kill()
        self._process.join()

    def close(self):
        self.kill()
        self._process.close()
        self._connection.close()


def _main(connection, function, arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        connection.send((function(Line(connection), *arguments), None))
    except Exception as error:
        error.add_note(f"In the child process:\n{traceback.format_exc()}")
        connection.send((None, error))


@pytest.fixture
def spawn():
    """Makes children that do not outlive the test."""
    children = []

    def start(function, *arguments):
        children.append(Child(function, *arguments))
        return children[-1]

    yield start
    for child in children:
        child.close()


def release_together(children):
    """Wait until every child has checked in, then let them all go on."""
    for child in children:
        child.hear()
    for child in children:
        child.tell()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def run_python(code, **environment):
    """What `code` prints in a fresh interpreter."""
    finished = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parent.parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


class Ledger:
    """Side effects that any process can record, and that survive its death."""

    def __init__(self, path):
        self._path = path
        path.touch()

    def add(self, entry):
        with self._path.open("a") as file:
            file.write(f"{entry}\n")

    def entries(self):
        return self._path.read_text().splitlines()

    def counts(self):
        return Counter(self.entries())

    def clear(self):
        self._path.write_text("")

    def node(self, name):
        """A node that records that it ran, both here and in the state's log."""

        def record(state):
            self.add(name)
            return {"log": [name]}

        return record


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")

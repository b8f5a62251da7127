import logging
import signal
import sys

import pytest

from tests.cli import shop
from tests.cli.commands import Outcome, at
from tests.cli.desk import DESK
from tests.processes import spawn
from yaab.cli import main

__all__ = ["spawn"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def yaab(capsys, monkeypatch):
    """`yaab(*arguments, code=0)` runs the command here, and checks its exit code."""
    # The command takes the process for its own, so all that it sets is put back.
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(logging, "lastResort", logging.lastResort)

    def run(*arguments, code=0):
        limit = sys.getrecursionlimit()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            actual = main(list(map(str, arguments)))
        except SystemExit as stop:
            actual = stop.code
        finally:
            sys.setrecursionlimit(limit)
            for number, handler in handlers.items():
                signal.signal(number, handler)
        outcome = Outcome(actual, *capsys.readouterr())
        assert actual == code, outcome
        return outcome

    return run


@pytest.fixture
def file(new_place):
    """For what does not depend on the kind of store."""
    return new_place("sqlite")


@pytest.fixture
def orders(place):
    return shop.fill(place)


@pytest.fixture
def on_desk(yaab):
    """`on_desk(place)` gives a function that runs a command on the graph in desk.py."""

    def on(place):
        def run(command, *arguments, code=0):
            where = ["--name=desk", "--store", *at(place)]
            return yaab(command, DESK, *arguments, *where, code=code)

        place.open().close()
        return run

    return on


@pytest.fixture
def desk(on_desk, file):
    return on_desk(file)

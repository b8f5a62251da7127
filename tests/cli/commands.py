"""Runs the command, in this process or in one of its own."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.waiting import PATIENCE

ROOT = Path(__file__).parents[2]
SHOP = "tests.cli.shop:graph"
HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b\r\u202e</script><img src=x onerror=console.log(1)><!--"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def at(place, lead="--"):
    """The arguments that name a store."""
    return [*place.arguments, *(f"{lead}{name}={value}" for name, value in place.options.items())]


def is_plain(text):
    return text.replace("\n", "").isprintable()


@contextmanager
def started(*arguments, **options):
    """Its output is buffered, as it is for a user."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": ""}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": environment} | options
    command = [sys.executable, "-m", "yaab", *arguments]
    # A background job ignores SIGINT, and would pass that on.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command, text=True, **options)
    signal.signal(signal.SIGINT, handler)
    with process:
        try:
            yield process
        finally:
            process.kill()


def finish(process):
    out, err = process.communicate(timeout=PATIENCE)
    return Outcome(process.returncode, out, err)


def does(*deeds):
    """The inputs of the graph in desk.py."""
    return json.dumps({"does": deeds})

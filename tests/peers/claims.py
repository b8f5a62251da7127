"""Small programs that run both here and on a peer, each with what a page says that they give.

A peer runs in a virtualenv of its own, so this imports nothing but the standard library.
"""

import ast
import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent.parent


class Claim(NamedTuple):
    #: How its row of the page begins.
    row: str
    program: Callable
    ours: object
    theirs: object


class Claims(list):
    def __call__(self, row, *, ours, theirs):
        """Decorates a program. If it takes `advised`, it then follows the row's advice."""
        return lambda program: self.append(Claim(row, program, ours, theirs))


def outcome(program, **options):
    """Its result, or the name of its error."""
    try:
        return program(**options)
    except Exception as error:
        return type(error).__name__


def outcomes_on(python, module):
    """By row, what the programs of `module` give in another interpreter."""
    # The checkout goes last, so that upstream finds its own `yaab`.
    code = f"import sys; sys.path.append({str(ROOT)!r}); from tests.peers.claims import report"
    command = [python, "-I", "-c", f"{code}; report({module.__name__!r})"]
    # Without the user's settings, nothing is sent to a tracing service.
    environment = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    printed = subprocess.check_output(command, env=environment, text=True)
    return ast.literal_eval(printed)


def report(module):
    claims = importlib.import_module(module).claim
    sys.stdout.write(repr({claim.row: outcome(claim.program) for claim in claims}))


def rows_under(heading, page):
    """The cells of each row in a section's tables, without their headers."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = section.splitlines()
    return [
        line.strip("| ").split(" | ")
        for line, following in zip(lines, [*lines[1:], ""], strict=True)
        if line.startswith("| ") and "| ---" not in line + following
    ]

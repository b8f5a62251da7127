"""Graphs for `resume` and `worker`. Files in the current folder steer them."""

from functools import wraps
from pathlib import Path

from tests.graphs import Asks, Boom, Logs, chain, counter, siblings
from tests.waiting import until
from yaab.exceptions import InvalidArgumentError

two_questions = siblings(left=Asks("left?"), right=Asks("right?"))
in_memory = two_questions.compile()
counting = counter(50)


def hold(state, ctx):
    print("a node prints")
    Path(f"{ctx.thread_id}.reached").touch()
    until(Path("open").exists)
    if ctx.thread_id == "bad":
        raise Boom("no redis://:hunter2@cache\x1b[2J")
    return {"log": [ctx.deps]}


@wraps(hold)
async def _hold_in_a_loop(state, ctx):
    return hold(state, ctx)


def straight(limit):
    """Counts "n" with no router, whose slowness could give a step a second record."""
    return chain(**{f"to{n}": lambda state: {"n": state["n"] + 1} for n in range(limit)})


def _misuse(state):
    raise InvalidArgumentError("the node's own mistake")


held = chain(first=Logs("first"), hold=hold)
held_in_a_loop = chain(first=Logs("first"), hold=_hold_in_a_loop)
misusing = chain(misuse=_misuse)
deps = "the deps"

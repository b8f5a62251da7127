"""A step is not packed ahead of a router that cannot be slow. Any other router may be."""

import time
from functools import partial

import pytest

from yaab._program.bytecode import only_compares
from yaab.graph import END


def within(limit):
    return lambda state: "again" if 0 <= state["n"] + 1 < limit and not state["stop"] else END


def loops(state):
    while state["n"]:
        pass


async def awaits(state):
    return END


@pytest.mark.parametrize(
    "router", [within(3), lambda s: s["next"] or END, lambda s: "a" if s["x"] in (1, 2) else None]
)
def test_a_router_that_only_compares_is_recognised(router):
    assert only_compares(router)


@pytest.mark.parametrize(
    "router",
    [
        lambda s: time.sleep(1),
        lambda s: s["model"].verdict,
        lambda s: [name for name in s["names"] if name],
        loops,
        awaits,
        partial(within(3)),
        input,
    ],
)
def test_a_router_that_could_wait_is_not(router):
    assert not only_compares(router)

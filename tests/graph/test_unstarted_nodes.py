"""A run that stops between calling an async node and awaiting it closes the node's coroutine."""

import gc
import warnings
from dataclasses import dataclass

import pytest

from yaab._program.channels import Channels
from yaab.graph import Channel, StateGraph, add_messages


@dataclass
class Order:
    amount: int = 0


@pytest.mark.parametrize(
    "options", [{"state_schema": Order}, {"channels": {"chat": Channel(add_messages)}}]
)
def test_closing_the_wrapper_leaves_nothing_that_was_never_awaited(options, monkeypatch):
    async def node(state):
        return None

    wrappers, adapt = [], Channels.adapt
    monkeypatch.setattr(Channels, "adapt", lambda *it: wrappers.append(adapt(*it)) or wrappers[-1])
    StateGraph(**options).add_node(node).set_entry_point("node").compile()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        wrappers[0]({}).close()
        gc.collect()
    assert caught == []

"""What a call gives on each engine, in a form that can be compared."""

import pytest

from tests.values.exact import exact
from yaab import _native, _reference
from yaab._reference.frame import Kind, name_of, seal

ENGINES = (_native, _reference)
each_engine = pytest.mark.parametrize("module", ENGINES, ids=["native", "python"])


def outcome(call, *arguments):
    try:
        return "returned", exact(call(*arguments))
    except Exception as error:
        return type(error), str(error)


def load(engine, frames):
    """The newest snapshot of thread "t", got as a saver gets it."""
    _, _, _, raw, _, _, tagged = engine.replay("t", frames)
    return engine.materialize(raw) if tagged else raw


def start(engine, state):
    """A tracker that has recorded `state`, and the list of its frames."""
    tracker = engine.Tracker("t")
    tracker.snapshot = {"state": state}
    return tracker, [tracker.record(0, 0)]


def chain(raw, *records):
    """A full frame of `raw`, then a frame for each (kind, what its body holds, ...)."""
    frames = [seal(Kind.FULL, 0, [0, 0, "t", raw])]
    for step, (kind, *rest) in enumerate(records, 1):
        frames.append(seal(kind, name_of(frames[-1]), [step, 0, *rest]))
    return frames

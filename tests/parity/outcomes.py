"""What a call gives on each engine, in a form that can be compared."""

from tests.values.exact import exact
from yaab import _native, _reference

ENGINES = (_native, _reference)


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

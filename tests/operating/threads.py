"""Savers on the reference stores too, and threads in each state."""

import random
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest

from tests.graphs import Asks, Boom, Logs, chain, counter
from tests.stores import DURABLE
from yaab import _reference

DATABASES = [*DURABLE, "reference sqlite"]
STORES = [*DATABASES, "memory", "reference memory"]

#: As `older_than`, it makes everything old, whatever a server's clock says.
TOMORROW = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture
def open_kind(new_place):
    """Opens a saver of one of STORES, after `prepare(place)`. Its `place` is kept on it."""

    def open_saver(kind, prepare=lambda place: None):
        place = new_place(kind.removeprefix("reference "))
        prepare(place)
        with ExitStack() as patches:
            if kind != place.kind:
                patches.enter_context(patch("yaab._storage.backends.memory.engine", _reference))
                patches.enter_context(
                    patch("yaab._storage.backends.sqlite.saver.native_is_safe", bool)
                )
            saver = savers.enter_context(place.open())
        saver.place = place
        return saver

    with ExitStack() as savers:
        yield open_saver


class Vanishes(Logs):
    """A node whose first calls leave their thread as a dead worker would: running, unowned."""

    def __init__(self, entry, failures=1):
        super().__init__(entry, failures)

    def __call__(self, state):
        try:
            return super().__call__(state)
        except Boom:
            raise GeneratorExit from None


def abandon(app, thread_id):
    with pytest.raises(GeneratorExit):
        app.invoke({}, thread_id=thread_id)


def leave(saver, status, thread_id=None):
    node = {
        "done": Logs("a"),
        "paused": Asks("ok?"),
        "failed": Logs("a", failures=1),
        "abandoned": Vanishes("a"),
    }[status]
    with suppress(Boom, GeneratorExit):
        chain(only=node).compile(saver, name="job").invoke({}, thread_id=thread_id or status)


def stop(saver, error, thread_id):
    """Leaves a thread whose node raised `error`, such as KeyboardInterrupt."""

    def only(state):
        raise error

    with pytest.raises(error):
        chain(only=only).compile(saver, name="job").invoke({}, thread_id=thread_id)


def rewrite_page(state):
    """With this in each update, a thread has a full frame every few steps."""
    return {"page": random.Random(state["n"]).randbytes(700).hex()}


def long_thread(saver, steps=30, thread_id="t"):
    """Step s of it has n == s. Returns the graph."""
    app = counter(steps, rewrite_page).compile(saver)
    app.invoke({}, thread_id=thread_id)
    return app


def steps_of(snapshots):
    return [snapshot.step for snapshot in snapshots]


def saved_steps(saver, thread_id="t"):
    return [step for step, _ in saver.history(thread_id)]


def statuses(threads):
    return {thread.thread_id: thread.status for thread in threads}

"""Recovers from a Ctrl-C that left a lock held."""

from contextlib import suppress
from threading import RLock


def release_if_held(lock: RLock) -> None:
    """On Python 3.14, Ctrl-C can land after `with` has taken a lock and before it guards it."""
    with suppress(RuntimeError):  # This OS thread does not hold it, or no longer does.
        while True:
            lock.release()

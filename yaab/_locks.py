"""Locks that survive a fork and a Ctrl-C."""

import os
from _thread import RLock  # gevent replaces the one in `threading` by one that a fork cannot take.
from contextlib import suppress

#: For short work in memory that waits for nothing else. A fork waits for it, so a child finds
#: neither the lock held nor that work half done. A signal handler can enter it again.
brief = RLock()

# Registered before any other of ours, so a fork takes it last.
os.register_at_fork(
    before=brief.acquire, after_in_parent=brief.release, after_in_child=brief.release
)


def release_if_held(lock: RLock) -> None:
    """On Python 3.14, Ctrl-C can land after `with` has taken a lock and before it guards it."""
    with suppress(RuntimeError):  # This OS thread does not hold it, or no longer does.
        while True:
            lock.release()

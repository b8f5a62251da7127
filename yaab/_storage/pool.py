"""A few OS threads that exist only while they have work."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

_LINGER = 0.5


class Pool:
    """Unlike ThreadPoolExecutor, it survives a fork, needs no closing, and holds up no exit.

    It has no lock, so a signal handler can use it at any point.
    """

    def __init__(self, name: str, most_threads: int) -> None:
        self._name = name
        self._most_threads = most_threads
        self._reset()

    def _reset(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        #: Each thread is known by a lock that it waits on, and that is released to wake it.
        self._threads: set[threading.Lock] = set()
        self._idle: list[threading.Lock] = []
        self._pid = os.getpid()

    def submit(self, job: Callable[[], None]) -> None:
        """`job` must not raise. Raises RuntimeError if there is no OS thread to run it."""
        if self._pid != os.getpid():
            self._reset()
        self._jobs.append(job)
        try:
            self._wake_or_start()
        except RuntimeError:
            if not self._threads:
                self._jobs.remove(job)
                raise

    def _wake_or_start(self) -> None:
        with suppress(IndexError):
            self._idle.pop().release()
            return
        if len(self._threads) < self._most_threads:
            wakeup = threading.Lock()
            wakeup.acquire()
            try:
                self._threads.add(wakeup)
                threading.Thread(None, self._serve, self._name, (wakeup,), daemon=True).start()
            except BaseException:
                self._threads.discard(wakeup)
                raise

    def _serve(self, wakeup: threading.Lock) -> None:
        while self._run_next() or self._wait_for_work(wakeup):
            pass
        self._threads.discard(wakeup)
        if self._jobs:  # It came when this thread was neither idle nor gone.
            self._wake_or_start()

    def _run_next(self) -> bool:
        try:
            job = self._jobs.popleft()
        except IndexError:
            return False
        job()
        return True

    def _wait_for_work(self, wakeup: threading.Lock) -> bool:
        self._idle.append(wakeup)
        if not self._jobs and wakeup.acquire(timeout=_LINGER):
            return True
        try:
            self._idle.remove(wakeup)
        except ValueError:  # It has just been picked.
            wakeup.acquire(timeout=_LINGER)
        return bool(self._jobs)

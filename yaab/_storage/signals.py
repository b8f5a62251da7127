"""Wakes those who wait for something in a store. A wake-up can be lost, so each also polls."""

import asyncio
import logging
import queue
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Final, Self

from .._locks import brief
from .._needs import Need, Waiter

log = logging.getLogger("yaab.savers")

#: A blocked waiter that can be asked to stop looks this often.
_STOP_CHECK_SECONDS: Final = 0.05


class Signals:
    """Reaches this process alone, which is all that a store in memory needs."""

    #: How often a waiter should look for itself.
    poll_seconds = 1.0

    def __init__(self) -> None:
        #: By key, each callback under a token of its own.
        self.subscribers: dict[str, dict[object, Callable[[], None]]] = {}

    def announce(self, topic: str) -> None:
        """Any OS thread may call this. It never waits or raises."""
        self.wake(topic)

    def subscribe(self, topic: str, callback: Callable[[], None]) -> Callable[[], None]:
        """`callback` may come on any OS thread, and without cause. Returns what ends that."""
        key, token = self.key_of(topic), object()
        with brief:
            self.subscribers.setdefault(key, {})[token] = callback
        return partial(self._unsubscribe, key, token)

    def wake(self, topic: str) -> None:
        """Call this process's subscribers."""
        self.wake_key(self.key_of(topic))

    def wake_all(self) -> None:
        for key in self.subscribers.copy():
            self.wake_key(key)

    def key_of(self, topic: str) -> str:
        """Topics that have the same key wake each other's subscribers."""
        return topic

    def close(self) -> None:
        """Call it before the store's connection is closed."""

    def wake_key(self, key: str) -> None:
        if callbacks := self.subscribers.get(key):
            for callback in callbacks.copy().values():
                try:
                    callback()
                except Exception:
                    log.exception("a subscriber could not be woken")

    def _unsubscribe(self, key: str, token: object) -> None:
        with brief:
            callbacks = self.subscribers.get(key, {})
            callbacks.pop(token, None)
            if not callbacks:
                self.subscribers.pop(key, None)


class Alarm:
    """For one waiter. It hears the topics from the start of its `with` block on."""

    def __init__(self, signals: Signals, *topics: str) -> None:
        self._signals = signals
        self._topics = topics
        self._endings: list[Callable[[], None]] = []
        self._has_rung = False
        self._wake: Callable[[], object] | None = None

    def __enter__(self) -> Self:
        self._endings = [self._signals.subscribe(topic, self.ring) for topic in self._topics]
        return self

    def __exit__(self, *_: object) -> None:
        for unsubscribe in self._endings:
            unsubscribe()

    def ring(self) -> None:
        """Any OS thread may call this, and a signal handler too."""
        if not self._has_rung:
            self._has_rung = True
            if (wake := self._wake) is not None:
                wake()

    def wait(self, seconds: float | None = None) -> Need:
        """Until the alarm has rung since the last wait, it is time to poll, or `seconds` pass.

        Its outcome is whether the alarm has rung.
        """
        poll = self._signals.poll_seconds
        return _Ringing(self, poll if seconds is None else max(0.0, min(seconds, poll)))

    def arm(self, wake: Callable[[], object]) -> bool:
        """Returns whether there is still something to wait for."""
        self._wake = wake
        return not self._has_rung

    def disarm(self) -> bool:
        """Returns whether it has rung."""
        has_rung, self._wake, self._has_rung = self._has_rung, None, False
        return has_rung


class _Ringing(Need):
    is_concurrent = True

    def __init__(self, alarm: Alarm, seconds: float) -> None:
        self._alarm = alarm
        self._seconds = seconds

    def block(self, driver: Waiter) -> bool:
        wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()  # gevent may have replaced it.
        until = monotonic() + self._seconds
        try:
            is_waiting = self._alarm.arm(partial(wakeups.put, None))
            while is_waiting and (left := until - monotonic()) > 0:
                driver.check()
                with suppress(queue.Empty):
                    wakeups.get(timeout=min(left, _STOP_CHECK_SECONDS) if driver.stop else left)
                    is_waiting = False
        finally:
            has_rung = self._alarm.disarm()
        return has_rung

    async def suspend(self, driver: Waiter) -> bool:
        loop = asyncio.get_running_loop()
        woken: asyncio.Future[None] = loop.create_future()

        def end() -> None:
            if not woken.done():
                woken.set_result(None)

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(end)

        timer = loop.call_later(self._seconds if self._alarm.arm(wake) else 0, end)
        try:
            await woken
        finally:
            timer.cancel()
            has_rung = self._alarm.disarm()
        return has_rung

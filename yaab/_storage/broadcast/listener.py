"""The OS thread that hears other processes' announcements. Under gevent it is a greenlet."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from threading import RLock
from time import monotonic
from typing import Protocol, TypeVar

from ..._locks import brief
from ..._stores import Channel
from ...exceptions import StorageError
from .. import forking
from .pace import Pace

log = logging.getLogger("yaab.savers")

T = TypeVar("T")

#: It ends when nobody has subscribed for this long.
LINGER_SECONDS = 30.0
#: After this much silence it checks that it can still hear.
QUIET_SECONDS = 15.0
#: How long a probe may take to come back.
PROBE_SECONDS = 2.0
#: How often it asks whether it is still wanted.
_TICK = 0.5
_SECONDS_BETWEEN_READS = 0.002
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE_IN_OUTAGE = 1.0
_LONGEST_PAUSE_IF_REFUSED = 300.0
#: How long a saver that closes, or a process that exits, waits for a listener that is connecting.
_HURRIED_SECONDS = 0.05


class Audience(Protocol):
    def is_waiting(self) -> bool: ...

    def is_closed(self) -> bool: ...

    def hear(self, keys: set[str]) -> None: ...

    def wake_all(self) -> None: ...

    def note_hearing(self, can_hear: bool) -> None: ...


class _UnheardError(Exception):
    """A probe has not come back."""


class Listener:
    """For one process. Its lock is held for calls to the channel, but not to send or to wait."""

    def __init__(self, channel: Channel, sender: str, name: str) -> None:
        self._channel = channel
        self._sender = sender
        self._name = name
        self._pace = Pace(_SECONDS_BETWEEN_READS)
        self._lock = RLock()
        self._is_running = self._is_stopped = self._can_hear = self._was_forked = False
        self._wanted_at = self._heard_at = 0.0
        #: These outlast the OS thread, so that a pooler is not tried for each new subscriber.
        self._pause = self._retry_at = 0.0
        forking.register(self)

    def start(self, audience: Audience) -> None:
        """Call it after each subscription."""
        with brief:
            self._wanted_at = monotonic()
            if self._is_running or self._is_stopped:
                return
            self._is_running = True
        try:
            threading.Thread(None, self._serve, "yaab-listener", (audience,), daemon=True).start()
        except RuntimeError:  # There is no OS thread to be had, so the subscriber polls.
            self._is_running = False

    def stop(self) -> None:
        """For good."""
        self._is_stopped = True
        if self.hold(_HURRIED_SECONDS):
            self.release()

    def hold(self, timeout: float = -1) -> bool:
        is_held = self._lock.acquire(timeout=min(timeout, _HURRIED_SECONDS))
        if is_held:
            self._channel.disconnect()
        return is_held

    def release(self) -> None:
        self._lock.release()

    def reset(self) -> None:
        # A greenlet lives on in the child, and must leave the channel to the child's listener.
        self._lock, self._is_stopped, self._was_forked = RLock(), True, True

    def _serve(self, audience: Audience) -> None:
        while self._is_wanted(audience) or not self._retire(audience):
            if (pause := self._retry_at - monotonic()) > 0:
                time.sleep(min(pause, _LONGEST_PAUSE_IN_OUTAGE))
                continue
            try:
                self._listen(audience)
            except BaseException as error:  # A password function may raise anything.
                self._back_off(error)
            self._hang_up(audience)
        while (
            self._was_forked
        ):  # `threading` has forgotten it, and would print an error at its end.
            time.sleep(_LONGEST_PAUSE_IF_REFUSED)

    def _is_wanted(self, audience: Audience) -> bool:
        now = monotonic()
        if audience.is_waiting():
            self._wanted_at = now
        has_lingered = now - self._wanted_at > LINGER_SECONDS
        return not (has_lingered or self._is_stopped or audience.is_closed())

    def _retire(self, audience: Audience) -> bool:
        with brief:
            self._is_running = self._is_wanted(audience)
            return not self._is_running

    def _listen(self, audience: Audience) -> None:
        """Until it is no longer wanted."""
        channel = self._channel
        if (trial := channel.trial()) is not None:
            try:
                self._use(trial.listen)
                self._probe(trial, audience)
            finally:
                with suppress(StorageError, OSError):
                    self._use(trial.disconnect)
        self._use(channel.listen)
        self._probe(channel, audience)
        self._pause, self._can_hear = 0.0, True
        audience.note_hearing(True)
        while self._is_wanted(audience):
            channel.wait(_TICK)
            self._pace.wait_for_turn()
            self._receive(channel, audience)
            if monotonic() - self._heard_at > QUIET_SECONDS:
                self._probe(channel, audience)

    def _probe(self, channel: Channel, audience: Audience) -> None:
        """It is sent over another connection. Even a pooler would return one from the listener."""
        channel.send([self._sender])
        deadline = monotonic() + PROBE_SECONDS
        while not self._receive(channel, audience):
            if monotonic() > deadline:
                raise _UnheardError("its own message did not come back")
            channel.wait(_TICK)

    def _receive(self, channel: Channel, audience: Audience) -> bool:
        """Returns whether anything may have come from this process."""
        messages = self._use(channel.receive)
        if messages == []:
            return False
        self._heard_at = monotonic()
        if messages is None:
            audience.wake_all()
            return True
        others = [message for message in messages if not message.startswith(self._sender)]
        audience.hear({key for message in others for key in message.split()[1:]})
        return len(others) < len(messages)

    def _use(self, method: Callable[[], T]) -> T:
        with self._lock:
            if self._is_stopped:
                raise StorageError("the saver is closed")
            try:
                return method()
            finally:
                if self._is_stopped:  # Whoever stopped it did not wait for the lock.
                    self._channel.disconnect()

    def _back_off(self, error: BaseException) -> None:
        """A connection that has worked is replaced soon, whatever ended it."""
        if self._can_hear or self._is_stopped:
            return
        if not self._pause:
            log.info("%s: polling, as it cannot listen for wake-ups: %s", self._name, error)
        is_outage = isinstance(error, StorageError) and error.transient
        longest = _LONGEST_PAUSE_IN_OUTAGE if is_outage else _LONGEST_PAUSE_IF_REFUSED
        shortest = PROBE_SECONDS if isinstance(error, _UnheardError) else _FIRST_PAUSE
        self._pause = min(max(4 * self._pause, shortest), longest)
        self._retry_at = monotonic() + self._pause

    def _hang_up(self, audience: Audience) -> None:
        with suppress(StorageError):
            self._use(self._channel.disconnect)
        if self._can_hear:
            self._can_hear = False
            self._retry_at = monotonic() + _FIRST_PAUSE
            if not self._is_stopped:
                audience.note_hearing(False)

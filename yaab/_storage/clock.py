"""The store's time, which all processes that share the store agree on."""

from time import time_ns

from .._needs import Need
from .signals import Signals


class Clock:
    """In milliseconds since the epoch. This one is the host's, for stores that are on this host."""

    def __init__(self, signals: Signals) -> None:
        self._signals = signals
        self._advanced_ms = 0

    def refresh(self) -> Need | None:
        """What to wait for before `now` or `latest` may be called. It is nearly always None."""
        return None

    def now(self) -> int:
        """Never ahead of the store's clock, so what is due by this time is really due."""
        return self._bounds_ns()[0] // 1_000_000 + self._advanced_ms

    def latest(self) -> int:
        """Never behind the store's clock. Deadlines are counted from this."""
        return -(-self._bounds_ns()[1] // 1_000_000) + self._advanced_ms

    def advance(self, ms: int) -> None:
        """For tests. It moves the time for this saver alone, and leaves leases as they are."""
        self._advanced_ms += ms
        self._signals.wake_all()

    def _bounds_ns(self) -> tuple[int, int]:
        now = time_ns()
        return now, now

"""The store's time, which all processes that share the store agree on."""

from collections.abc import Callable
from time import monotonic_ns, time, time_ns
from typing import Any, Final

from .._needs import Need
from .._stores import Operation
from .signals import Signals

_SAMPLE: Final = Operation("clock", "sample", writes=False, is_for_runs=True)
_GOOD_FOR_SECONDS: Final = 60
#: A sample that took longer than this is taken again, up to `_TRIES` times in all.
_QUICK_NS: Final = 1_000_000
_TRIES: Final = 3
#: One that took longer than this even so is kept only for a second.
_SLOW_NS: Final = 20_000_000
#: Two hosts' clocks are taken to drift apart by at most one part in this many.
_DRIFT: Final = 50_000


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


class ServerClock(Clock):
    """Samples the server's time, and counts on from there with this host's monotonic clock."""

    def __init__(self, signals: Signals, request: Callable[[Operation, Any], Need]) -> None:
        super().__init__(signals)
        self._request = request
        #: How long the reply took, the monotonic time at which it came, and the time that it gave.
        self._sample = 0, 0, 0
        #: By the wall clock, which unlike the monotonic one goes on while the host is suspended.
        self._good_from = self._good_until = 0.0

    def refresh(self) -> Need | None:
        return None if self._is_fresh() else self._request(_SAMPLE, self)

    def sample(self, read_ns: Callable[[], int]) -> None:
        """For a backend's operation, with its way to read the server's time."""
        if self._is_fresh():
            return
        samples = []
        for _ in range(_TRIES):
            asked, server, answered = monotonic_ns(), read_ns(), monotonic_ns()
            samples.append((answered - asked, answered, server))
            if answered - asked < _QUICK_NS:
                break
        self._sample = min(samples)
        self._good_from = now = time()
        self._good_until = now + (_GOOD_FOR_SECONDS if self._sample[0] < _SLOW_NS else 1)

    def _is_fresh(self) -> bool:
        return self._good_from <= time() < self._good_until

    def _bounds_ns(self) -> tuple[int, int]:
        took, answered, server = self._sample
        assert server, "the clock was read before it was refreshed"
        passed = monotonic_ns() - answered
        drift = passed // _DRIFT
        return server + passed - drift, server + passed + drift + took

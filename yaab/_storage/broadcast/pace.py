"""Lets a burst of work pass at once, and slows a steady stream so that it gathers into batches."""

import time
from time import monotonic

_BURST = 10


class Pace:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._turn_at = 0.0

    def wait_for_turn(self) -> None:
        """In the long run, turns are `seconds` apart."""
        now = monotonic()
        self._turn_at = max(self._turn_at, now - _BURST * self._seconds) + self._seconds
        if self._turn_at > now:
            time.sleep(self._turn_at - now)

"""The calls of `once` that an attempt has under way.

An effect that has begun must have its result kept, or it happens again. So a task does not end
while one is under way, as it is when one of several tools asks a question while another pays.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from inspect import isawaitable
from typing import Any

from .._needs import Need, Waiter
from .loops import Latch


class Effects:
    __slots__ = ("names", "under_way")

    def __init__(self) -> None:
        #: Those that are under way or have given a result. One that raised may be tried again.
        self.names: set[str] = set()
        self.under_way: set[Effect] = set()

    def all_ended(self, *, is_cancelled: bool) -> Need:
        return _AllEnded(list(self.under_way), is_cancelled)


class Effect:
    """Ctrl-C can come anywhere in `begin` and `end`, so `end` may be called at any time."""

    __slots__ = ("_effects", "_has_ended", "_on_end", "_task", "name")

    def __init__(self, name: str) -> None:
        self.name = name
        self._effects: Effects | None = None
        self._task: asyncio.Task[None] | None = None
        self._has_ended = False
        self._on_end: list[Callable[[], None]] = []

    def begin(self, effects: Effects) -> None:
        self._effects = effects
        effects.names.add(self.name)
        effects.under_way.add(self)

    def end(self, *, has_failed: bool) -> None:
        if (effects := self._effects) is not None:
            if has_failed:
                effects.names.discard(self.name)
            effects.under_way.discard(self)
            self._has_ended = True
            for call in self._on_end.copy():
                call()

    def when_ended(self, call: Callable[[], None]) -> None:
        """`call` may be made twice."""
        self._on_end.append(call)
        if self._has_ended:
            call()

    async def perform(
        self, fn: Callable[[], Any], keep: Callable[[Any], None], is_pausing: Callable[[], bool]
    ) -> None:
        """A task group cancels its other tasks when one asks a question. `fn` outlasts that."""
        try:
            if not isawaitable(result := fn()):
                keep(result)
                self.end(has_failed=False)
                return
        except BaseException:
            self.end(has_failed=True)
            raise

        async def finish() -> None:
            keep(await result)

        task = self._task = asyncio.ensure_future(finish())
        task.add_done_callback(lambda _: self._end(task, result))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            if not is_pausing():
                task.cancel()
            raise
        task.result()

    def cancel(self) -> None:
        if self._task is not None:
            with suppress(RuntimeError):  # Its loop has closed.
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def _end(self, task: "asyncio.Task[None]", awaited: Any) -> None:
        if task.cancelled() and asyncio.iscoroutine(awaited):
            awaited.close()  # If it never started, that is nothing to warn about.
        self.end(has_failed=task.cancelled() or task.exception() is not None)


class _AllEnded(Need):
    """A cancellation is passed on to the effects, and raised once they have ended."""

    can_block = False
    is_concurrent = True

    def __init__(self, effects: list[Effect], is_cancelled: bool) -> None:
        self._effects = effects
        if is_cancelled:
            self._cancel()

    async def suspend(self, driver: Waiter) -> None:
        cancellation = None
        for effect in self._effects:
            has_ended = Latch(None if cancellation else self._cancel)
            effect.when_ended(has_ended.open)
            cancellation = await has_ended.wait() or cancellation
        if cancellation is not None:
            raise cancellation

    def _cancel(self) -> None:
        for effect in self._effects:
            effect.cancel()

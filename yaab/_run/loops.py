"""The event loop that sync callers share, and what has to be known about an async caller's."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from traceback import walk_stack
from typing import Any, Final, TypeVar

from .threads import Stop, new_bell, start_os_thread

T = TypeVar("T")

_RUNNER_CLOSE: Final = asyncio.Runner.close.__code__

#: How many shared loops are held up by the `invoke` that this code runs in.
_depth: ContextVar[int] = ContextVar("yaab_depth", default=0)


class SharedLoop:
    """Runs async nodes for sync callers until the process ends, so their clients stay usable.

    An async node that calls `invoke` holds its loop up. That call uses the loop one level deeper.
    """

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.loop = asyncio.new_event_loop()
        self._thread = threading.get_ident()

    def is_waiting_for_a_thread(self) -> bool:
        """Whether a node is blocking it with the likes of `Thread.join` or `Future.result`."""
        frame = sys._current_frames().get(self._thread)
        return frame is not None and frame.f_globals is vars(threading)


_shared: dict[int, SharedLoop] = {}
#: A child must not close its parent's loops, as the two share their selectors.
_inherited: list[SharedLoop] = []


def shared_loop(at_least: int = 0) -> SharedLoop:
    depth = max(_depth.get(), at_least)
    if depth not in _shared:
        bell, failures = new_bell(), list[Exception]()
        start_os_thread(lambda: _serve(depth, bell.ring, failures), "yaab-loop")
        while depth not in _shared:
            if bell.wait() and failures:
                raise failures[0]
    return _shared[depth]


def _serve(depth: int, tell: Callable[[], None], failures: list[Exception]) -> None:
    try:
        made = SharedLoop(depth)
        if _shared.setdefault(depth, made) is not made:
            made.loop.close()
    except Exception as error:
        failures.append(error)
        return
    finally:
        tell()
    while not made.loop.is_closed():
        # A task that a node left behind may stop the loop, which other runs still need.
        with suppress(SystemExit, KeyboardInterrupt):
            made.loop.run_forever()


def _forget_loops() -> None:
    _inherited.extend(_shared.values())
    _shared.clear()


os.register_at_fork(after_in_child=_forget_loops)


def avoid_running_loop() -> None:
    """If this is a shared loop, have what is started from the current context use a deeper one."""
    if (loop := asyncio._get_running_loop()) is not None:
        for shared in list(_shared.values()):
            if shared.loop is loop:
                _depth.set(shared.depth + 1)


def without_loop(call: Callable[..., T], *arguments: Any) -> T:
    """Hides this OS thread's running loop from `call`, which holds it up anyway.

    It sets a context variable, so it is for a context that is thrown away afterwards.
    """
    if (loop := asyncio._get_running_loop()) is None:
        return call(*arguments)
    avoid_running_loop()
    task = asyncio.current_task()
    try:
        if task is not None:
            asyncio._leave_task(loop, task)
        asyncio._set_running_loop(None)
        return call(*arguments)
    finally:
        try:
            _restore(loop, task)
        except BaseException:  # Ctrl-C.
            _restore(loop, task)
            raise


def _restore(loop: asyncio.AbstractEventLoop, task: "asyncio.Task[Any] | None") -> None:
    asyncio._set_running_loop(loop)
    if task is not None and asyncio.current_task() is None:
        asyncio._enter_task(loop, task)


def is_winding_down() -> bool:
    """Whether `asyncio.run` is clearing away what its coroutine has left behind."""
    return any(frame.f_code is _RUNNER_CLOSE for frame, _ in walk_stack(sys._getframe()))


def call_on(loop: asyncio.AbstractEventLoop, call: Callable[[], object]) -> None:
    """At once if this is the loop's own OS thread, and never if the loop has closed."""
    if asyncio._get_running_loop() is loop:
        call()
    else:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(call)


class Stoppable:
    """Cancels what is awaited in its block when `stop` is set, and raises the reason instead."""

    __slots__ = ("_has_cancelled", "_stop", "_task")

    def __init__(self, stop: Stop) -> None:
        self._stop, self._task, self._has_cancelled = stop, asyncio.current_task(), False

    def __enter__(self) -> None:
        self._stop.listeners[self._tell] = None
        if self._stop.reasons:
            self._tell()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        del self._stop.listeners[self._tell]
        task, self._task = self._task, None
        is_ours = task and self._has_cancelled and not task.uncancel()
        if is_ours and error_type is asyncio.CancelledError:
            self._stop.check()

    def _tell(self) -> None:
        if (task := self._task) is not None:
            with suppress(RuntimeError):  # The loop has closed.
                task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self._task is not None and not self._has_cancelled:
            self._has_cancelled = True
            self._task.cancel()


class _TellingFuture(asyncio.Future[None]):
    on_cancel: Callable[[], object]

    def cancel(self, msg: Any = None) -> bool:
        # Its task hears a turn of the loop later, when another node may have started.
        self.on_cancel()
        return super().cancel(msg)


class Latch:
    """A wait that no cancellation cuts short. `on_cancel` hears of the first one."""

    __slots__ = ("_future", "_is_open", "_loop", "_on_cancel")

    def __init__(self, on_cancel: Callable[[], object] | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_cancel = on_cancel
        self._future: asyncio.Future[None] | None = None
        self._is_open = False

    def open(self, *_: object) -> None:
        """From any OS thread."""
        call_on(self._loop, self._open)

    async def wait(self) -> BaseException | None:
        """Returns the first cancellation that came, for the caller to raise."""
        if (cancellation := await self._wait_once()) is not None:
            with ExitStack() as stack:
                # Or anyio would cancel at every turn of the loop, which takes a whole processor.
                if (anyio := sys.modules.get("anyio")) is not None:
                    stack.enter_context(anyio.CancelScope(shield=True))
                while not self._is_open:
                    await self._wait_once()
        return cancellation

    async def _wait_once(self) -> BaseException | None:
        try:
            if not self._is_open:
                future = self._future = _TellingFuture(loop=self._loop)
                future.on_cancel = self._cancel
                await future
        except GeneratorExit:
            raise
        except BaseException as cancellation:
            self._cancel()
            return cancellation
        finally:
            self._future = None
        return None

    def _cancel(self) -> None:
        on_cancel, self._on_cancel = self._on_cancel, None
        if on_cancel is not None:
            on_cancel()

    def _open(self) -> None:
        self._is_open = True
        if self._future is not None and not self._future.done():
            self._future.set_result(None)

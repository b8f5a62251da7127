"""Gives a run's events to whoever iterates over `stream` or `astream`."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from functools import partial
from typing import Any
from weakref import ref

from .._needs import require_asyncio
from .events import Event
from .loops import call_on
from .request import Request
from .runtime import Runtime
from .streamed import PARKED, StreamedRun
from .threads import new_bell

_any_node_can_emit = False


def expect_events_from_any_node() -> None:
    """A program that has `current_context` can emit from nodes that take no context."""
    global _any_node_can_emit
    _any_node_can_emit = True


class _Stream:
    """One call, which takes another run each time that its reader comes back late."""

    run: StreamedRun | None = None
    #: Whether the iterator is garbage. Python says so before it finalizes a generator.
    is_dropped = False
    _iterator: Callable[[], object]

    def __init__(self, runtime: Runtime, request: Request, kinds: frozenset[str]) -> None:
        self._runtime, self._request, self._kinds = runtime, request, kinds

    def read_through(self, iterator: Any, is_running: str) -> None:
        """`is_running` names the attribute that is true while somebody waits for an event."""
        self._iterator, self._is_running = ref(iterator, self._drop), is_running

    def next_run(self) -> StreamedRun | None:
        """None if the last one has ended the call. Raises what that raised."""
        runtime, request = self._runtime, self._request
        if (last := self.run) is not None:
            error, last.error = last.error, None
            if error is None:
                return None
            if not (last.was_let_go and isinstance(error, asyncio.CancelledError)):
                raise error
            request = request.continuing(last.head)
        is_private = not request.is_named and runtime.storage is runtime.default_storage
        start = partial(runtime.start, request)
        self.run = StreamedRun(start, self._kinds, self._is_asked_for, is_private=is_private)
        return self.run

    def forget(self) -> None:
        self.run, self._iterator = None, type(None)

    def _is_asked_for(self) -> bool:
        return getattr(self._iterator(), self._is_running, False)

    def _drop(self, _: object) -> None:
        self.is_dropped = True
        if self.run is not None:
            self.run.drop()


def stream(
    runtime: Runtime, request: Request, kinds: frozenset[str]
) -> Generator[Event, None, None]:
    # What a node emits is to arrive while it runs, so it cannot have the reader's OS thread.
    can_emit = _any_node_can_emit or runtime.program.topology.can_emit
    call = _Stream(runtime, request, kinds)
    iterator = _read(call, is_inline=not (can_emit and "custom" in kinds))
    call.read_through(iterator, "gi_running")
    return iterator


def astream(
    runtime: Runtime, request: Request, kinds: frozenset[str]
) -> AsyncGenerator[Event, None]:
    call = _Stream(runtime, request, kinds)
    iterator = _read_async(call)
    call.read_through(iterator, "ag_running")
    return iterator


def _read(call: _Stream, *, is_inline: bool) -> Generator[Event, None, None]:
    try:
        while (run := call.next_run()) is not None:
            events, items, item = run.events, run.events.items, PARKED
            while item is PARKED:
                run.step_here() if is_inline else run.step_on_thread()
                while True:
                    while not items:
                        bell = new_bell()
                        if events.await_item(bell.ring):
                            bell.wait()
                    if type(item := items.popleft()) is not Event:
                        break
                    run.was_read = True
                    yield item
    except BaseException:
        if call.run is not None and not call.is_dropped and not sys.is_finalizing():
            call.run.close()
        raise
    finally:
        call.forget()


async def _read_async(call: _Stream) -> AsyncGenerator[Event, None]:
    require_asyncio()
    try:
        while (run := call.next_run()) is not None:
            events, items, item = run.events, run.events.items, PARKED
            while item is PARKED:
                run.step_on_loop()
                assert events.loop is not None
                while True:
                    while not items:
                        has_come = events.loop.create_future()
                        if events.await_item(partial(_resolve, has_come)):
                            await has_come
                    if type(item := items.popleft()) is not Event:
                        break
                    run.was_read = True
                    yield item
    except BaseException:
        if call.run is not None and not call.is_dropped:
            await call.run.aclose()
        raise
    finally:
        call.forget()


def _resolve(future: "asyncio.Future[None]") -> None:
    if (loop := future.get_loop()) is not asyncio._get_running_loop():
        call_on(loop, partial(_resolve, future))
    elif not future.done():
        future.set_result(None)

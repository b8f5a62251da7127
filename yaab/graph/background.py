"""The handle of a submitted run, and the worker that runs such runs."""

import asyncio
import signal
import threading
from collections.abc import Awaitable
from contextlib import ExitStack
from contextvars import copy_context
from datetime import timedelta
from typing import Any, Self

from .._needs import Work
from .._run.drivers import FOR_ASYNC_CALLERS, drive
from .._run.durations import seconds_of
from .._run.runtime import Runtime
from .._thread.views import GraphResult
from .._worker.dispatch import Dispatcher
from .._worker.posting import Receipt
from .._worker.results import Outcome
from ..exceptions import InvalidArgumentError


class RunHandle:
    """A run that was submitted. It belongs to the workers, and goes on whatever becomes of this.

    To get the handle in another process, submit again with the same `key`.

    Attributes:
        thread_id: The id of the run's thread.
    """

    __slots__ = ("_outcome", "_runtime", "thread_id")

    def __init__(self, runtime: Runtime, thread_id: str, receipt: Receipt) -> None:
        self.thread_id = thread_id
        self._runtime = runtime
        self._outcome = Outcome(runtime, thread_id, receipt)

    def __repr__(self) -> str:
        return f"RunHandle(thread_id={self.thread_id!r})"

    def result(self, timeout: float | timedelta | None = None) -> GraphResult:
        """Wait until the run ends or opens a question. It waits through sleeps and receives.

        Raises RunFailedError or RunCancelledError if that is how the run ended, and
        InvalidAnswerError for a submitted answer that its question refused. After `timeout` it
        raises WaitTimeoutError, and the run goes on.
        """
        return drive(self._wait(timeout))

    async def aresult(self, timeout: float | timedelta | None = None) -> GraphResult:
        """Wait for the run as `result` does, without blocking the event loop."""
        return await FOR_ASYNC_CALLERS.finish(self._wait(timeout))

    def _wait(self, timeout: float | timedelta | None) -> Work[GraphResult]:
        seconds = None if timeout is None else seconds_of("timeout", timeout)
        return self._runtime.with_classes(self._outcome.wait(seconds))


class Worker:
    """Runs what is queued, due or abandoned among one graph's threads. `app.worker` makes one.

        with app.worker():  # In the background. `async with` runs it on the current event loop.
            ...
        app.worker().run()  # In the foreground, until SIGTERM or Ctrl-C.

    When it stops it takes no more, waits for its runs through the grace period, and hands the rest
    over to other workers. It can be started once.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._is_started = False
        self._thread: threading.Thread | None = None
        self._task: asyncio.Task[BaseException | None] | None = None
        self._failure: BaseException | None = None

    def run(self) -> None:
        """Work until SIGTERM, Ctrl-C or `stop`. A second signal ends the grace period at once."""
        serving = self._serving()
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                for number in signal.SIGINT, signal.SIGTERM:
                    handlers.callback(signal.signal, number, signal.getsignal(number))
                    signal.signal(number, self._on_signal)
            _raise(drive(_awaiting(serving)))

    def stop(self) -> None:
        """Have it stop, from any OS thread, without waiting. A second call ends its grace."""
        self._dispatcher.stop()

    def __enter__(self) -> Self:
        arguments = (self._serve_in_background, self._serving())
        self._thread = threading.Thread(None, copy_context().run, "yaab-worker", arguments)
        self._thread.daemon = True
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        assert self._thread is not None
        self.stop()
        try:
            self._thread.join()
        except BaseException:
            self.stop()
            self._thread.join()
            raise
        _raise(self._failure)

    async def __aenter__(self) -> Self:
        self._task = asyncio.ensure_future(self._serving())
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._task is not None
        self.stop()
        try:
            _raise(await asyncio.shield(self._task))
        except asyncio.CancelledError:
            self.stop()
            await asyncio.wait([self._task])
            raise

    def _serving(self) -> Awaitable[BaseException | None]:
        if self._is_started:
            raise InvalidArgumentError("this worker was started before; make another with worker()")
        self._is_started = True
        return self._dispatcher.serve()

    def _serve_in_background(self, serving: Awaitable[BaseException | None]) -> None:
        try:
            self._failure = drive(_awaiting(serving))
        except BaseException as error:
            self._failure = error

    def _on_signal(self, number: int, _: object) -> None:
        """A third is the system's to handle, as a sync node may never return."""
        if self._dispatcher.is_stopping:
            signal.signal(number, signal.SIG_DFL)
        self.stop()


def _awaiting(awaitable: Awaitable[Any]) -> Work[Any]:
    """Driven, it runs on the event loop that `invoke` uses, which async clients may be tied to."""
    return (yield awaitable)


def _raise(error: BaseException | None) -> None:
    if error is not None:
        raise error

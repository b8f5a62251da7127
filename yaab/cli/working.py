"""The `worker` command."""

import asyncio
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from datetime import UTC, datetime
from math import inf
from queue import Empty, SimpleQueue
from time import monotonic
from traceback import format_exception_only
from typing import Any, Self

from .._distribution import COMMAND
from .._run.drivers import drive
from .._run.loops import shared_loop
from .._thread.lifecycle import Call
from .._worker.dispatch import Dispatcher
from .._worker.following.writing import KEEP_SECONDS
from .._worker.recovery import Ending, Recovery
from ..exceptions import InvalidAnswerError, RunCancelledError, StorageError
from ..graph import CompiledGraph
from .apps import load_with_store, require_name
from .deps import deps_from
from .terminal import Exit, clock, safe, to_json, warn, without_passwords

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_CONCURRENCY = 100
_GRACE_SECONDS = 10.0
#: After a second signal, async nodes have this long to stop. Nothing can stop a sync one.
_HAND_OVER_SECONDS = 1.5
_SIGNAL_CHECK_SECONDS = 0.25


def worker(arguments: Namespace) -> Exit:
    app = load_with_store(arguments)
    for flag in "concurrency", "grace", "keep-events":
        if vars(arguments)[flag.replace("-", "_")] is not None:
            require_name(app, f"--{flag}")
    work = _recover if app.name is None else _dispatch
    with _Stop() as stop:
        report = _Report(arguments.json, stop.ask)
        with deps_from(arguments.deps, stop.ask) as deps, redirect_stdout(sys.stderr):
            recovery = work(app, deps, arguments, stop, report)
    if report.failure is not None:
        raise report.failure
    has_failed = report.has_failed or recovery.has_refused
    return Exit.FAILED if arguments.once and has_failed else Exit.OK


def _dispatch(
    app: CompiledGraph, deps: Any, arguments: Namespace, stop: "_Stop", report: "_Report"
) -> Recovery:
    """As `app.worker` does. This OS thread only waits, so that no node can hold up a signal."""
    runtime = app.runtime.for_async_callers()
    runtime.storage.mailbox  # noqa: B018  It raises for a checkpointer that has none.
    recovery = Recovery(runtime, deps, arguments.max_concurrency, needs_deps=True)
    concurrency = arguments.concurrency or _CONCURRENCY
    grace = _GRACE_SECONDS if arguments.grace is None else arguments.grace
    keep = arguments.keep_events or KEEP_SECONDS
    dispatcher = Dispatcher(runtime, recovery, concurrency, grace, report, keep, arguments.interval)
    if not arguments.once:
        warn(f"running the threads of the graph {app.name!r}, up to {concurrency:,} at a time")
    stop.call_when_asked(dispatcher.stop)
    serve = dispatcher.serve(until_idle=arguments.once)
    serving = asyncio.run_coroutine_threadsafe(serve, shared_loop().loop)
    ended: SimpleQueue[None] = SimpleQueue()
    serving.add_done_callback(lambda _: ended.put(None))
    try:
        _wait_on(ended, inf)
    except SystemExit:
        dispatcher.stop()
        _wait_on(ended, _HAND_OVER_SECONDS)
        if not serving.done():  # Leaving the deps would make the nodes that still run fail.
            stop.end_process()
        raise
    if (fatal := serving.result()) is not None:
        raise fatal
    return recovery


def _recover(
    app: CompiledGraph, deps: Any, arguments: Namespace, stop: "_Stop", report: "_Report"
) -> Recovery:
    """A graph with no name has no queue and no timers on the store, only abandoned threads."""
    recovery = Recovery(app.runtime, deps, arguments.max_concurrency, needs_deps=True)
    if not arguments.once:
        warn(
            f"looking for abandoned threads of {arguments.app} every {arguments.interval:g} s; "
            "to run queued and waiting threads too, the graph needs a name"
        )
    while True:
        try:
            for thread_id in recovery.abandoned_ids():
                if stop.is_asked:
                    break
                if (ending := drive(recovery.recover(thread_id))) is not None:
                    report(thread_id, ending, Call.RECOVER)
        except StorageError as error:
            if arguments.once:
                raise
            warn(f"{error}; trying again")
        if arguments.once or stop.wait(arguments.interval):
            return recovery


def _wait_on(wakeups: SimpleQueue[None], seconds: float) -> None:
    """In short waits: a signal that comes just before one, or to another OS thread, ends none."""
    deadline = monotonic() + seconds
    while (left := deadline - monotonic()) > 0:
        with suppress(Empty):
            return wakeups.get(timeout=min(left, _SIGNAL_CHECK_SECONDS))
    return None


class _Stop:
    """A first signal asks to stop, a second hands the runs over, and a third kills at once."""

    def __init__(self) -> None:
        self.is_asked = False
        self._urged_by: int | None = None
        self._listeners: list[Callable[[], None]] = []
        # Unlike an Event, this is safe to use from a signal handler.
        self._wakeup: SimpleQueue[None] = SimpleQueue()

    def __enter__(self) -> Self:
        _on_stop_signals(self._on_first_signal)
        return self

    def __exit__(self, *_: object) -> None:
        self.end_process()

    def ask(self) -> None:
        """From any OS thread."""
        self.is_asked = True
        self._wakeup.put(None)
        with suppress(IndexError):
            self._listeners.pop()()

    def call_when_asked(self, listener: Callable[[], None]) -> None:
        self._listeners.append(listener)
        if self.is_asked:
            self.ask()

    def wait(self, seconds: float) -> bool:
        _wait_on(self._wakeup, seconds)
        return self.is_asked

    def end_process(self) -> None:
        """By the second signal, if there was one."""
        if self._urged_by is not None:
            signal.raise_signal(self._urged_by)

    def _on_first_signal(self, *_: object) -> None:
        self.ask()
        _on_stop_signals(self._on_second_signal)
        with suppress(OSError):
            notice = "stopping after the runs in hand; signal again to hand them over"
            os.write(2, f"{COMMAND}: {notice}\n".encode())

    def _on_second_signal(self, number: int, *_: object) -> None:
        _on_stop_signals(signal.SIG_DFL)
        self._urged_by = number
        raise SystemExit(128 + number)


def _on_stop_signals(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


class _Report:
    """Prints a line for each run as it stops. If it cannot, it calls `stop`."""

    def __init__(self, in_json: bool, stop: Callable[[], None]) -> None:
        self._in_json, self._stop = in_json, stop
        # What nodes print is sent elsewhere afterwards.
        self._output = sys.stdout
        self.has_failed = False
        self.failure: OSError | None = None

    def __call__(self, thread_id: str, ending: Ending, call: Call) -> None:
        now, error = datetime.now(UTC), None
        if isinstance(ending, RunCancelledError):
            status = "cancelled"
        elif isinstance(ending, Exception):
            self.has_failed = True
            status = "paused" if isinstance(ending, InvalidAnswerError) else "failed"
            error = without_passwords("".join(format_exception_only(ending)).strip())
        else:
            status = ending.status
        if self._in_json:
            line = to_json({"time": now, "thread_id": thread_id, "status": status, "error": error})
        else:
            verb, cause = "recovered" if call is Call.RECOVER else "ran", error and f" with {error}"
            line = safe(f"{clock(now)}  {verb} {thread_id!r}: {status}{cause or ''}")
        try:
            self._output.write(f"{line}\n")
            self._output.flush()
        except OSError as failure:
            self.failure = failure
            self._stop()

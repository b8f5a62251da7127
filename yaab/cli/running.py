"""The commands that need the user's graph: `resume`, `worker` and `draw`."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from datetime import UTC, datetime
from queue import Empty, SimpleQueue
from traceback import format_exception_only
from typing import Any

from .._run.drivers import drive
from .._storage.foreign import storage_of
from .._storage.loading import Checkpoint, check_thread_id
from .._worker.recovery import Recovery
from ..exceptions import StepLimitError, StorageError, ThreadBusyError, ThreadStateError
from ..graph import CompiledGraph, GraphResult
from .apps import load, load_graph, load_with_store, users_code
from .fetching import UnknownThread
from .reading import say_thread
from .snapshots import questions_of, run_fields
from .terminal import CommandError, Exit, clock, say, to_json, warn, without_passwords

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def draw(arguments: Namespace) -> None:
    for line in load_graph(arguments.app).to_mermaid().rstrip("\n").split("\n"):
        say(line)


def resume(arguments: Namespace) -> Exit:
    app, thread_id = load_with_store(arguments), check_thread_id(arguments.thread)
    # Without this, `invoke` would start a new run under a mistyped id.
    options = _answers_for(_newest(app, thread_id), arguments)
    if arguments.max_supersteps is not None:
        options["max_supersteps"] = arguments.max_supersteps
    deps = arguments.deps and load(arguments.deps)
    with users_code(f"thread {thread_id!r} failed; `yaab resume` with no answer continues it"):
        try:
            result = app.invoke(
                thread_id=thread_id, deps=deps, max_concurrency=arguments.max_concurrency, **options
            )
        except (StepLimitError, StorageError, ThreadBusyError, ThreadStateError) as error:
            raise CommandError(str(error)) from None
    say_thread(_newest(app, thread_id), arguments.json)
    return Exit.PAUSED if result.interrupted else Exit.OK


def _newest(app: CompiledGraph, thread_id: str) -> Checkpoint:
    if (checkpoint := storage_of(app.checkpointer).load(thread_id)) is None:
        raise UnknownThread(thread_id)
    return checkpoint


def _answers_for(stored: Checkpoint, arguments: Namespace) -> dict[str, Any]:
    """The runtime refuses the same, but its advice is about Python's arguments."""
    if "answer" not in arguments and arguments.answers is None:
        return {}
    thread, status = f"thread {stored.thread_id!r}", stored.current_status()
    if status != "paused":
        advice = "; resume it with no answer" if status in ("failed", "abandoned") else ""
        raise CommandError(f"{thread} is {status}, so it has no question to answer{advice}")
    ids = [question["id"] for question in questions_of(run_fields(stored.fields()), type)]
    if arguments.answers is None and len(ids) <= 1:
        return {"resume": arguments.answer}
    if arguments.answers is not None and arguments.answers.keys() <= set(ids):
        return {"answers": arguments.answers}
    raise CommandError(
        f"the open questions of {thread} are {', '.join(ids) or 'none'}; "
        """answer them by id, with --answers '{"ID": VALUE}'"""
    )


def worker(arguments: Namespace) -> Exit:
    app = load_with_store(arguments)
    deps = arguments.deps and load(arguments.deps)
    stop = _Stop()
    if not arguments.once:
        warn(f"looking for abandoned threads of {arguments.app} every {arguments.interval:g} s")
    has_failures = False
    while True:
        try:
            for thread_id, outcome in _recover(app, deps, arguments.max_concurrency, stop):
                has_failures |= isinstance(outcome, Exception)
                _report(thread_id, outcome, arguments.json)
        except StorageError as error:
            if arguments.once:
                raise
            warn(f"{error}; trying again")
        if arguments.once:
            return Exit.FAILED if has_failures else Exit.OK
        if stop.wait(arguments.interval):
            return Exit.OK


class _Stop:
    """Raising from a signal would mark the thread in hand as failed, which no worker recovers."""

    def __init__(self) -> None:
        self.is_asked = False
        # Unlike an Event, this is safe to use from a signal handler.
        self._wakeup: SimpleQueue[None] = SimpleQueue()
        for number in _STOP_SIGNALS:
            signal.signal(number, self._ask)

    def wait(self, seconds: float) -> bool:
        with suppress(Empty):
            self._wakeup.get(timeout=seconds)
        return self.is_asked

    def _ask(self, *_: object) -> None:
        self.is_asked = True
        self._wakeup.put(None)
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):
            os.write(2, b"yaab: stopping after any thread in hand; signal again to stop at once\n")


def _recover(
    app: CompiledGraph, deps: Any, max_concurrency: int | None, stop: _Stop
) -> Iterator[tuple[str, GraphResult | Exception]]:
    """A thread at a time, to report each as it ends and to stop between two."""
    recovery = Recovery(app.runtime, deps, max_concurrency)
    while not stop.is_asked:
        with redirect_stdout(sys.stderr):
            recovered = drive(recovery.recover_one())
        if recovered is None:
            return
        yield recovered


def _report(thread_id: str, outcome: GraphResult | Exception, in_json: bool) -> None:
    now, error = datetime.now(UTC), None
    if isinstance(outcome, Exception):
        status, error = "failed", without_passwords("".join(format_exception_only(outcome)).strip())
    else:
        status = "paused" if outcome.interrupted else "done"
    if in_json:
        print(to_json({"time": now, "thread_id": thread_id, "status": status, "error": error}))
    else:
        say(f"{clock(now)}  recovered {thread_id!r}: {status}{f' with {error}' if error else ''}")
    sys.stdout.flush()

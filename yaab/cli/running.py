"""The commands that need the user's graph: `resume`, `worker` and `draw`."""

import os
import signal
import sys
from argparse import Namespace
from contextlib import redirect_stdout, suppress
from datetime import UTC, datetime
from queue import Empty, SimpleQueue
from traceback import format_exception_only
from typing import Any, Self

from .._run.drivers import drive
from .._storage.foreign import storage_of
from .._storage.loading import Checkpoint, check_thread_id
from .._worker.recovery import Recovery
from ..exceptions import (
    InvalidAnswerError,
    StepLimitError,
    StorageError,
    ThreadBusyError,
    ThreadStateError,
)
from ..graph import CompiledGraph, GraphResult
from .apps import load, load_graph, load_with_store, users_code
from .fetching import UnknownThread
from .reading import say_thread
from .snapshots import questions_of, run_fields
from .terminal import CommandError, Exit, clock, say, to_json, warn, without_passwords

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Their messages need no traceback.
_EXPLAINED = (InvalidAnswerError, StepLimitError, StorageError, ThreadBusyError, ThreadStateError)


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
        except _EXPLAINED as error:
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
    ids = [question["id"] for question in questions_of(run_fields(stored.fields()), type)]
    has_stopped = status in ("failed", "cancelled", "abandoned")
    if has_stopped and arguments.answers:  # They may correct answers that were given before.
        return {"answers": arguments.answers}
    if status != "paused" and not (has_stopped and ids):
        advice = "; resume it with no answer" if has_stopped else ""
        raise CommandError(f"{thread} is {status}, so it has no question to answer{advice}")
    if arguments.answers is None and len(ids) <= 1 and not has_stopped:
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
    recovery = Recovery(app.runtime, deps, arguments.max_concurrency, needs_deps=True)
    with _Stop() as stop:
        if not arguments.once:
            warn(f"looking for abandoned threads of {arguments.app} every {arguments.interval:g} s")
        while True:
            try:
                is_sound = _make_a_pass(recovery, stop, arguments.json)
            except StorageError as error:
                if arguments.once:
                    raise
                warn(f"{error}; trying again")
            if arguments.once:
                return Exit.OK if is_sound else Exit.FAILED
            if stop.wait(arguments.interval):
                return Exit.OK


class _Stop:
    """A first signal asks to stop, a second hands the thread over, and a third kills at once."""

    def __init__(self) -> None:
        self.is_asked = False
        self._urged_by: int | None = None
        # Unlike an Event, this is safe to use from a signal handler.
        self._wakeup: SimpleQueue[None] = SimpleQueue()

    def __enter__(self) -> Self:
        _on_stop_signals(self._ask)
        return self

    def __exit__(self, *_: object) -> None:
        if self._urged_by is not None:
            signal.raise_signal(self._urged_by)

    def wait(self, seconds: float) -> bool:
        with suppress(Empty):
            self._wakeup.get(timeout=seconds)
        return self.is_asked

    def _ask(self, *_: object) -> None:
        self.is_asked = True
        self._wakeup.put(None)
        _on_stop_signals(self._urge)
        with suppress(OSError):
            os.write(2, b"yaab: stopping after any thread in hand; signal again to hand it over\n")

    def _urge(self, number: int, *_: object) -> None:
        _on_stop_signals(signal.SIG_DFL)
        self._urged_by = number
        raise SystemExit(128 + number)


def _on_stop_signals(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


def _make_a_pass(recovery: Recovery, stop: _Stop, in_json: bool) -> bool:
    """A thread at a time, to report each as it ends and to stop between two. False for failures."""
    is_sound = True
    for thread_id in recovery.abandoned_ids():
        if stop.is_asked:
            break
        with redirect_stdout(sys.stderr):
            ending = drive(recovery.recover(thread_id))
        if ending is not None:
            is_sound &= not isinstance(ending, Exception)
            _report(thread_id, ending, in_json)
    return is_sound and not recovery.has_refused


def _report(thread_id: str, outcome: GraphResult | Exception, in_json: bool) -> None:
    now, error = datetime.now(UTC), None
    if isinstance(outcome, Exception):
        status = "paused" if isinstance(outcome, InvalidAnswerError) else "failed"
        error = without_passwords("".join(format_exception_only(outcome)).strip())
    else:
        status = outcome.status
    if in_json:
        print(to_json({"time": now, "thread_id": thread_id, "status": status, "error": error}))
    else:
        say(f"{clock(now)}  recovered {thread_id!r}: {status}{f' with {error}' if error else ''}")
    sys.stdout.flush()

"""The commands `resume` and `draw`."""

from argparse import Namespace
from typing import Any

from .._distribution import COMMAND
from .._storage.loading import Checkpoint
from ..exceptions import (
    InvalidAnswerError,
    RunCancelledError,
    StepLimitError,
    StorageError,
    ThreadBusyError,
    ThreadStateError,
)
from .apps import load_graph, load_with_store, newest_of, users_code
from .deps import deps_from
from .reading import say_thread
from .snapshots import run_fields
from .terminal import CommandError, Exit, say
from .waits import questions_of

# Their messages need no traceback.
_EXPLAINED = (
    InvalidAnswerError,
    RunCancelledError,
    StepLimitError,
    StorageError,
    ThreadBusyError,
    ThreadStateError,
)


def draw(arguments: Namespace) -> None:
    for line in load_graph(arguments.app).to_mermaid().rstrip("\n").split("\n"):
        say(line)


def resume(arguments: Namespace) -> Exit:
    app, thread_id = load_with_store(arguments), arguments.thread
    # Without this, `invoke` would start a new run under a mistyped id.
    _check_resumable(stored := newest_of(app, thread_id))
    options = answers_for(stored, arguments) | {"labels": arguments.labels}
    if arguments.max_supersteps is not None:
        options["max_supersteps"] = arguments.max_supersteps
    with (
        deps_from(arguments.deps) as deps,
        users_code(f"thread {thread_id!r} failed; `{COMMAND} resume` with no answer continues it"),
    ):
        try:
            result = app.invoke(
                thread_id=thread_id, deps=deps, max_concurrency=arguments.max_concurrency, **options
            )
        except _EXPLAINED as error:
            raise CommandError(str(error)) from None
    say_thread(app.runtime.storage, newest_of(app, thread_id), arguments.json)
    return Exit.OK if result.status == "done" else Exit.UNFINISHED


def _check_resumable(stored: Checkpoint) -> None:
    thread, status = f"thread {stored.thread_id!r}", stored.current_status()
    if status == "queued":
        raise CommandError(
            f"{thread} is queued; `{COMMAND} worker` runs its requests, "
            f"and `{COMMAND} cancel` drops them"
        )
    if "is_unborn" in run_fields(stored.fields()):
        raise CommandError(
            f"{thread} is {status} and has had no run to continue; "
            f"start one with `{COMMAND} submit`"
        )


def answers_for(stored: Checkpoint, arguments: Namespace) -> dict[str, Any]:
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

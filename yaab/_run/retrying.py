"""Tells a call that repeats the inputs of a thread's unfinished run from one with new inputs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._program.program import Program
from .._program.states import State
from .._storage.loading import Checkpoint
from .._thread.graphs import is_migrated
from .._thread.sameness import is_same
from ..exceptions import SerializationError, ThreadStateError
from .request import Request


def digest_of_inputs(program: Program, inputs: State) -> int:
    """As they were given, since validation may make up an id or a time.

    A schema may take a value that cannot be saved as it is, such as a generator. The digest then
    covers only the others, and is negative.
    """
    digest: Callable[[Any], int] = program.engine.digest
    try:
        return digest(inputs)
    except SerializationError:
        savable = {}
        for key, value in inputs.items():
            with suppress(SerializationError):
                savable[key] = digest(value)
        return ~digest([len(inputs), savable])


def is_retry(program: Program, request: Request, stored: Checkpoint) -> bool:
    inputs, fields = request.inputs or {}, stored.fields()
    if "inputs" in fields:
        digest = digest_of_inputs(program, inputs)
        if digest == fields["inputs"] < 0:
            raise ThreadStateError(
                f"thread {stored.thread_id!r} has an unfinished run, and these inputs cannot be "
                "compared with that run's, as some cannot be saved the way they are given; call "
                "with no inputs to continue it, or abandon that run with restart=True"
            )
        return bool(digest == fields["inputs"])
    # Format 2 and upstream kept no digest. There the inputs must still be found in the state.
    with suppress(SerializationError):
        state = fields.get("state")
        if inputs and type(state) is dict and inputs.keys() <= state.keys():
            kept = {key: state[key] for key in inputs}
            kept = program.engine.materialize(kept) if stored.tagged else kept
            return is_same(program.engine, inputs, kept)
    return False


def refuse_a_retry_in_new_form(program: Program, stored: Checkpoint) -> None:
    """For other inputs on a run that has broken off. Starting over could repeat its effects."""
    if is_migrated(program, stored.fields()):
        raise ThreadStateError(
            f"thread {stored.thread_id!r} has an unfinished run from before a migration, so these "
            "inputs may be that run's in their new form; call with no inputs to continue it, or "
            "abandon that run with restart=True"
        )

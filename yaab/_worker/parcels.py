"""Inputs as the store keeps them until a worker starts their run, which newer code may do."""

from typing import Any, Final, NotRequired, TypedDict

from .._core import decode_checkpoint
from .._needs import Work
from .._program.program import Program
from .._program.states import State
from .._run.request import Request, as_dict
from .._run.runtime import Runtime
from .._storage.loading import Checkpoint
from .._storage.storage import Storage
from .._thread.graphs import refuse_versions, version_of
from .._values import Overwrite
from .posting import MAX_REQUEST_BYTES, frame_of

_ABSENT: Final = object()


class Parcel(TypedDict):
    #: A frame of them as they were given.
    inputs: bytes
    #: Those of the graph that they were given to and of its subgraphs, as a snapshot has them.
    versions: NotRequired[dict[str, int]]
    #: A frame of what the schema made of them: the values of a run's first state that are not
    #: theirs, and if they have aliases, the inputs by the fields' names.
    start: NotRequired[bytes]


def pack(program: Program, request: Request, *, is_first: bool) -> Parcel:
    """Where they do not depend on the thread, it is the caller who hears that they are invalid."""
    given, inputs = {} if request.given is None else request.given, request.inputs or {}
    parcel: Parcel = {"inputs": frame_of(given, "inputs", MAX_REQUEST_BYTES)}
    if program.versions is not None:
        parcel["versions"] = program.versions
    if not program.multi_turn:
        state = program.initial_state(inputs, "the inputs", request.given)
    else:
        state = program.next_turn(None, inputs, request.given) if is_first else inputs
    named = inputs if program.schema is None else program.schema.by_name(inputs)
    made = {key: value for key, value in state.items() if named.get(key, _ABSENT) is not value}
    if made or named.keys() != inputs.keys():
        start = [made, None if named.keys() == inputs.keys() else named]
        parcel["start"] = frame_of(start, "inputs", 3 * MAX_REQUEST_BYTES)
    return parcel


def unpack(
    runtime: Runtime, parcel: Parcel, title: str, stored: Checkpoint | None
) -> Work[tuple[Any, State]]:
    """The inputs, fitted to this code, and those of them that are to be set aside.

    `stored` is their thread. Raises MigrationError.
    """
    program, storage = runtime.program, runtime.storage
    refuse_versions(program, versions := parcel.get("versions", {}), title)
    version = versions.get("", 1)
    inputs = as_dict("inputs", given := decode_checkpoint(parcel["inputs"]))
    if version == program.version.number and all(map(program.has_key, inputs)):
        return given, {}
    from .._thread.deploys.inputs import migrated_inputs

    made, named = decode_checkpoint(parcel["start"]) if "start" in parcel else ({}, None)
    inputs = named or inputs
    state = {k: v.value if type(v) is Overwrite else v for k, v in inputs.items()} | made
    is_update = program.multi_turn and stored is not None and "is_unborn" not in stored.fields()
    if is_update and stored is not None:
        earlier = yield storage.calling(_last_step_under, version, storage, stored.thread_id)
        snapshot = {"state": {}} if earlier is None else earlier.graph_snapshot()
        aside = {key: values[0] for key, values in snapshot.get("set_aside", {}).items()}
        if snapshot["state"] or version == program.version.number:
            state = aside | snapshot["state"]
    fitted = migrated_inputs(program, title, version, inputs, state, is_update=is_update)
    lost = inputs.keys() - fitted.keys() if version == program.version.number else ()
    values = inputs if is_update else state
    return given if fitted is inputs else fitted, {k: values[k] for k in lost if k in values}


def _last_step_under(version: int, storage: Storage, thread_id: str) -> Checkpoint | None:
    """A chat may have been migrated for an earlier turn. This blocks."""
    steps = storage.backwards(thread_id)
    return next((step for step in steps if version_of(step.fields()) == version), None)

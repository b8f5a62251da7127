"""Tries this code on stored threads and schedules. It writes nothing, and runs no node."""

from collections.abc import Iterator

from .._needs import Work
from .._program.roster import marks_in
from .._run.delivery import Delivery
from .._run.request import as_dict
from .._run.runtime import Runtime
from .._run.turns import state_left_by
from .._storage.loading import Checkpoint
from .._thread.deploys.rehearsing import rehearse
from .._thread.deploys.renaming import new_path
from .._thread.graphs import refuse_newer
from .._thread.letters import INPUTS, of_kind
from .._thread.lifecycle import STATUSES, status_of_run
from .ownership import foreign_node
from .parcels import Parcel, unpack


def unfinished_ids(runtime: Runtime) -> Iterator[str]:
    """Of any graph. A chat is never finished. This blocks."""
    storage = runtime.storage
    for status in [None] if runtime.program.multi_turn else sorted({*STATUSES} - {"done"}):
        yield from (thread.thread_id for thread in storage.threads(status))


def check_thread(runtime: Runtime, thread_id: str) -> Work[bool]:
    """Raises what would stop the thread. False if it is another graph's, or is gone."""
    program, delivery = runtime.program, Delivery(runtime.storage, thread_id)
    yield from delivery.fetch()
    if (stored := (yield from delivery.load())) is None or not _is_ours(runtime, stored):
        return False
    fields = stored.fields()
    refuse_newer(program, fields, thread_id)
    for letter in of_kind(delivery.live(fields), INPUTS):
        parcel: Parcel = letter.body  # type: ignore[assignment]
        yield from check_inputs(runtime, parcel, f"a request for thread {thread_id!r}", stored)
    if "is_unborn" in fields:
        return True
    if status_of_run(fields) != "done":
        rehearse(program, stored.graph_snapshot(), thread_id)
    elif program.multi_turn:
        program.add_new_keys(state_left_by(program, stored, stored.snapshot(), is_restart=False))
    return True


def check_inputs(
    runtime: Runtime, parcel: Parcel, title: str, stored: Checkpoint | None
) -> Work[None]:
    given, _ = yield from unpack(runtime, parcel, title, stored)
    if not runtime.program.multi_turn:
        runtime.program.initial_state(as_dict("inputs", given), title, given)


def _is_ours(runtime: Runtime, stored: Checkpoint) -> bool:
    """A thread with no name may be from before the graph had one. In doubt, it is checked."""
    program, fields = runtime.program, stored.fields()
    if "graph" in fields or program.name is None:
        return bool(fields.get("graph") == program.name)
    if "nodes" not in fields or (node := foreign_node(program, fields)) is None:
        return True
    has_a_node_of_ours = not marks_in(fields["nodes"]).isdisjoint(program.roster.marks.values())
    return has_a_node_of_ours or new_path(program, node) != node

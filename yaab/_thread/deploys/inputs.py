"""Fits inputs that other code has queued to this code."""

from ..._program.program import Program
from ..._program.states import State, changed_keys
from ..._values import Overwrite
from .dropping import refuse_a_rename
from .migration import Migration, Unsure, change_since


def migrated_inputs(
    program: Program, title: str, version: int, inputs: State, state: State, *, is_update: bool
) -> State:
    """`state` is of that version too. It is the one that the inputs would have started a run with,
    or with `is_update`, the one that a chat's turn would have folded them into.
    """
    if version == program.version.number:
        if old := [key for key in state if not program.has_key(key)]:
            refuse_a_rename(program, title, state, old)
        kept = {key: value for key, value in inputs.items() if key not in old}
        return inputs if len(kept) == len(inputs) else kept
    migration = Migration(program, change_since(program, version, title) or dict, state)
    try:
        return migration.update(inputs) if is_update else _first_inputs(program, migration, inputs)
    except Unsure as unsure:
        remedy = "have the older code run it, or cancel the thread and submit it again"
        raise unsure.refusal(title, "its input", remedy) from unsure.__cause__


def _first_inputs(program: Program, migration: Migration, inputs: State) -> State:
    after = {key: value for key, value in migration.after.items() if program.has_key(key)}
    changed = changed_keys(migration.before, after)
    made = {key: after[key] for key in changed if key in after}
    if not all(map(program.takes, made)):  # The `input_schema` would not let it in.
        for key in filter(inputs.__contains__, changed):
            raise Unsure(key)
    made = {key: Overwrite(value) for key, value in made.items() if program.takes(key)}
    if not made and inputs.keys().isdisjoint(changed):
        return inputs
    return {key: value for key, value in inputs.items() if key not in changed} | made

"""Refuses siblings' updates where folding them would drop all but one in silence."""

import logging
from itertools import chain, filterfalse
from operator import itemgetter

from .._program.commands import Update
from .._program.program import Program
from .._program.states import CONVERTED
from .._thread.sameness import is_same
from .._values import Overwrite
from ..exceptions import InvalidUpdateError
from .scope import Scope

log = logging.getLogger("yaab.graph")


def refuse_conflicts(scope: Scope) -> None:
    """No task is discarded, so the stored updates can be folded once the key has a reducer."""
    conflict = find_conflict(scope.program, scope.updates, scope.authors)
    if conflict := conflict or _conflict_in_parent(scope):
        key, *tasks = conflict
        first, second = (_describe(scope, task) for task in tasks)
        if "inputs" not in scope.run.recorder.tracker.snapshot:
            # Format 2 or upstream stored this run, and it ends by the rule that it began under.
            log.warning("%s overwrites what %s wrote to key %r", second, first, key)
            return
        raise InvalidUpdateError(
            f"{first} and {second} wrote different values to key {key!r} in one superstep, and "
            'one would be lost; give the key a reducer, such as Channel("append") or '
            'Annotated[list, operator.add], or Channel("last_value") to keep the last, and then '
            "call with no inputs to continue"
        )


def find_conflict(
    program: Program, updates: list[Update], authors: list[int] | None
) -> tuple[str, int, int] | None:
    """A key with no channel, and two tasks that wrote different values to it.

    `authors` has the task of each update, unless each task made one.
    """
    if program.typed is not None:
        updates = list(map(program.by_name, updates))
    written = chain.from_iterable(filter(None, updates))
    keys = list(filterfalse(program.declared.__contains__, written))
    if len(set(keys)) == len(keys):
        return None
    values: dict[str, dict[int, object]] = {key: {} for key in keys}
    for task, update in zip(authors or range(len(updates)), updates, strict=True):
        for key, value in (update or {}).items():
            if key in values:
                values[key][task] = value.value if type(value) is Overwrite else value
    for key, by_task in values.items():
        (first, value), *others = by_task.items()
        for task, other in others:
            if other is not value and not is_same(program.engine, value, other):
                return key, first, task
    return None


def _conflict_in_parent(scope: Scope) -> tuple[str, int, int] | None:
    """Hand-offs reach the parent as part of one task's result, so it cannot tell them apart."""
    if not scope.handoffs or scope.outer is None or scope.authors is None:
        return None
    carried = [(task, u) for task, handoff in scope.handoffs.items() for u in handoff["updates"]]
    keys = {key for _, update in carried for key in update} - {CONVERTED}
    written = sorted([*zip(scope.authors, scope.updates, strict=True), *carried], key=itemgetter(0))
    updates: list[Update] = [u and {key: u[key] for key in u if key in keys} for _, u in written]
    return find_conflict(scope.outer.program, updates, [task for task, _ in written])


def _describe(scope: Scope, task: int) -> str:
    name = f"node {scope.prefix + scope.frontier.nodes[task].name!r}"
    return f"{name} (task {task})" if scope.is_send(task) else name

"""Applies a superstep's updates to the state, and names the node whose update cannot be used."""

from typing import Any

from .._program.commands import Entry, Outcome, Update
from .._program.messages import for_many_updates
from .._program.schema import Writing
from .._program.states import CONVERTED, changed_keys
from .._program.violations import SchemaViolation
from .._thread.waits import UNSET
from .._thread.writes import Writes
from ..exceptions import InvalidUpdateError, SerializationError
from .handoffs import keep_handoffs
from .scope import Scope


def gather(scope: Scope, results: list[Any]) -> None:
    """Take apart the results of the superstep's tasks, each an update or an Outcome."""
    updates: list[Update] = []
    authors: list[int] = []
    goto: list[Entry] = []
    deleted: list[str] = []
    for index, result in enumerate(results):
        outcome = result if type(result) is Outcome else Outcome([result])
        updates += outcome.updates
        authors += [index] * len(outcome.updates)
        goto += outcome.goto
        deleted += outcome.deleted
    scope.updates, scope.authors, scope.shown = updates, authors, None
    scope.goto, scope.deleted = goto or None, deleted or None
    if scope.outer is not None:
        scope.handoffs = {
            i: r.handoff for i, r in enumerate(results) if type(r) is Outcome and r.handoff
        }
    if scope.frontier.lone is not None:
        scope.shown = outcome.shown


def fold(scope: Scope) -> None:
    tracker, program, writes = scope.tracker, scope.program, scope.writes
    if program.chats and (scope.frontier.has_sends or program.subgraphs):
        _drop_handed_back(scope)
    schema, updates, writing = program.schema, scope.updates, None
    for key in scope.deleted or ():
        tracker.state.pop(key, None)
    if program.typed is not None:
        lone = scope.frontier.lone
        writing = program.typed.writing(tracker.state, tracker, lone is None or lone.is_subgraph)
    if writing is not None or writes is not None:
        may_be_changed = scope.frontier.lone is not None or scope.deleted is not None
        if may_be_changed and tracker.changed():
            _take_changes_in_place(scope, writing)
    if writing is not None:
        updates = _converted(scope, writing)
    if writes is not None:
        reduced = writes.before_fold(tracker.snapshot, updates, scope.shown)

    try:
        tracker.fold(for_many_updates(program.reducers, len(updates)), updates)
    except InvalidUpdateError as error:
        blame_reducer(scope, error)
        raise

    try:
        if writing is not None:
            writing.after_fold(tracker.state)
        elif schema is not None:
            schema.check_keys(tracker.state)
    except SchemaViolation as violation:
        raise _blame_writers(scope, violation) from violation.__cause__
    if writes is not None:
        writes.after_fold(tracker.snapshot, reduced, writing or Writing(None))
        tracker.snapshot["steps"] = scope.step + 1
        if scope.handoffs:
            keep_handoffs(tracker.snapshot, scope.handoffs.values())


def _drop_handed_back(scope: Scope) -> None:
    """A Send's task and a subgraph work on a copy, so only here can that be told from the state."""
    program, state = scope.program, scope.tracker.state
    chats: dict[tuple[int, str], list[Any]] = {}
    for place, update in enumerate(scope.updates):
        index = _author(scope, place)
        if (inner := program.subgraphs.get(scope.frontier.nodes[index].name)) is None:
            if scope.is_send(index):
                scope.updates[place] = program.without_handed_back(update, state)
            continue
        # A subgraph that has no reducer for the key writes its whole chat each time.
        for key in program.chats:
            if update and type(update.get(key)) is list and key not in inner.reducers:
                known = chats.get((index, key), state.get(key) or [])
                chats[index, key] = written = update[key]
                if written[: len(known)] == known:
                    update = scope.updates[place] = update | {key: written[len(known) :]}


def _converted(scope: Scope, writing: Writing) -> list[Update]:
    converted: list[Update] = []
    try:
        for update in scope.updates:
            converted.append(update and writing.convert(update))
    except SchemaViolation as violation:
        culprit = _blame(scope, scope.step, len(converted))
        raise violation.blaming(f"node {culprit}") from violation.__cause__
    writing.before_fold(converted)
    return converted


def _take_changes_in_place(scope: Scope, writing: Writing | None) -> None:
    # Only validation needs the old values, and copying one costs as much as it is large.
    before = scope.tracker.before_changes(object() if writing is None else None)
    keys = [key for key in changed_keys(before, scope.tracker.state) if key != CONVERTED]
    if writing is not None:
        try:
            writing.take_changes_in_place(before, keys)
        except SchemaViolation as violation:
            raise _blame_writers(scope, violation) from violation.__cause__
    if scope.writes is not None:
        _pass_on_changes_in_place(scope, scope.writes, keys)


def _pass_on_changes_in_place(scope: Scope, writes: Writes, keys: list[str]) -> None:
    for key in filter(writes.would_undo_a_sibling, keys):
        raise InvalidUpdateError(
            f"node {scope.prefix + scope.frontier.nodes[0].name!r} changed {key!r} in place, "
            "which would undo the updates of its subgraph's siblings; return an update instead"
        )
    try:
        writes.replaced(scope.tracker.snapshot, keys)
    except SerializationError as error:
        error.node = scope.prefix + scope.frontier.nodes[0].name
        raise


def _blame_writers(scope: Scope, violation: SchemaViolation) -> InvalidUpdateError:
    """The folded value does not say whose part of it is wrong, so all its writers run again."""
    updates = list(enumerate(scope.updates))
    suspects = [index for index, update in updates if update and violation.key in (None, *update)]
    suspects = suspects or [index for index, update in updates if update] or [0]
    names = dict.fromkeys(_blame(scope, scope.step, suspect) for suspect in suspects)
    return violation.blaming(f"node {' or '.join(names)}")


def blame_reducer(scope: Scope, error: InvalidUpdateError) -> None:
    if error.update_index is not None:
        error.args = (f"node {_blame(scope, scope.step, error.update_index)} {error}",)
        error.update_index = None


def blame_value(scope: Scope, error: SerializationError) -> None:
    """The folded state cannot be saved."""
    key = error.path[1] if len(error.path) > 1 else UNSET
    writers = [index for index, update in enumerate(scope.updates) if update and key in update]
    if error.node is None and (writers or (scope.updates and scope.frontier.lone is not None)):
        update_index = writers[-1] if writers else 0
        _blame(scope, scope.step - 1, update_index)
        error.node = scope.prefix + scope.frontier.nodes[_author(scope, update_index)].name


def _author(scope: Scope, update_index: int) -> int:
    return scope.authors[update_index] if scope.authors else update_index


def _blame(scope: Scope, step: int, update_index: int) -> str:
    """The quoted name of the update's node, which runs again when the thread goes on."""
    index = _author(scope, update_index)
    name = repr(scope.prefix + scope.frontier.nodes[index].name)
    if scope.run.recorder.discard(scope.key, step, index):
        return name
    return (
        f"{name}, which is not run again as that would repeat its effects (correct the key with "
        "update_state, or use restart=True),"
    )

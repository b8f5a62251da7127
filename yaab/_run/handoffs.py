"""A `Command(graph=Command.PARENT)`, by which a node ends its subgraph and steers the parent.

The hand-off is stored with its task's result, and from the fold on in the subgraph's snapshot.
Routing then schedules nothing, and the subgraph's own result carries the hand-off out.
"""

from collections.abc import Collection

from .._program.commands import Command, Handoff, Outcome, Update
from .._program.nodes import Node
from .._program.states import CONVERTED, State, without_marks
from .._thread.snapshot import SubgraphSnapshot
from ..exceptions import InvalidUpdateError
from .scope import Scope


def handing_off(scope: Scope, node: Node, command: Command, update: Update) -> Outcome:
    """The result of a node whose `command` names a graph. `update` is the command's, as a dict."""
    culprit = f"node {scope.prefix + node.name!r}"
    if command.graph != Command.PARENT:
        raise InvalidUpdateError(
            f"{culprit} returned Command(graph={command.graph!r:.80}); pass graph=Command.PARENT, "
            "or leave it out"
        )
    if scope.outer is None:
        raise InvalidUpdateError(
            f"{culprit} returned Command(graph=Command.PARENT), but its graph has no parent; add "
            "the graph to another with add_node, rather than invoking it, or leave graph= out"
        )
    parent, reducers = scope.outer.program, scope.program.reducers
    chosen = [] if command.goto is None else command.goto
    goto = parent.topology.entries(f"in its parent graph, {culprit}", chosen, {})
    shared: State = {}
    carried: State = {}
    marks = {CONVERTED: update[CONVERTED]} if update and CONVERTED in update else {}
    update = parent.without_handed_back(parent.by_name(update), scope.tracker.state)
    for key, value in (without_marks(update) or {}).items():
        if not parent.has_key(key):
            raise InvalidUpdateError(
                f"{culprit} cannot update key {key!r}: the parent graph has no such field"
            )
        # Such a value may build on the subgraph's own, as a list of all its messages does.
        is_reduced_alike = key in reducers and reducers[key] == parent.reducers.get(key)
        (shared if is_reduced_alike else carried)[key] = value
    handoff: Handoff = {
        "updates": [scope.savable(carried and carried | marks, node, "state")],
        "goto": scope.savable(goto, node, "goto"),
    }
    return Outcome([shared | marks if scope.program.typed else shared], handoff=handoff)


def keep_handoffs(snapshot: SubgraphSnapshot, handoffs: Collection[Handoff]) -> None:
    """Put those of a superstep that has been folded into its subgraph's snapshot."""
    updates = [update for handoff in handoffs for update in handoff["updates"] if update]
    goto = [entry for handoff in handoffs for entry in handoff["goto"]]
    snapshot["handoff"] = {"updates": updates, "goto": goto}
    marks = snapshot.get("writes", {})
    for key in {key for update in updates for key in update if marks.get(key) == "last"}:
        del marks[key]

"""Works out which tasks follow a superstep."""

from inspect import isawaitable
from typing import Any, TypeAlias

from .._needs import Work
from .._program.commands import Entry
from .._program.joins import Scheduled, hold_back
from .._program.nodes import Node
from .._program.topology import Frontier
from .._thread.snapshot import GraphSnapshot
from .calling import call_after, call_alone, need_before, result_of
from .scope import Scope

#: A call of a router, in the form of an Attempt (see tasks.py).
Called: TypeAlias = tuple[Any, ...]


def route(scope: Scope, called: Called | None) -> Work[tuple[Frontier, Scheduled | None]]:
    """The next frontier, and what is held back if the graph has joins or deferred nodes.

    `called` is the lone router's call, if that has been made.
    """
    ran, topology = scope.frontier, scope.program.topology
    if scope.outer is not None and "handoff" in scope.tracker.snapshot:
        return topology.frontier([]), Scheduled([], {}, [])
    if None in ran.routes and scope.goto is None:
        return ran.routes[None], None
    nodes = dict.fromkeys(ran.nodes)
    entries: list[Entry] = []
    choice = None
    for node in nodes:
        if node.branch is None:
            entries += node.successors
            continue
        choice = yield from _choice_of(scope, node, called)
        if type(choice) is str and scope.goto is None and choice in ran.routes:
            return ran.routes[choice], None
        chooser = f"the router of {scope.prefix + node.name!r}"
        chosen = topology.entries(chooser, choice, node.branch.mapping)
        # An unsavable Send is the router's failure, and must not cost the node's work.
        has_sends = any(type(entry) is not str for entry in chosen)
        entries += scope.savable(chosen, node, "Send") if has_sends else chosen
    following = topology.frontier([*entries, *(scope.goto or ())])
    if scope.goto is None:
        topology.remember(ran, choice, following)
    if not topology.holds_back:
        return following, None
    snapshot = scope.tracker.snapshot
    held = Scheduled(following.entries, snapshot.get("joins", {}), snapshot.get("deferred", []))
    held = hold_back(topology, nodes, held)
    return topology.frontier(held.ready), held


def _choice_of(scope: Scope, node: Node, called: Called | None) -> Work[Any]:
    assert node.branch is not None
    try:
        if called is None:
            arguments = None, node.branch.router, scope.tracker.state
            if node.router_placement and (need := need_before(scope, node.router_placement)):
                called = yield from call_after(need, scope, call_alone, *arguments)
            else:
                called = call_alone(*arguments)
        choice, error, _, variables = called
        if error is not None:
            raise error
        if type(choice) is not str and isawaitable(choice):
            choice = yield from result_of(scope, choice, variables)
    except Exception as raised:
        raised.add_note(scope.whereabouts("the router of", node, is_folded=True))
        raise
    return choice


def unrouted(scope: Scope) -> GraphSnapshot:
    """The fields that say that the frontier's updates are folded, and its routers are to run."""
    fields: GraphSnapshot = scope.frontier.unrouted
    return {**fields, "goto": scope.goto} if scope.goto else fields


def schedule(snapshot: GraphSnapshot, following: Frontier, held: Scheduled | None) -> None:
    """Write the result of `route` into the snapshot."""
    snapshot["frontier"] = following.entries
    if "routing" in snapshot:
        del snapshot["routing"]
        snapshot.pop("goto", None)
    if held is not None:
        snapshot["joins"], snapshot["deferred"] = held.joins, held.deferred
        if not held.joins:
            del snapshot["joins"]
        if not held.deferred:
            del snapshot["deferred"]

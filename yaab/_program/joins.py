"""Tasks that are scheduled but held back: joins that are half met, and deferred nodes."""

from collections.abc import Iterable
from typing import NamedTuple

from ..exceptions import ThreadStateError
from .commands import END, Entry, name_of
from .definition import Join
from .nodes import Node
from .topology import Topology


class Scheduled(NamedTuple):
    ready: list[Entry]
    #: For each join that is half met, the sources that have arrived.
    joins: dict[str, list[str]]
    deferred: list[Entry]


def hold_back(topology: Topology, ran: Iterable[Node], scheduled: Scheduled) -> Scheduled:
    """Holds back what cannot run yet, and releases what the nodes that `ran` have made due."""
    entries, joins, deferred = scheduled.ready, dict(scheduled.joins), list(scheduled.deferred)
    # By identity, and once for each join, because a join may have thousands of sources.
    arrivals: dict[int, tuple[Join, list[str]]] = {}
    for node in ran:
        for join in node.joins:
            arrivals.setdefault(id(join), (join, []))[1].append(node.name)
    for join, names in arrivals.values():
        arrived = list(dict.fromkeys([*joins.pop(join.key, ()), *names]))
        if len(arrived) < len(join.sources):
            joins[join.key] = arrived
        elif join.target != END:
            entries = [*entries, join.target]

    ready = [entry for entry in entries if not topology.nodes[name_of(entry)].defer]
    for entry in entries:
        if topology.nodes[name_of(entry)].defer and (type(entry) is dict or entry not in deferred):
            deferred.append(entry)
    if deferred and not ready:
        due = _first_in_line(topology, {name_of(entry) for entry in deferred})
        ready = [entry for entry in deferred if name_of(entry) in due]
        deferred = [entry for entry in deferred if name_of(entry) not in due]
    if not ready:
        _check_nothing_waits(topology, joins)
    return Scheduled(ready, joins, deferred)


def _first_in_line(topology: Topology, names: set[str]) -> set[str]:
    """A deferred node that another one leads to waits on, or it would run twice."""
    if len(names) == 1:
        return names
    reach = {name: _downstream(topology, name) for name in names}
    return {
        name
        for name in names
        if not any(name in reach[other] and other not in reach[name] for other in names)
    }


def _downstream(topology: Topology, name: str) -> set[str]:
    reached: set[str] = set()
    todo = [name]
    while todo:
        fresh = set(topology.targets_of(todo.pop())) - reached
        reached |= fresh
        todo += fresh
    return reached


def _check_nothing_waits(topology: Topology, joins: dict[str, list[str]]) -> None:
    for node in topology.nodes.values() if joins else ():
        for join in node.joins:
            if join.key in joins and join.target != END:
                missing = [source for source in join.sources if source not in joins[join.key]]
                raise ThreadStateError(
                    f"nothing is left to run, but {join.target!r} still waits for {missing}; to "
                    "join only the branches that were taken, use add_node(..., defer=True)"
                )

"""The static order of a graph's nodes."""

from collections.abc import Iterable, Sequence


def plan_supersteps(nodes: Iterable[str], edges: Iterable[Sequence[str]]) -> list[list[str]]:
    """Topological layers, each sorted. Nodes on or behind a cycle form one last layer."""
    successors: dict[str, list[str]] = {node: [] for node in nodes}
    waiting = dict.fromkeys(successors, 0)
    for source, target in edges:
        if source != target and source in successors and target in successors:
            successors[source].append(target)
            waiting[target] += 1

    layers = []
    ready = [node for node, count in waiting.items() if count == 0]
    while ready:
        layers.append(sorted(ready))
        ready = []
        for node in layers[-1]:
            del waiting[node]
            for target in successors[node]:
                waiting[target] -= 1
                if waiting[target] == 0:
                    ready.append(target)
    return [*layers, sorted(waiting)] if waiting else layers

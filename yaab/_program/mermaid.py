"""Draws a graph as a Mermaid flowchart."""

from collections.abc import Iterator

from .commands import END, START
from .program import Program


def to_mermaid(program: Program) -> str:
    return "\n".join(["flowchart TD", *_indented(_lines(program, "n"))]) + "\n"


def _lines(program: Program, prefix: str) -> Iterator[str]:
    topology = program.topology
    # Names are only ever labels, so none can be taken for Mermaid's own words.
    ids = {name: f"{prefix}{index}" for index, name in enumerate([START, *topology.nodes, END])}
    yield f'{ids[START]}(["start"])'
    for name, node in topology.nodes.items():
        if not node.is_subgraph:
            yield f"{ids[name]}[{_label(name)}]"
        else:
            yield f"subgraph {ids[name]}[{_label(name)}]"
            yield from _indented(_lines(program.subgraphs[name], f"{ids[name]}_"))
            yield "end"
    yield f'{ids[END]}(["end"])'

    for node in (*topology.start.nodes, *topology.nodes.values()):
        source = ids[node.name]
        for target in dict.fromkeys(node.successors) or (
            [] if node.branch or node.joins else [END]
        ):
            yield f"{source} --> {ids[target]}"
        for join in node.joins:
            yield f"{source} ==> {ids[join.target]}"
        if node.branch is not None:
            for choice, target in node.branch.mapping.items():
                label = "" if choice == target else f"|{_label(str(choice))}|"
                yield f"{source} -.->{label} {ids[target]}"
            if not node.branch.mapping:
                yield f'{source} -.-> {source}_any{{"any node"}}'


def _label(text: str) -> str:
    escaped = (char if char.isalnum() or char in " _-.," else f"#{ord(char)};" for char in text)
    return f'"{"".join(escaped) or " "}"'


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)

import re

import pytest

from tests.graphs import chain, noop, unwired
from tests.workflows.shapes import wired
from yaab.graph import END, START


def test_edges_joins_routers_and_subgraphs_are_drawn():
    graph = wired(unwired(a=noop, b=noop, c=chain(inner=noop)), *[f"{START} a"] * 2, f"{START} b")
    graph.add_edge(["a", "b"], "c").add_conditional_edges("c", noop, {"again": "a", END: END})
    assert [line.strip() for line in graph.compile().to_mermaid().splitlines()] == [
        "flowchart TD",
        'n0(["start"])',
        'n1["a"]',
        'n2["b"]',
        'subgraph n3["c"]',
        'n3_0(["start"])',
        'n3_1["inner"]',
        'n3_2(["end"])',
        "n3_0 --> n3_1",
        "n3_1 --> n3_2",
        "end",
        'n4(["end"])',
        "n0 --> n1",
        "n0 --> n2",
        "n1 ==> n3",
        "n2 ==> n3",
        'n3 -.->|"again"| n1',
        "n3 -.-> n4",
    ]


@pytest.mark.parametrize(
    "name", ["end", 'a"] --> x["b', "two\nlines", "<b>#35;</b>", "```", "%%{init}%%", "a|b", "é你"]
)
def test_a_name_is_only_ever_a_label(name):
    def draw(name):
        graph = unwired(**{name: noop}).add_conditional_edges(START, noop, {f"{name}.": name})
        return graph.compile().to_mermaid()

    label = re.compile(r'"((?:[\w .,-]|#\d+;)+)"')
    assert label.sub("", draw(name)) == label.sub("", draw("plain"))
    shown = label.findall(draw(name))[1]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), shown) == name


def test_a_notebook_gets_the_drawing():
    app = chain(a=noop).compile()
    assert app._repr_markdown_() == f"```mermaid\n{app.to_mermaid()}```"

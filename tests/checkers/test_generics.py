"""What mypy and pyright make of users' programs. Each runs once, over all of them."""

import inspect
import json
import operator
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest

from yaab.graph import CompiledGraph, GraphContext, MemorySaver, StateGraph
from yaab.graph.signatures import NodeKeywords

ROOT = Path(__file__).parent.parent.parent
PROGRAMS = Path(__file__).parent / "programs"
FILES = sorted(PROGRAMS.glob("*.py"))


def run(*command):
    return subprocess.run(
        [sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True
    ).stdout


def with_mypy():
    # With the options of scripts/lint, it finds the package in that run's cache.
    printed = run("mypy", "--output=json", *FILES)
    reports = map(json.loads, printed.split("\n")[:-1])
    return {(Path(r["file"]).name, r["line"]): r["message"] for r in reports}


def with_pyright():
    # With --outputjson it does not ask PyPI for its newest version.
    printed = run("pyright", "--outputjson", "--pythonpath", sys.executable, *FILES)
    reports = json.loads(printed)["generalDiagnostics"]
    return {(Path(r["file"]).name, r["range"]["start"]["line"] + 1): r["message"] for r in reports}


@pytest.mark.slow
@pytest.mark.parametrize("check", [with_mypy, with_pyright])
def test_a_checker_rejects_the_wrong_lines_and_no_others(check):
    lines = enumerate((PROGRAMS / "wrong.py").read_text().splitlines(), 1)
    wrong = {("wrong.py", number) for number, line in lines if line.endswith("# wrong")}
    rejected = check()
    assert {place: rejected[place] for place in rejected.keys() - wrong} == {}
    assert wrong - rejected.keys() == set()


def test_the_right_programs_also_run():
    names = runpy.run_path(str(PROGRAMS / "right.py"))
    assert "page" in names["graph"].nodes


def test_checkers_know_every_keyword_of_add_node():
    keywords = inspect.getfullargspec(StateGraph.add_node).kwonlyargs
    assert set(keywords) == NodeKeywords.__optional_keys__


class State(TypedDict):
    total: Annotated[int, operator.add]


@pytest.mark.parametrize(
    ("make", "total"),
    [
        (lambda: StateGraph[State, int](State), 3),
        (lambda: StateGraph[State](State), 3),
        (StateGraph[State], 3),
        (StateGraph[Any, int], 2),
    ],
)
def test_the_classes_can_be_subscripted_at_run_time(make, total):
    def add(state, ctx: GraphContext[int]):
        return {"total": ctx.deps}

    app: CompiledGraph[int, MemorySaver] = make().add_node(add).set_entry_point("add").compile()
    assert app.invoke({"total": 1}, deps=2).state == {"total": total}
    assert add({}, GraphContext[int]("t", 5)) == {"total": 5}

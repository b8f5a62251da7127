"""The same source works under another package name, and stores the same names."""

import shutil
from pathlib import Path

import pytest

import yaab.graph
from tests.parity.outcomes import each_engine
from tests.processes import run_python
from yaab._reference.frame import Kind, seal
from yaab._values import register_annotations
from yaab._values.classes import name_of
from yaab._values.structures import kind_of
from yaab._values.tags import Code, Tag

PROGRAM = """
import sys
sys.modules["{hidden}"] = None
from typing import TypedDict
from {package} import _core
from {package}.graph import Channel, Overwrite, RemoveMessage, Send, SQLiteSaver, StateGraph

class State(TypedDict, total=False):
    ours: list[Send | Overwrite | RemoveMessage]
    answer: str

ours = [Send("ask", (1,)), Overwrite(2), RemoveMessage(3)]
graph = StateGraph(State).add_node("keep", lambda state: {{"ours": ours}}).set_entry_point("keep")
graph.add_node("ask", lambda state, ctx: {{"answer": ctx.interrupt("?")}}).add_edge("keep", "ask")
with SQLiteSaver({path!r}) as saver:
    result = graph.compile(saver).invoke({arguments}, thread_id="t")
assert result.state["ours"] == ours
print(_core.backend(), result.interrupted, result.state.get("answer"))
"""


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    shutil.copytree(Path(yaab.__file__).parent, folder / "yaab_graph")
    return folder


@pytest.mark.parametrize("backend", ["native", "python"])
@pytest.mark.parametrize(("first", "second"), [("yaab", "yaab_graph"), ("yaab_graph", "yaab")])
@pytest.mark.slow
def test_a_thread_goes_on_under_another_package_name(elsewhere, tmp_path, first, second, backend):
    def run(package, hidden, arguments):
        path = str(tmp_path / "shared.db")
        code = PROGRAM.format(package=package, hidden=hidden, path=path, arguments=arguments)
        code = f"import sys; sys.path.append({str(elsewhere)!r})\n{code}"
        return run_python(code, YAAB_NO_NATIVE=str(int(backend == "python")))

    assert run(first, second, "{}") == f"{backend} True None\n"
    assert run(second, first, "resume='yes'") == f"{backend} False yes\n"


def test_no_stored_name_of_our_own_classes_holds_a_module():
    code = f"from {__name__} import *; check_stored_names()"
    assert "Send" in run_python(code).split()


def check_stored_names():
    """Registers them all, so it needs a process of its own."""
    for name in yaab.graph.__all__:
        cls = getattr(yaab.graph, name)
        if isinstance(cls, type) and kind_of(cls):
            register_annotations(cls)
            assert name_of(cls) == f"yaab:{name}"
            print(name)


@each_engine
def test_a_class_of_ours_loads_by_the_name_that_format_2_gave_it(module):
    raw = [Tag.of(Code.DATACLASS, "yaab.graph.commands:Send"), {"node": "a", "arg": 1}]
    code = f"""
from {module.__name__} import decode_checkpoint
from yaab.graph import Send, register_type
register_type(Send)
print(decode_checkpoint({seal(Kind.VALUE, 0, raw)!r}) == Send("a", 1))"""
    assert run_python(code) == "True\n"

"""No module of the package uses a private name of another.

Ruff's SLF001 holds part of that. It does not see imports, getattr, or a base class's attributes.
"""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "yaab"
MODULES = {
    path.name.partition(".")[0] for path in PACKAGE.rglob("*") if path.suffix in ("", ".py", ".pyi")
}

#: The underscore names of the standard library that are used on purpose.
EXEMPT = {
    *("_asdict", "_field_defaults", "_fields", "_replace"),  # NamedTuple's public interface
    "_name_",  # Enum's public interface
    *("_enter_task", "_leave_task", "_set_running_loop"),  # asyncio exports these too.
    *("_current_frames", "_getframe"),  # `sys` documents them.
    "_socket",  # The functions of socket, where gevent does not replace them.
    "_queue",  # The same for queue.
    "_get_running_loop",  # asyncio exports it. It gives None where the other would raise.
    "_name",  # It names a qualifier such as Required, of typing or of typing_extensions.
    "_signal",  # The functions of signal, without their slow conversion to enums.
    "_thread",  # The primitives under threading.
}


def foreign_private_names(source):
    own, used, imported = set(), set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                own.add(name)
            case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name("self"), name, ast.Store()):
                own.add(name)
            case ast.Attribute(attr=name):
                used.add(name)
            case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(name), *_]):
                used.add(name)
            case ast.Import(names):
                imported.update(part for alias in names for part in alias.name.split("."))
            case ast.ImportFrom(module, names, level):
                found = {*(module or "").split("."), *(alias.name for alias in names)}
                imported |= found - MODULES if level else found
    foreign = ((used - own) | imported) - EXEMPT
    return sorted(name for name in foreign if re.fullmatch(r"_.*(?<!__)", name))


def test_no_module_uses_a_private_name_of_another():
    found = {path: foreign_private_names(path.read_text()) for path in PACKAGE.rglob("*.py")}
    assert found
    assert {str(path): names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "graph._hidden",
        "graph._hidden = 1",
        "getattr(graph, '_hidden', None)",
        "from .._run.step import _hidden as shown",
        "import asyncio._hidden",
        "class Child(Base):\n def read(self): return self._hidden",
    ],
)
def test_each_way_to_reach_one_is_noticed(source):
    assert foreign_private_names(source) == ["_hidden"]

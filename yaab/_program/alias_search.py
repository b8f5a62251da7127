"""Looks in source files for what an undefined name in an annotation stands for."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from .._values.hints import Unknown


def may_hide_marks(unknown: Unknown) -> bool:
    """Whether it is `Annotated`, or an alias of that, as far as the source shows. Runs nothing."""
    first, *rest = unknown.__name__.split(".")
    return "Annotated" in unknown.__name__ or _is_alias(unknown.__module__, first, rest, set())


def _is_alias(module: str, name: str, attributes: list[str], seen: set[tuple[str, str]]) -> bool:
    """Whether `name`, or those attributes of it, is given a value that comes from `Annotated`."""
    if name == "Annotated":
        return True
    if (module, name) in seen or module.partition(".")[0] in sys.stdlib_module_names:
        return False
    seen.add((module, name))

    def leads(module: str, path: list[str]) -> bool:
        return any(
            _is_alias(".".join([module, *path[:at]]).strip("."), path[at], path[at + 1 :], seen)
            for at in range(len(path))
        )

    for file in _files_of(module):
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        with suppress(OSError, SyntaxError, ValueError, ImportError):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    source = "." * getattr(node, "level", 0) + (getattr(node, "module", "") or "")
                    for alias in node.names:
                        path = alias.name.split(".")[: None if alias.asname else 1]
                        if (alias.asname or path[0]) == name and leads(
                            resolve_name(source, package), [*path, *attributes]
                        ):
                            return True
                elif name in _targets(node) and (value := getattr(node, "value", None)):
                    head = value.value if isinstance(value, ast.Subscript) else value
                    if "Annotated[" in ast.unparse(value) or (
                        isinstance(head, ast.Name) and _is_alias(module, head.id, [], seen)
                    ):
                        return True
    return False


def _targets(node: Any) -> list[str | None]:
    """The names that an assignment or a `type` statement binds."""
    targets = getattr(node, "targets", [getattr(node, "target", getattr(node, "name", None))])
    return [getattr(target, "id", None) for target in targets]


def _files_of(module: str) -> Iterator[Path]:
    """Its source, if that can be found without importing its packages."""
    if file := getattr(sys.modules.get(module), "__file__", None):
        yield Path(file)
    elif module:
        top, *inner = module.split(".")
        folders = getattr(sys.modules.get(top), "__path__", [Path(p, top) for p in sys.path])
        for place in (Path(folder, *inner) for folder in folders):
            yield from filter(Path.is_file, [place.with_suffix(".py"), place / "__init__.py"])

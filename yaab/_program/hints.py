"""Reads a schema's annotations, also those that name what only a type checker has imported."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ForwardRef, get_args, get_type_hints


class Unknown(type):
    """Stands in an annotation for a name that is not defined. Its `__module__` used that name."""

    def __getattr__(cls, name: str) -> "Unknown":
        if name.startswith("_"):
            raise AttributeError(name)
        return _unknown(f"{cls.__name__}.{name}", cls.__module__)

    def __getitem__(cls, arguments: Any) -> "Unknown":
        return cls

    def __call__(cls, *arguments: Any, **options: Any) -> "Unknown":
        return cls


def _unknown(name: str, module: str) -> Unknown:
    return Unknown(name, (), {"__module__": module})


def hints_of(cls: type) -> dict[str, Any]:
    """The annotations of `cls` and its bases, with an Unknown for whatever cannot be evaluated."""
    return {
        key: _evaluated(annotation, base)
        for base in reversed(cls.__mro__)
        for key, annotation in _own_annotations(base).items()
    }


def has_unknown(hint: Any) -> bool:
    return isinstance(hint, Unknown) or any(map(has_unknown, get_args(hint)))


def _own_annotations(cls: type) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        return get_annotations(cls, format=Format.FORWARDREF)
    from inspect import get_annotations

    return get_annotations(cls)


def _evaluated(annotation: Any, owner: type) -> Any:
    declared_in = annotation.__forward_module__ if type(annotation) is ForwardRef else None
    module = declared_in or owner.__module__
    holder = type("Holder", (), {"__annotations__": {"key": annotation}})
    scope = getattr(sys.modules.get(module), "__dict__", {})
    fields = _own_annotations(owner)
    names = {n: member for n, member in vars(owner).items() if n not in fields and n[0].isupper()}
    names[owner.__name__] = owner
    while True:
        try:
            return get_type_hints(holder, scope, names, include_extras=True)["key"]
        except (NameError, AttributeError, TypeError, SyntaxError) as error:
            name = error.name if isinstance(error, NameError) else None
            if name is None or name in names:
                return _unknown(str(getattr(annotation, "__forward_arg__", annotation)), module)
            names[name] = _unknown(name, module)


def may_hide_marks(unknown: Unknown) -> bool:
    """Whether it is `Annotated`, or an alias of that, as far as the source shows. Runs nothing."""
    first, *rest = unknown.__name__.split(".")
    return "Annotated" in unknown.__name__ or _is_alias(unknown.__module__, first, rest, set())


def _is_alias(module: str, name: str, attributes: list[str], seen: set[tuple[str, str]]) -> bool:
    """Whether `name`, or those attributes of it, is given a value that comes from `Annotated`."""
    import ast
    from importlib.util import resolve_name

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

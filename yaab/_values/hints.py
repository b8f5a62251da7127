"""Reads a class's annotations, also those that name what only a type checker has imported."""

import sys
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
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if own := _own_annotations(base):
            inner = {name: member for name, member in vars(base).items() if name not in own}
            names = {name: member for name, member in inner.items() if name[:1].isupper()}
            names[base.__name__] = base
            hints |= {key: _evaluated(own[key], base.__module__, names) for key in own}
    return hints


def aliased_by(alias: Any) -> Any:
    """What a `type` statement's alias stands for, which Python evaluates only when it is asked."""
    try:
        return getattr(alias, "__value__", None)
    except NameError:
        if sys.version_info >= (3, 14):
            from annotationlib import Format, call_evaluate_function

            value = call_evaluate_function(alias.evaluate_value, Format.FORWARDREF, owner=alias)
            return _evaluated(value, alias.__module__, {})
        return _unknown(alias.__name__, alias.__module__)


def has_unknown(hint: Any) -> bool:
    return isinstance(hint, Unknown) or any(map(has_unknown, get_args(hint)))


def _own_annotations(cls: type) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        return get_annotations(cls, format=Format.FORWARDREF)
    from inspect import get_annotations

    return get_annotations(cls)


def _evaluated(annotation: Any, module: str, local: dict[str, Any]) -> Any:
    if type(annotation) is ForwardRef:
        module = annotation.__forward_module__ or module
    holder = type("Holder", (), {"__annotations__": {"key": annotation}})
    scope, names = getattr(sys.modules.get(module), "__dict__", {}), dict(local)
    while True:
        try:
            return get_type_hints(holder, scope, names, include_extras=True)["key"]
        except (NameError, AttributeError, TypeError, SyntaxError) as error:
            name = error.name if isinstance(error, NameError) else None
            if name is None or name in names:
                return _unknown(str(getattr(annotation, "__forward_arg__", annotation)), module)
            names[name] = _unknown(name, module)

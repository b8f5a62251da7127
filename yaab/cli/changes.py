"""Turns a record's delta into changes that a person can read, at the cost of the delta alone."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._layout import DROP, SET, SHARE, SPLICE, WITHIN
from .._reference.delta import diff
from .._reference.operations import (
    apply_in_order,
    follow,
    splices_text,
)
from .._values import Tag
from .values import holds_items, holds_pairs, is_bookkeeping, step_into

#: "path", with "old", "new" or both.
Change = dict[str, Any]
#: Makes what is kept of a raw value, which the next delta may change in place.
Render = Callable[[Any], Any]


def changes_between(old: Any, new: Any, render: Render) -> list[Change]:
    """Uses up `old`. The order of a state's keys is no change."""
    if type(old) is type(new) is dict:
        new = {key: new[key] for key in old if key in new} | new
    return apply_to_state({"state": old}, [[SET, "state", new]], render)


def apply_to_state(holder: Any, operations: Iterable[list[Any]], render: Render) -> list[Change]:
    """Apply all the operations to `holder`, and describe those that are under its "state"."""
    describer = _Describer(holder, render)
    for operation in _with_whole_paths(operations):
        if operation[0] == SHARE or operation[1] != "state" or operation == [DROP, "state"]:
            apply_in_order(holder, [operation])
        elif operation[0] == SET and len(operation) == 3:
            for smaller in list(diff(holder["state"], operation[2], ["state"])):
                describer.apply(smaller)
            holder["state"] = operation[2]
        else:
            describer.apply(operation)
    return describer.finish()


def sign_of(change: Change) -> str:
    return "+" if "old" not in change else "-" if "new" not in change else "~"


def _with_whole_paths(operations: Iterable[list[Any]]) -> Iterator[list[Any]]:
    for operation in operations:
        if operation[0] == WITHIN:
            yield from ([code, *operation[1:-1], *rest] for code, *rest in operation[-1])
        else:
            yield operation


class _Describer:
    def __init__(self, holder: Any, render: Render) -> None:
        self._holder = holder
        self._render = render
        self._changes: list[Change] = []
        #: Values that are shown whole, such as a date, once all their parts have changed.
        self._wholes: dict[int, tuple[Change, Any]] = {}

    def apply(self, operation: list[Any]) -> None:
        if splices_text(operation):  # A text is shown whole.
            _, *path, start, count, piece = operation
            text = follow(self._holder, path)
            operation = [SET, *path, text[:start] + piece + text[start + count :]]
        self._describe(operation)
        apply_in_order(self._holder, [operation])

    def finish(self) -> list[Change]:
        for change, value in self._wholes.values():
            change["new"] = self._render(value)
        return self._changes

    def _describe(self, operation: list[Any]) -> None:
        code = operation[0]
        steps = operation[2 : {SET: -1, DROP: None, SPLICE: -2}[code]]
        container, path = self._holder["state"], ""
        if not steps:
            self._add(path, old=container, new=operation[-1])
            return
        for depth, step in enumerate(steps, 1):
            if id(container) in self._wholes or is_bookkeeping(container, step):
                return
            if depth == len(steps) and code == SPLICE:
                self._splice(container, path, step, *operation[-2:])
                return
            spelled = step_into(container, step)
            if spelled is None or (depth == len(steps) and type(operation[-1]) is Tag):
                self._whole(container, path)
                return
            path += spelled
            if depth < len(steps):
                container = container[step]
        old = {"old": container[step]} if type(container) is list or step in container else {}
        self._add(path, **old, **({"new": operation[-1]} if code == SET else {}))

    def _splice(self, container: Any, path: str, start: int, count: int, items: list[Any]) -> None:
        sides = {"old": container[start : start + count], "new": items}
        if holds_pairs(container) and start % 2 and not (count % 2 or len(items) % 2):
            for side, parts in sides.items():
                for key, value in zip(parts[::2], parts[1::2], strict=True):
                    self._add(f"{path}{step_into({}, key)}", **{side: value})
        elif (
            holds_items(container)
            and step_into(container, start) is not None
            and not (items and type(items[0]) is Tag)
        ):
            for side, parts in sides.items():
                for index, value in enumerate(parts, start):
                    self._add(f"{path}{step_into(container, index)}", **{side: value})
        else:
            self._whole(container, path)

    def _whole(self, container: Any, path: str) -> None:
        self._add(path, old=container)
        self._wholes[id(container)] = self._changes[-1], container

    def _add(self, path: str, **sides: Any) -> None:
        rendered = {side: self._render(value) for side, value in sides.items()}
        self._changes.append({"path": path.removeprefix(".") or "(all)", **rendered})

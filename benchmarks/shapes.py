"""Values of many shapes, each with the kind of small edit that a node would make to it."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks import payloads

_DIMENSIONS = 1536
_DEPTH = 40


@dataclass
class Task:
    number: int
    title: str
    done: bool
    tags: list[str]


@dataclass(frozen=True)
class Shape:
    title: str  # with a place for the size
    size: int  # the usual one
    make: Callable[[int], Any]
    # Returns a new value, and leaves the one it is given as it was.
    edit: Callable[[Any, int], Any]
    plain: bool = True  # made of JSON's types only


def _vectors(count: int) -> list[list[float]]:
    generator = random.Random(0)
    return [[generator.uniform(-1, 1) for _ in range(_DIMENSIONS)] for _ in range(count)]


def _trees(count: int) -> list[dict[str, Any]]:
    def tree(depth: int) -> dict[str, Any]:
        return {"name": f"level {depth}", "path": [depth, 1], "child": depth and tree(depth - 1)}

    return [tree(_DEPTH - 1) for _ in range(count)]


def _with_leaf(tree: dict[str, Any], step: int) -> dict[str, Any]:
    child = tree["child"]
    return {**tree, "child": _with_leaf(child, step) if isinstance(child, dict) else step + 1}


def _tasks(kind: Callable[..., object], count: int) -> list[object]:
    return [
        kind(number=number, title=payloads.text(number, 60), done=False, tags=["inbox", "today"])
        for number in range(count)
    ]


def _models(count: int) -> list[object]:
    # Not every peer's virtualenv has pydantic.
    from benchmarks.models import TaskModel

    return _tasks(TaskModel, count)


def _renumbered(task: Any, step: int) -> object:
    return type(task)(**{**vars(task), "number": -step})


def _in_the_middle(change: Callable[[Any, int], object]) -> Callable[[list[Any], int], object]:
    def edit(items: list[Any], step: int) -> object:
        edited, middle = items.copy(), len(items) // 2
        edited[middle] = change(items[middle], step)
        return edited

    return edit


_edit_message = _in_the_middle(lambda message, step: {**message, "content": f"edit {step}"})

SHAPES = {
    "messages": Shape("{:,} messages", 1000, payloads.messages, _edit_message),
    "non-ascii": Shape(
        "{:,} non-ASCII messages",
        200,
        lambda count: payloads.messages(count, payloads.NON_ASCII),
        _edit_message,
    ),
    "vectors": Shape(
        f"{{:,}} vectors of {_DIMENSIONS:,} floats",
        10,
        _vectors,
        _in_the_middle(lambda vector, step: [*vector[1:], vector[0]]),
    ),
    "nesting": Shape(f"{{:,}} trees {_DEPTH} levels deep", 10, _trees, _in_the_middle(_with_leaf)),
    "keys": Shape(
        "{:,} small keys",
        2000,
        lambda count: {f"key{index}": index for index in range(count)},
        lambda keys, step: {**keys, f"key{step}": -1},
    ),
    "large": Shape(
        "one value of {:,} KB",
        5000,
        lambda size: {"document": payloads.text(0, 1000) * size, "cursor": -1},
        lambda value, step: {**value, "cursor": step},
    ),
    "dataclasses": Shape(
        "{:,} dataclasses",
        200,
        lambda count: _tasks(Task, count),
        _in_the_middle(_renumbered),
        plain=False,
    ),
    "models": Shape("{:,} pydantic models", 200, _models, _in_the_middle(_renumbered), plain=False),
}

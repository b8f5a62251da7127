"""Measure how CPU time and stored bytes grow when a job is ten times as large.

The cases are generated: each container, filled with each kind of item, meets each edit. A job that
is ten times as large should cost about ten times as much. Run it with no arguments for a random
sample, which lists the cases that grow fastest.
"""

import argparse
import sqlite3
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel

from benchmarks.tables import table
from yaab.graph import END, SQLiteSaver, StateGraph

FACTOR = 10


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(slots=True)
class Line:
    text: str


class Message(BaseModel):
    text: str
    tags: list[str] = []


def _text(number: int) -> str:
    # Out of order, so that a sorted container gains members everywhere.
    return f"{number * 2654435761 % 2**32:040}"


HASHABLE_ITEMS: dict[str, Callable[[int], Any]] = {
    "str": _text,
    "UUID": lambda number: UUID(int=int(_text(number))),
    "datetime": lambda number: datetime.fromtimestamp(int(_text(number)), UTC),
    "tuple": lambda number: (_text(number), number),
    "frozen dataclass": lambda number: Note(_text(number)),
}
ITEMS = HASHABLE_ITEMS | {
    "dict": lambda number: {"text": _text(number), "tags": []},
    "slots dataclass": lambda number: Line(_text(number)),
    "model": lambda number: Message(text=_text(number)),
}


class Container(NamedTuple):
    """`add` and `remove` change one in place. They are given an item and its number."""

    new: Callable[[], Any]
    add: Callable[[Any, Any, int], object]
    remove: Callable[[Any, Any, int], object]
    hashes_items: bool = False


def _by_number(new: Callable[[], Any]) -> Container:
    return Container(
        new,
        lambda held, item, number: held.__setitem__(_text(number), item),
        lambda held, item, number: held.pop(_text(number)),
    )


def _by_item(new: Callable[[], Any]) -> Container:
    return Container(
        new,
        lambda held, item, number: held.__setitem__(item, number),
        lambda held, item, number: held.pop(item),
        hashes_items=True,
    )


CONTAINERS = {
    "list": Container(list, lambda held, item, _: held.append(item), lambda held, *_: held.pop()),
    "deque": Container(
        deque, lambda held, item, _: held.append(item), lambda held, *_: held.popleft()
    ),
    "set": Container(
        set, lambda held, item, _: held.add(item), lambda held, item, _: held.remove(item), True
    ),
    "dict": _by_number(dict),
    "OrderedDict": _by_number(OrderedDict),
    "defaultdict": _by_number(lambda: defaultdict(list)),
    "dict keyed": _by_item(dict),
    "Counter keyed": _by_item(Counter),
}


class Edit(NamedTuple):
    """For a job of some size: the items at the start, the steps, and what each step does."""

    size: int
    start: Callable[[int], int]
    steps: Callable[[int], int]
    added: Callable[[int], int]
    removed: Callable[[int], int]


EDITS = {
    "one more in each step": Edit(200, lambda _: 0, int, lambda _: 1, lambda _: 0),
    "one fewer in each step": Edit(200, int, int, lambda _: 0, lambda _: 1),
    "a sliding window": Edit(200, int, int, lambda _: 1, lambda _: 1),
    "untouched": Edit(200, int, int, lambda _: 0, lambda _: 0),
    "a tenth more, twice": Edit(3000, int, lambda _: 2, lambda size: size // 10, lambda _: 0),
    "a tenth fewer, twice": Edit(3000, int, lambda _: 2, lambda _: 0, lambda size: size // 10),
}


class Case(NamedTuple):
    container: str
    item: str
    edit: str
    is_in_subgraph: bool

    def __str__(self) -> str:
        where = ", in a subgraph" if self.is_in_subgraph else ""
        return f"{self.container} of {self.item}: {self.edit}{where}"


class Cost(NamedTuple):
    seconds: float
    stored: int


def cases() -> Iterator[Case]:
    for case in map(Case._make, product(CONTAINERS, ITEMS, EDITS, (False, True))):
        if case.item in HASHABLE_ITEMS or not CONTAINERS[case.container].hashes_items:
            yield case


def cost_of(case: Case, size: int) -> Cost:
    container, item, edit = CONTAINERS[case.container], ITEMS[case.item], EDITS[case.edit]
    start, steps = edit.start(size), edit.steps(size)
    added, removed = edit.added(size), edit.removed(size)

    def change(state: dict[str, Any]) -> dict[str, Any]:
        step = state["step"]
        for number in range(start + step * added, start + (step + 1) * added):
            container.add(state["held"], item(number), number)
        for number in range(step * removed, (step + 1) * removed):
            container.remove(state["held"], item(number), number)
        return {"step": step + 1}

    graph: StateGraph[Any] = StateGraph().add_node(change).set_entry_point("change")
    graph.add_conditional_edges("change", lambda state: "change" if state["step"] < steps else END)
    if case.is_in_subgraph:
        graph = StateGraph().add_node("inner", graph).set_entry_point("inner")
    held = container.new()
    for number in range(start):
        container.add(held, item(number), number)

    with TemporaryDirectory() as folder:
        with SQLiteSaver(path := Path(folder, "threads.db")) as saver:
            app, began = graph.compile(saver, max_supersteps=steps + 1), process_time()
            app.invoke({"held": held, "step": 0}, thread_id="t")
            loaded = app.get_state("t").state["held"]
            seconds = process_time() - began
        if len(loaded) != start + steps * (added - removed):
            raise RuntimeError(f"{case} has lost or gained items")
        with closing(sqlite3.connect(path)) as database:
            [[stored]] = database.execute("SELECT sum(length(frame)) FROM yaab_records")
    return Cost(seconds, stored)


def measure(chosen: Iterable[Case], divisor: int) -> Iterator[tuple[Case, Cost, Cost]]:
    for case in chosen:
        size = EDITS[case.edit].size // divisor
        yield case, cost_of(case, size), cost_of(case, size * FACTOR)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose name contains this text")
    parser.add_argument("--cases", type=int, default=60, help="how many to sample")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", type=int, default=10, help="how many of the worst to list")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    options = parser.parse_args()
    named = [case for case in cases() if options.only in str(case)]
    chosen = Random(options.seed).sample(named, min(options.cases, len(named)))
    measured = list(measure(chosen, FACTOR if options.quick else 1))
    for index, what in enumerate(["CPU time", "bytes stored"]):
        measured.sort(key=lambda each: each[1][index] / each[2][index])
        rows = [
            {
                f"worst of {len(measured)} in {what}": str(case),
                "CPU": f"{large.seconds * 1000:,.0f} ms, {large.seconds / small.seconds:.0f}x",
                "stored": f"{large.stored / 1e6:.2f} MB, {large.stored / small.stored:.0f}x",
            }
            for case, small, large in measured[: options.show]
        ]
        print(table(rows), end="\n\n")


if __name__ == "__main__":
    main()

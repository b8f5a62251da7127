"""Measure what `keys=` costs, and print a Markdown table.

Each repeat runs a row with keys and without, in turns, on the same server. The ratio is the median
of the repeats' ratios.
"""

import argparse
import asyncio
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

from benchmarks import payloads
from benchmarks.servers import postgres_program
from benchmarks.stores import StoreKind, empty_store
from yaab.graph import END, START, Channel, CompiledGraph, Saver, StateGraph, open_saver

_KEY = os.urandom(32)
_names = (f"store{each}" for each in count())


class Store(NamedTuple):
    kind: StoreKind
    address: str
    name: str
    keys: list[bytes] | None

    @property
    def url(self) -> str:
        return f"{self.address}/{self.name}.db" if self.kind is StoreKind.SQLITE else self.address

    @contextmanager
    def open(self) -> Iterator[Saver]:
        option = {StoreKind.POSTGRES: "table", StoreKind.REDIS: "prefix"}.get(self.kind)
        options = {} if option is None else {option: self.name}
        with open_saver(self.url, keys=self.keys, **options) as saver:
            saver.put("first", 0, {})  # So that no clock counts the making of the store.
            yield saver

    def size(self) -> int:
        if self.kind is StoreKind.SQLITE:
            return os.path.getsize(self.url)
        query = f"SELECT pg_total_relation_size('{self.name}_records')"
        psql = postgres_program().with_name("psql")
        return int(subprocess.check_output([str(psql), "-Atc", query, self.address]))


def _loop(saver: Saver, steps: int, *, is_chat: bool) -> CompiledGraph:
    script = payloads.messages(steps)

    def work(state: dict[str, Any]) -> dict[str, Any]:
        update = {"step": state["step"] + 1}
        return update | {"messages": [script[state["step"]]]} if is_chat else update

    graph = StateGraph(channels={"messages": Channel("append")}).add_node("work", work)
    graph.add_conditional_edges("work", lambda state: END if state["step"] >= steps else "work")
    return graph.add_edge(START, "work").compile(saver, inline=True)


def _microseconds(call: Callable[[], Any], steps: int) -> float:
    began = perf_counter()
    state = call().state
    seconds = perf_counter() - began
    if state["step"] != steps:
        raise SystemExit(f"the run ended at step {state['step']}, not {steps}")
    return seconds * 1e6


def counter(store: Store, steps: int, *, is_chat: bool = False) -> float:
    with store.open() as saver:
        app = _loop(saver, steps, is_chat=is_chat)
        return _microseconds(lambda: app.invoke({"step": 0}, thread_id="t"), steps) / steps


def chat(store: Store, steps: int) -> float:
    return counter(store, steps, is_chat=True)


def async_counter(store: Store, steps: int) -> float:
    with store.open() as saver, asyncio.Runner() as loop:
        run = _loop(saver, steps, is_chat=False).ainvoke({"step": 0}, thread_id="t")
        return _microseconds(lambda: loop.run(run), steps) / steps


def loading(store: Store, steps: int) -> float:
    chat(store, steps)
    with store.open() as saver:
        app = _loop(saver, steps, is_chat=True)
        return median(_microseconds(lambda: app.get_state("t"), steps) for _ in range(9))


def chat_bytes(store: Store, steps: int) -> float:
    chat(store, steps)
    return store.size() / steps


#: The title, the unit, what measures it, and its steps.
ROWS: list[tuple[str, str, Callable[[Store, int], float], int]] = [
    ("counter loop", "µs/step", counter, 300),
    ("counter loop through `ainvoke`", "µs/step", async_counter, 300),
    (f"chat, 500 messages of {payloads.MESSAGE_BYTES} bytes", "µs/step", chat, 500),
    ("`get_state` of that chat", "µs", loading, 500),
    ("chat, 1,000 messages: size", "bytes/message", chat_bytes, 1000),
]


def main() -> None:
    stores = [kind for kind in StoreKind if kind is not StoreKind.MEMORY]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.encryption", description=__doc__)
    parser.add_argument("--stores", nargs="+", type=StoreKind, choices=stores, default=stores)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of steps")
    options = parser.parse_args()
    logging.getLogger("yaab.savers").setLevel("ERROR")  # Each saver would warn of Redis's settings.
    print("| row | store | without keys | with keys | ratio |\n" + "| --- " * 5 + "|")
    for kind in options.stores:
        with empty_store(kind) as address:
            for title, unit, measure, steps in ROWS:
                if measure is chat_bytes and kind is StoreKind.REDIS:
                    continue
                pairs = []
                for repeat in range(1 if measure is chat_bytes else options.repeats):
                    found = {}
                    for has_keys in (True, False) if repeat % 2 else (False, True):
                        store = Store(kind, address, next(_names), [_KEY] if has_keys else None)
                        found[has_keys] = measure(store, max(round(steps * options.scale), 1))
                    pairs.append((found[False], found[True], found[True] / found[False]))
                clear, keyed, ratio = map(median, zip(*pairs, strict=True))
                figures = f"{clear:,.0f} {unit} | {keyed:,.0f} | {ratio:.2f}x"
                print(f"| {title} | {kind} | {figures} |")
                sys.stdout.flush()


if __name__ == "__main__":
    main()

"""Whole runs of plain graphs."""

import asyncio
import time
from functools import partial

from benchmarks import payloads
from benchmarks.libraries import END, START, App, Node, State
from benchmarks.meter import Metric, heap_size
from benchmarks.stores import count_connections
from benchmarks.trial import Checks, Trial, expect, new_threads
from benchmarks.workloads.graphs import (
    WINDOW,
    add_sequence,
    chat_graph,
    increment,
    loop,
    sequence,
    sliding_graph,
    time_loop,
)

_WIDE_STEPS = 500
CONCURRENT_STEPS = 10
SLEEP_SECONDS = 0.05
_SIBLING_CALLS = 3
_LATE_STEPS = 100


def counter(trial: Trial) -> None:
    app = loop(trial.library, increment, trial.size, {})
    time_loop(trial, app, {}, {})


async def async_counter(trial: Trial) -> Checks:
    return await _count_concurrently(trial, runs=1, steps=trial.size)


async def concurrent_counters(trial: Trial) -> Checks:
    return await _count_concurrently(trial, runs=trial.size, steps=CONCURRENT_STEPS)


async def crowd(trial: Trial) -> Checks:
    """No run's node returns until all of them are in theirs."""
    meter, setup, everyone_in, arrived = trial.meter, trial.setup, asyncio.Event(), 0

    async def wait_for_everyone(state: State) -> State:
        nonlocal arrived
        arrived += 1
        if arrived == trial.size:
            meter.readings[Metric.CONNECTIONS] = count_connections(setup.store, setup.address)
            everyone_in.set()
        await everyone_in.wait()
        return increment(state)

    app = sequence(trial.library, {"work": wait_for_everyone}, {"step": "last_value"})
    threads = new_threads(trial.size)
    with meter.peak_memory(Metric.RUN_MEMORY, lambda: trial.size * 1000):
        states = await asyncio.gather(*(app.ainvoke({"step": 0}, thread) for thread in threads))
    return partial(_verify_counts, trial, app, threads, states, 1)


def chain(trial: Trial) -> None:
    nodes = dict.fromkeys(["first", "second", "third"], increment)
    app = sequence(trial.library, nodes, {"step": "last_value"})
    for thread in _uncounted(trial):
        app.invoke({"step": 0}, thread)
    threads = new_threads(trial.size)
    with trial.meter.timing(trial.size):
        states = [app.invoke({"step": 0}, thread) for thread in threads]
    _verify_counts(trial, app, threads, states, 3)


def build(trial: Trial) -> None:
    nodes = dict.fromkeys((f"node{number}" for number in range(trial.size)), increment)
    with trial.meter.timing(trial.size):
        app = sequence(trial.library, nodes, {"step": "last_value"})
    threads = new_threads(1)
    _verify_counts(trial, app, threads, [app.invoke({"step": 0}, *threads)], trial.size)


async def async_chain(trial: Trial) -> Checks:
    nodes = dict.fromkeys(["first", "second", "third"], trial.library.async_node(increment))
    app = sequence(trial.library, nodes, {"step": "last_value"})
    for thread in _uncounted(trial):
        await app.ainvoke({"step": 0}, thread)
    threads = new_threads(trial.size)
    with trial.meter.timing(trial.size):
        states = [await app.ainvoke({"step": 0}, thread) for thread in threads]
    return partial(_verify_counts, trial, app, threads, states, 3)


async def sync_node(trial: Trial) -> Checks:
    """The floor is the same call with an async node that hands the function to an executor."""

    async def hop(state: State) -> State:
        return await asyncio.get_running_loop().run_in_executor(None, increment, state)

    app, floor = (sequence(trial.library, {"work": node}, {}) for node in (increment, hop))
    return await _call_beside(trial, app, floor)


async def inline_node(trial: Trial) -> Checks:
    """The floor is the same call with an async node."""
    library = trial.library
    app = library.compile_inline(add_sequence(library.graph({}), {"work": increment}))
    floor = sequence(library, {"work": library.async_node(increment)}, {})
    return await _call_beside(trial, app, floor)


async def sleeping_nodes(trial: Trial) -> Checks:
    def sleep(state: State) -> State:
        time.sleep(SLEEP_SECONDS)
        return increment(state)

    app = sequence(trial.library, {"work": sleep}, {"step": "last_value"})
    threads = new_threads(trial.size)
    with trial.meter.timing(1):
        states = await asyncio.gather(*(app.ainvoke({"step": 0}, thread) for thread in threads))
    return partial(_verify_counts, trial, app, threads, states, 1)


def siblings(trial: Trial) -> None:
    def appending(item: int) -> Node:
        return lambda state: {"items": [item]}

    graph = trial.library.graph({"items": "append"})
    # Upstream follows only one edge from START, so a node does the fanning out.
    graph.add_node("fan", lambda state: None)
    graph.add_edge(START, "fan")
    for item in range(trial.size):
        name = f"sibling{item}"
        graph.add_node(name, appending(item))
        graph.add_edge("fan", name)
        graph.add_edge(name, END)
    app = trial.library.compile(graph)
    threads = new_threads(_SIBLING_CALLS)
    with trial.meter.timing(trial.size * _SIBLING_CALLS):
        states = [app.invoke({"items": []}, thread) for thread in threads]
    for thread, state in zip(threads, states, strict=True):
        trial.verify_items(app, thread, state, "items", range(trial.size))


def wide_state(trial: Trial) -> None:
    steps = min(_WIDE_STEPS, trial.size * 3)
    writes = [
        (f"key{index % trial.size}", payloads.text(index, 1024))
        for index in range(trial.size + steps)
    ]
    inputs, changes = dict(writes[: trial.size]), writes[trial.size :]

    def change_one(state: State) -> State:
        step = state["step"]
        key, value = changes[step]
        return {key: value, "step": step + 1}

    app = loop(trial.library, change_one, steps, dict.fromkeys(inputs, "last_value"))
    time_loop(trial, app, inputs, dict(writes), steps)


def chat(trial: Trial, alphabet: str = payloads.ASCII) -> None:
    app = chat_graph(trial, payloads.messages(trial.size, alphabet).__getitem__)
    time_loop(trial, app, {"messages": []}, {"messages": payloads.messages(trial.size, alphabet)})


def non_ascii_chat(trial: Trial) -> None:
    chat(trial, payloads.NON_ASCII)


def chat_heap(trial: Trial) -> None:
    expected = {"messages": payloads.messages(trial.size), "step": trial.size}
    # Messages are made during the run and the result is dropped, so that whatever the saver
    # holds on to counts, and nothing else does.
    app = chat_graph(trial, payloads.message)
    [thread] = new_threads(1)
    with trial.meter.heap_growth():
        expect("the returned state", app.invoke({"messages": [], "step": 0}, thread), expected)
    trial.verify_saved(app, thread, expected, trial.size)


def chat_peak_memory(trial: Trial) -> None:
    def final_state() -> State:
        return {"messages": payloads.messages(trial.size), "step": trial.size}

    for turn in range(trial.size):
        payloads.message(turn)  # Fills a cache, which is not the run's memory.
    app = chat_graph(trial, payloads.message)
    [thread] = new_threads(1)
    with trial.meter.peak_memory(Metric.PEAK_RATIO, lambda: heap_size(final_state)):
        state = app.invoke({"messages": [], "step": 0}, thread)
    trial.verify(app, thread, state, final_state(), trial.size)


def late_steps(trial: Trial) -> None:
    """The earlier messages are the input. The clock runs between calls of the node."""
    script = payloads.messages(trial.size + _LATE_STEPS + 1)
    moments = []

    def reply(state: State) -> State:
        moments.append(time.perf_counter())
        step = state["step"]
        return {"messages": [script[trial.size + step]], "step": step + 1}

    app = loop(trial.library, reply, _LATE_STEPS + 1, {"messages": "append"})
    [thread] = new_threads(1)
    state = app.invoke({"messages": script[: trial.size], "step": 0}, thread)
    trial.meter.add(moments[-1] - moments[0], _LATE_STEPS)
    expected = {"messages": payloads.messages(len(script)), "step": _LATE_STEPS + 1}
    trial.verify(app, thread, state, expected, _LATE_STEPS)


def sliding_chat(trial: Trial) -> None:
    app = sliding_graph(trial.library, trial.size)
    time_loop(trial, app, {"messages": []}, {"messages": payloads.messages(trial.size)[-WINDOW:]})


def pause_and_resume(trial: Trial) -> None:
    ask = trial.library.asking_node("Send it?", "answer")
    nodes = {"draft": increment, "approve": ask, "send": increment}
    app = sequence(trial.library, nodes, {"step": "last_value", "answer": "last_value"})
    for thread in _uncounted(trial):
        app.invoke({"step": 0}, thread)
        app.resume("yes", thread)
    threads = new_threads(trial.size)
    with trial.meter.timing(trial.size):
        paused = [app.invoke({"step": 0}, thread) for thread in threads]
        states = [app.resume("yes", thread) for thread in threads]
    expect("the paused states", paused, [{"step": 1}] * trial.size)
    for thread, state in zip(threads, states, strict=True):
        trial.verify(app, thread, state, {"step": 2, "answer": "yes"}, steps=3)


def _uncounted(trial: Trial) -> list[str]:
    """A thread to run before round trips are counted, as a connection's first takes a few more."""
    return new_threads(1 if trial.meter.traffic else 0)


async def _call_beside(trial: Trial, app: App, floor: App) -> Checks:
    for timed, metric in [(floor, Metric.TIME.floor), (app, Metric.TIME)]:
        threads = new_threads(trial.size)
        with trial.meter.timing(trial.size, metric):
            states = [await timed.ainvoke({"step": 0}, thread) for thread in threads]
    return partial(_verify_counts, trial, app, threads, states, 1)


async def _count_concurrently(trial: Trial, runs: int, steps: int) -> Checks:
    app = loop(trial.library, trial.library.async_node(increment), steps, {})
    threads = new_threads(runs)
    async with trial.meter.timing_with_stalls(runs * steps):
        states = await asyncio.gather(*(app.ainvoke({"step": 0}, thread) for thread in threads))
    return partial(_verify_counts, trial, app, threads, states, steps)


def _verify_counts(
    trial: Trial, app: App, threads: list[str], states: list[State], steps: int
) -> None:
    for thread, state in zip(threads, states, strict=True):
        trial.verify(app, thread, state, {"step": steps}, steps)

"""Reading, editing and managing stored threads."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from benchmarks import payloads
from benchmarks.contenders import UPSTREAMS
from benchmarks.floors import time_fetches
from benchmarks.libraries import END, App, Library, State
from benchmarks.meter import Metric
from benchmarks.stores import StoreKind
from benchmarks.trial import Checks, Trial, expect, new_threads
from benchmarks.workloads.graphs import (
    WINDOW,
    add_loop,
    chat_graph,
    growing_graph,
    increment,
    loop,
    replying,
    sequence,
    sliding_graph,
    until,
)

HISTORY_STEPS = 10
PAGE = 100
PUTS = 30
_CALLS = 5
_PASSES = 4

_Build = Callable[[Library, int], App]


def put_and_get(trial: Trial) -> None:
    """Each state goes to a new thread, so that nobody can store a difference."""
    library = trial.library
    state = {"messages": payloads.messages(trial.size)}
    threads = new_threads(PUTS)
    with trial.meter.timing(PUTS):
        for thread in threads:
            library.put(thread, state)
    with trial.meter.timing(PUTS, Metric.READ_TIME):
        loaded = [library.get(thread) for thread in threads]
    expect("the loaded states", loaded, [state] * PUTS)


def operate_on_chat(trial: Trial) -> None:
    """Every operation on one thread, since for a peer the thread takes far longer to make."""
    script = payloads.messages(trial.size)

    def state_at(step: int) -> State:
        return {"messages": script[:step], "step": step}

    app, thread = _run_and_load(trial, growing_graph, state_at)
    if trial.setup.contender in UPSTREAMS:
        return
    with trial.meter.timing(1, Metric.HISTORY):
        history = app.history(thread, HISTORY_STEPS)
    expect("the history", history, [state_at(trial.size - back) for back in range(HISTORY_STEPS)])

    bookmark = app.bookmark(thread, trial.size // 2)
    with trial.meter.timing(_CALLS, Metric.UPDATE):
        for edit in range(_CALLS):
            app.update_state(thread, {"messages": [script[edit]]})
    edited = {"messages": script + script[:_CALLS], "step": trial.size}
    expect("the edited state", app.saved_state(thread), edited)

    with trial.meter.timing(_CALLS, Metric.FORK):
        forks = [app.fork(thread, bookmark, to) for to in new_threads(_CALLS)]
    expect("the fork", app.saved_state(forks[-1]), state_at(trial.size // 2))

    if trial.is_ours:
        with trial.meter.timing(1, Metric.PRUNE):
            trial.library.prune(thread, keep=1)
        expect("the pruned history", app.history(thread, HISTORY_STEPS), [edited])


async def load_from_a_loop(trial: Trial) -> Checks:
    app, [thread] = chat_graph(trial, payloads.message), new_threads(1)
    expected = await app.ainvoke({"messages": [], "step": 0}, thread)
    await app.asaved_state(thread)
    with trial.meter.timing(_CALLS * _PASSES):
        for _ in range(_CALLS * _PASSES):
            state = await app.asaved_state(thread)
    return partial(expect, "the loaded state", state, expected)


async def operate_from_a_loop(trial: Trial) -> Checks:
    app, [thread] = chat_graph(trial, payloads.message), new_threads(1)
    script = payloads.messages(trial.size)
    await app.ainvoke({"messages": [], "step": 0}, thread)
    with trial.meter.timing(1, Metric.HISTORY):
        history = await app.ahistory(thread, HISTORY_STEPS)
    steps = range(trial.size, trial.size - HISTORY_STEPS, -1)
    expect("the history", history, [{"messages": script[:step], "step": step} for step in steps])
    with trial.meter.timing(_CALLS, Metric.UPDATE):
        for edit in range(_CALLS):
            await app.aupdate_state(thread, {"messages": [script[edit]]})
    with trial.meter.timing(_CALLS, Metric.FORK):
        forks = [await app.afork(thread, to) for to in new_threads(_CALLS)]
    edited = {"messages": script + script[:_CALLS], "step": trial.size}
    return partial(expect, "the fork", await app.asaved_state(forks[-1]), edited)


async def put_and_get_from_a_loop(trial: Trial) -> Checks:
    state, threads = {"messages": payloads.messages(trial.size)}, new_threads(PUTS)
    with trial.meter.timing(PUTS):
        for thread in threads:
            await trial.library.aput(thread, state)
    with trial.meter.timing(PUTS, Metric.READ_TIME):
        loaded = [await trial.library.aget(thread) for thread in threads]
    return partial(expect, "the loaded states", loaded, [state] * PUTS)


def load_all_steps(trial: Trial) -> None:
    app, [thread] = chat_graph(trial, payloads.message), new_threads(1)
    app.invoke({"messages": [], "step": 0}, thread)
    with trial.meter.timing(trial.size):
        count = app.count_checkpoints(thread)
    expect("whether every step was loaded", count >= trial.size, True)


def recover(trial: Trial) -> None:
    app = sequence(trial.library, {"work": increment}, {"step": "last_value"})
    threads = new_threads(trial.size)
    for thread in threads:
        app.invoke({"step": 0}, thread)
    finish_all = app.abandon(threads)
    with trial.meter.timing(trial.size):
        states = finish_all()
    expect("the recovered states", states, [{"step": 1}] * trial.size)


def delete_chat(trial: Trial) -> None:
    app, threads = chat_graph(trial, payloads.message), new_threads(_CALLS)
    for thread in threads:
        app.invoke({"messages": [], "step": 0}, thread)
    with trial.meter.timing(_CALLS):
        for thread in threads:
            trial.library.delete(thread)
    expect("what is left", list(map(app.count_checkpoints, threads)), [0] * _CALLS)


def load_from_window(trial: Trial) -> None:
    """The history is long and the state small, so a load that replays too much shows."""
    script = payloads.messages(trial.size)

    def state_at(step: int) -> State:
        return {"messages": script[:step][-WINDOW:], "step": step}

    _run_and_load(trial, sliding_graph, state_at)


def load_newest(trial: Trial) -> None:
    app, thread = _run_elsewhere(trial, growing_graph, {"messages": [], "step": 0})
    newest = [{"messages": payloads.messages(trial.size), "step": trial.size}]
    _time_loads(trial, Metric.TIME, lambda: [app.saved_state(thread)], newest)


def load_after_pruning(trial: Trial) -> None:
    """The oldest ninth of a counter's steps is dropped, and one that was near them is loaded."""

    def counter(library: Library, steps: int) -> App:
        return loop(library, increment, steps, {})

    app, thread = _run_elsewhere(trial, counter, {"step": 0})
    dropped = trial.size // 9
    trial.another_library().prune(thread, keep=trial.size - dropped)
    step = dropped + dropped // 10 + 1
    bookmark = app.bookmark(thread, step)
    _time_loads(trial, Metric.TIME, lambda: [app.state_at(thread, bookmark)], [{"step": step}])


def cold_resume(trial: Trial) -> None:
    """The clock covers opening the saver and resuming, but not compiling the graph."""
    _resume(trial, reopen=True)


def warm_resume(trial: Trial) -> None:
    _resume(trial, reopen=False)


def _resume(trial: Trial, reopen: bool) -> None:
    [thread] = new_threads(1)
    app = _chat_with_questions(trial.library, trial.size)
    app.invoke({"chat": [], "step": 0}, thread)
    expected = {"chat": payloads.messages(trial.size), "step": trial.size}
    for answer in range(1, _CALLS + 1):
        if reopen:
            trial.setup.cleanup.close()
            with trial.meter.timing(_CALLS):
                trial.open()
            app = _chat_with_questions(trial.library, trial.size)
        with trial.meter.timing(_CALLS):
            state = app.resume(answer, thread)
        trial.verify(app, thread, state, {**expected, "answer": answer}, trial.size)


def list_threads(trial: Trial) -> None:
    app = sequence(trial.library, {"work": increment}, {"step": "last_value"})
    # The same ids in each repeat, so that a server holds no more threads than the row says.
    threads = [f"thread-{index:07}" for index in range(trial.size)]
    for thread in threads[len(trial.library.list_threads(trial.size, "thread")) :]:
        app.invoke({"step": 0}, thread)
    with trial.meter.timing(_CALLS):
        pages = [trial.library.list_threads(PAGE, "thread") for _ in range(_CALLS)]
    expect("the pages", pages, [threads[:PAGE]] * _CALLS)


def _run_elsewhere(trial: Trial, build: _Build, inputs: State) -> tuple[App, str]:
    """A finished thread, and an app whose saver has not seen it and so cannot have cached it."""
    [thread] = new_threads(1)
    build(trial.another_library(), trial.size).invoke(inputs, thread)
    return build(trial.library, trial.size), thread


def _run_and_load(trial: Trial, build: _Build, state_at: Callable[[int], State]) -> tuple[App, str]:
    """Time loading the newest step, and old ones spread over the history."""
    app, thread = _run_elsewhere(trial, build, state_at(0))
    newest = [state_at(trial.size)] * _CALLS
    _time_loads(trial, Metric.READ_TIME, lambda: [app.saved_state(thread) for _ in newest], newest)
    if trial.setup.contender not in UPSTREAMS:
        steps = [trial.size * part // (_CALLS + 1) for part in range(1, _CALLS + 1)]
        bookmarks = [app.bookmark(thread, step) for step in steps]
        _time_loads(
            trial,
            Metric.OLD_STEP,
            lambda: [app.state_at(thread, bookmark) for bookmark in bookmarks],
            list(map(state_at, steps)),
        )
    return app, thread


def _time_loads(
    trial: Trial, metric: Metric, load: Callable[[], list[State]], expected: list[State]
) -> None:
    def measure(name: str, produce: Callable[[], list[State]]) -> None:
        produce()  # Otherwise only the floor would find its bytes in the processor's cache.
        with trial.meter.timing(len(expected) * _PASSES, name):
            for _ in range(_PASSES):
                states = produce()
        expect("the loaded states", states, expected)

    measure(metric, load)
    if trial.is_ours:
        encode, decode = trial.library.value_codec()
        frames = list(map(encode, expected))
        measure(metric.floor, lambda: list(map(decode, frames)))
        if trial.setup.store in (StoreKind.POSTGRES, StoreKind.REDIS):
            seconds = time_fetches(trial.setup.store, trial.setup.address, frames, _PASSES)
            trial.meter.add(seconds, len(frames) * _PASSES, metric.floor)


def _chat_with_questions(library: Library, messages: int) -> App:
    questions = [f"ask{number}" for number in range(_CALLS)]
    # Not "messages", since NeoGraph adds each answer to a channel of that name.
    graph = library.graph({"chat": "append", "step": "last_value", "answer": "last_value"})
    for name in questions:
        graph.add_node(name, library.asking_node("Go on?", "answer"))
    for src, dst in pairwise([*questions, END]):
        graph.add_edge(src, dst)
    add_loop(graph, replying(payloads.message, "chat"), until(messages), then=questions[0])
    return library.compile(graph)

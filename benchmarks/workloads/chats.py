"""A tool-calling chat as a service runs it: one call for each turn, on a thread that grows.

A turn takes three steps: the model calls a tool, the tool runs, and the model answers.
"""

import asyncio
import pkgutil
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import Annotated, Any, TypedDict

from benchmarks.libraries import END, START, App, Library, Node, State
from benchmarks.meter import Metric
from benchmarks.stores import StoreKind, stored_bytes
from benchmarks.trial import Checks, Trial, expect, new_threads

STEPS_IN_A_TURN = 3
CONCURRENT_CHATS = 200
_MESSAGES_IN_A_TURN = 4
# DeltaChannel stores the whole list at every hundredth update, so this is one cycle of it.
_TIMED_TURNS = 25


class _Script:
    """The messages of one chat, made before the clock starts."""

    def __init__(self, count: int) -> None:
        # By name, since most contenders' virtualenvs lack LangChain.
        self._make = pkgutil.resolve_name("benchmarks.conversation:messages")
        self.messages: list[Any] = self._make(count)

    def question(self, position: int) -> State:
        return {"messages": [self.messages[position]]}

    def opening(self, count: int) -> State:
        """The inputs of one turn after which the chat has `count` messages."""
        return {"messages": self._make(count - STEPS_IN_A_TURN)}

    def reply(self, state: State) -> State:
        return {"messages": [self.messages[len(state["messages"])]]}

    def verify(self, trial: Trial, app: App, thread: str, answers: Sequence[str]) -> None:
        expected = self._make(len(self.messages))
        last = expected[STEPS_IN_A_TURN::_MESSAGES_IN_A_TURN][-len(answers) :]
        expect("the answers", list(answers), [answer.content for answer in last])
        trial.verify_saved(app, thread, {"messages": expected}, len(answers) * STEPS_IN_A_TURN)


def turns(trial: Trial) -> None:
    _time_turns(trial, savers=1)


def alternating_turns(trial: Trial) -> None:
    """Two savers take turns, as two servers behind a load balancer do."""
    _time_turns(trial, savers=2)


def whole_chat(trial: Trial) -> None:
    script, [thread] = _Script(trial.size), new_threads(1)
    app, setup = _agent(trial.library, script.reply), trial.setup
    positions = range(0, trial.size, _MESSAGES_IN_A_TURN)
    before = stored_bytes(setup.store, setup.address)
    with trial.meter.timing(len(positions)):
        answers = [_answer(app.invoke(script.question(at), thread)) for at in positions]
    script.verify(trial, app, thread, answers)
    if setup.store is StoreKind.SQLITE:
        setup.cleanup.close()  # Closing moves the log into the file.
    trial.meter.readings[Metric.STORED] = stored_bytes(setup.store, setup.address) - before


async def concurrent_turns(trial: Trial) -> Checks:
    """One turn in each of many chats, which then have `size` messages."""
    script = _Script(trial.size)
    threads = new_threads(trial.size if trial.is_small else CONCURRENT_CHATS)
    before = trial.size - _MESSAGES_IN_A_TURN

    async def time_turns(library: Library, metric: str) -> tuple[App, list[str]]:
        app = _agent(library, library.async_node(script.reply))

        async def turn(inputs: State, thread: str) -> str:
            return _answer(await app.ainvoke(inputs, thread))

        if before:
            await asyncio.gather(*(turn(script.opening(before), thread) for thread in threads))
        with trial.meter.timing(len(threads), metric):
            question = partial(script.question, before)
            return app, await asyncio.gather(*(turn(question(), thread) for thread in threads))

    app, answers = await time_turns(trial.library, Metric.TIME)
    if (idle := trial.library.with_idle_saver()) is not None:
        _, same = await time_turns(idle, Metric.TIME.floor)
        expect("the answers without a store", same, answers)
    expect("the answers", answers, answers[:1] * len(threads))
    return partial(script.verify, trial, app, threads[-1], answers[-1:])


def _time_turns(trial: Trial, savers: int) -> None:
    """The timed turns lie on both sides of `size` messages. The earlier ones are one input."""
    count = 2 if trial.is_small else _TIMED_TURNS
    first = trial.size - count // 2 * _MESSAGES_IN_A_TURN
    positions = range(first, first + count * _MESSAGES_IN_A_TURN, _MESSAGES_IN_A_TURN)

    def time_turns(libraries: Sequence[Library], metric: str) -> Callable[[], None]:
        script, [thread] = _Script(positions.stop), new_threads(1)
        apps = cycle([_agent(library, script.reply) for library in libraries])
        next(apps).invoke(script.opening(first - _MESSAGES_IN_A_TURN), thread)
        next(apps).invoke(script.question(first - _MESSAGES_IN_A_TURN), thread)
        with trial.meter.timing(count, metric):
            answers = [_answer(next(apps).invoke(script.question(at), thread)) for at in positions]
        return partial(script.verify, trial, next(apps), thread, answers)

    libraries = [trial.library, *(trial.another_library() for _ in range(savers - 1))]
    time_turns(libraries, Metric.TIME)()
    if (idle := trial.library.with_idle_saver()) is not None:
        time_turns([idle], Metric.TIME.floor)


def _agent(library: Library, reply: Node) -> App:
    def route(state: State) -> str:
        return "call" if state["messages"][-1].tool_calls else "stop"

    fields = {"messages": Annotated[list, library.messages_reducer()]}
    graph = library.typed_graph(TypedDict("Chat", fields))  # type: ignore[operator]
    graph.add_node("model", reply)
    graph.add_node("tools", reply)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", library.router(route), {"call": "tools", "stop": END})
    graph.add_edge("tools", "model")
    return library.compile_for_turns(graph)


def _answer(state: State) -> str:
    return str(state["messages"][-1].content)

"""`as_node`, and the node that it makes."""

from collections.abc import Callable
from contextlib import suppress
from itertools import filterfalse
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels.transcript import TranscriptChannel
from langgraph.graph.state import CompiledStateGraph, StateGraph

from ..._program.channels import Channels
from ..._program.commands import Update
from ..._program.guests import Guest, Seat
from ..._program.states import State
from ..._run.context import GraphContext
from ..._run.durations import When, term_of
from ..._run.expecting import validator_for
from ..._thread.waits import UNSET
from ..._values import Overwrite
from ...exceptions import GraphBuildError, ThreadStateError
from .attempt import Attempt, Options, breakpoint_refused
from .checkpoints import ROOT, Checkpoints
from .packing import Packer
from .saver import Reader, transcript_refused
from .sharing import Sharing, start_of
from .updates import Updates

_OURS_TO_SET = ("thread_id", "checkpoint_id", "checkpoint_ns")


def _text_of_model(message: BaseMessage, metadata: dict[str, Any]) -> str | None:
    return str(message.text) or None if isinstance(message, AIMessage) else None


def as_node(
    graph: Any,
    *,
    config: RunnableConfig | None = None,
    context: Callable[[Any], Any] | None = None,
    emit: Callable[[Any, dict[str, Any]], Any] | None = _text_of_model,
    expects: Any = None,
    answer_within: When | None = None,
    default_answer: Any = UNSET,
    mode: Literal["sync", "async"] | None = None,
) -> "LangGraphNode":
    """Make a node that runs a LangGraph graph, such as an agent from `create_agent`.

        graph.add_node("agent", as_node(agent))

    The graph shares state keys by name, as a subgraph does. Its checkpoints go to the thread, in
    place of any checkpointer of its own, and its interrupts are the thread's questions.

    `config` is LangGraph's, for each call. The graph's context is the run's `deps`, or
    `context(deps)`. `emit(message, metadata)` is given each item of LangGraph's "messages" stream,
    and returns the data of a "custom" event or None. By default that is a model's text.

    `expects` and `answer_within` are the `expects` and the `timeout` of each question. After that
    time LangGraph gets `default_answer`, or `default_answer(value)` if that is a function. Without
    one, the node raises WaitTimeoutError.

    Async callers and workers call the graph's `astream`, and others its `stream`. `mode` picks one
    for all, for a graph whose tools or middleware have only that form.
    """
    if isinstance(graph, StateGraph):
        graph = graph.compile()
    if not isinstance(graph, CompiledStateGraph):
        raise GraphBuildError(
            f"as_node takes LangGraph's StateGraph or what that compiles to, not {type(graph)}; "
            "give a function, a Runnable or a graph of ours to add_node as it is"
        )
    _check_graph(graph)
    for name, given in {"context": context, "emit": emit}.items():
        if given is not None and not callable(given):
            raise GraphBuildError(f"{name}= of as_node must be a function, not {given!r:.40}")
    if mode not in (None, "sync", "async"):
        raise GraphBuildError(f"mode= of as_node is 'sync' or 'async', not {mode!r:.40}")
    if not isinstance(config := config or {}, dict):
        raise GraphBuildError(f"config= of as_node must be a dict, not {type(config).__name__}")
    for key in _OURS_TO_SET:
        if key in config or key in config.get("configurable", ()):
            raise GraphBuildError(f"config= of as_node cannot set {key!r}, which is the thread's")
    if answer_within is not None:
        term_of("answer_within", answer_within)
    elif default_answer is not UNSET:
        raise GraphBuildError("default_answer= of as_node needs answer_within=")
    if expects is not None:
        validator_for(expects)
    options = Options(config, context, emit, expects, answer_within, default_answer)
    return LangGraphNode(graph, options, mode)


def _check_graph(graph: Any) -> None:
    if graph.interrupt_after_nodes:
        raise breakpoint_refused(f"graph {graph.name!r}")
    for name, inner in graph.get_subgraphs(recurse=True):
        if getattr(inner, "interrupt_before_nodes", 0) or getattr(
            inner, "interrupt_after_nodes", 0
        ):
            raise breakpoint_refused(f"subgraph {name!r}")
        if any(isinstance(c, TranscriptChannel) for c in getattr(inner, "channels", {}).values()):
            raise transcript_refused(f"subgraph {name!r}")


class LangGraphNode(Guest):
    """What `as_node` returns. It is only for `add_node`."""

    invoke: Callable[[Any, GraphContext[Any]], Any]
    ainvoke: Callable[[Any, GraphContext[Any]], Any]

    def __init__(self, graph: Any, options: Options, mode: str | None) -> None:
        self.name: str = graph.name
        self._sharing, self._options = Sharing(graph), options
        if mode != "async":
            self.invoke = self._run
        if mode != "sync":
            self.ainvoke = self._arun

    def check(self, parent: Channels, name: str) -> None:
        """Raise GraphBuildError unless the two graphs share a key."""
        keys = sorted({*self._sharing.takes, *self._sharing.gives})
        if keys == ["__root__"] or not any(map(parent.has_key, keys)):
            raise GraphBuildError(
                f"node {name!r} shares no state key with its graph; its LangGraph graph takes or "
                f"gives {keys}, so add those that you need to the state"
            )

    def updates_so_far(self, seat: Seat, snapshot: Any) -> list[Update]:
        """What its finished tasks have written, with a result for each tool call that has none."""
        if not snapshot["steps"]:
            return []
        start, packer, checkpoints = self._open(snapshot)
        updates = Updates(self._sharing, seat, start, packer, checkpoints.packed_values())
        with suppress(Exception):  # One of the user's reducers may be why the run failed.
            updates.fold([(key, value) for _, key, value in checkpoints.pending_writes(ROOT)])
        updates.answer_open_calls()
        return updates.for_parent()

    def follow_edit(self, seat: Seat, snapshot: Any, edit: State, name: str) -> None:
        """The graph takes the parent's new value of each key that the edit has replaced."""
        sharing, copy = self._sharing, seat.parent.engine.copy_value
        if not snapshot["steps"]:
            snapshot["state"] = {key: copy(seat.state[key]) for key in sharing.keys_of(seat)}
            snapshot["guest"] = sharing.new_guest(snapshot["state"])
            return
        _, packer, checkpoints = self._open(snapshot)
        shared = edit.keys() & {*sharing.takes, *sharing.gives}
        for key in filterfalse(sharing.is_untracked, shared):
            is_reduced = key in seat.parent.reducers
            if key in sharing.chats or (is_reduced and type(edit[key]) is not Overwrite):
                raise ThreadStateError(
                    f"node {name!r} is in the middle of a LangGraph graph, which this edit of key "
                    f"{key!r} could not reach; edit it once the node has finished"
                    + ("" if key in sharing.chats else ", or replace its value with Overwrite")
                )
            checkpoints.replace(key, packer.pack({"value": seat.state[key], "writes": []}))

    def view(self, parent: Channels, snapshot: Any) -> tuple[State, list[str]]:
        """As LangGraph's `get_state` shows it."""
        if not snapshot["steps"]:
            return parent.engine.copy_value(snapshot["state"]), []
        start, _, checkpoints = self._open(snapshot)
        graph = self._sharing.graph_for(parent, start, Reader(checkpoints))
        try:
            shown = graph.get_state({"configurable": {"thread_id": ""}})
        except Exception:
            # A pending write may be refused. Those of a named checkpoint are left out.
            names = {"thread_id": "", "checkpoint_id": checkpoints.id_of(ROOT)}
            shown = graph.get_state({"configurable": names})
        return shown.values, list(shown.next)

    def _open(self, snapshot: Any) -> tuple[State, Packer, Checkpoints]:
        packer = Packer(start := start_of(snapshot))
        return start, packer, Checkpoints(snapshot["guest"], packer)

    def _run(self, state: Any, ctx: GraphContext[Any]) -> Any:
        return Attempt(self._sharing, self._options, ctx).run()

    async def _arun(self, state: Any, ctx: GraphContext[Any]) -> Any:
        return await Attempt(self._sharing, self._options, ctx).arun()

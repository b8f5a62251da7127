"""One attempt of a node that runs a LangGraph graph.

It calls the graph until that ends or has to wait, and each call is a pass. The first pass gives no
answers, so a task that was interrupted raises its interrupt again. That is asked as a question,
which gets a stored answer only if its value is still the one that was shown. The next pass hands
the answer to LangGraph, which by itself would not compare the two.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import aclosing, closing, contextmanager, suppress
from functools import partial
from typing import Any, Final, NamedTuple

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph import types
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.errors import GraphDrained, GraphInterrupt, ParentCommand, is_invalid_resume
from langgraph.runtime import get_runtime

from ..._program.commands import Outcome, Send
from ..._program.states import set_fields_of
from ..._run.attempt import GuestContext
from ..._run.context import GraphContext
from ..._run.durations import When
from ..._run.expecting import problems_in
from ..._run.hosting import Host
from ..._thread.waits import UNSET
from ...exceptions import GraphBuildError, InvalidArgumentError
from .checkpoints import INSIDE, OF_TASK, ROOT
from .decisions import problem_with
from .packing import Packer
from .saver import Raised, Saver
from .sharing import Sharing, start_of
from .tools import ToolWatcher
from .updates import Updates

#: LangGraph takes a dict with any other key for an answer, and not for a map of them.
_INTERRUPT_ID: Final = re.compile("[0-9a-f]{32}")
_TIMED_OUT: Final = object()


class Options(NamedTuple):
    """As `as_node` describes them."""

    config: RunnableConfig
    context: Callable[[Any], Any] | None
    emit: Callable[[Any, dict[str, Any]], Any] | None
    expects: Any
    answer_within: When | None
    default_answer: Any


class _Answered(NamedTuple):
    raised: Raised
    context: GuestContext
    answer: Any


class Attempt:
    def __init__(self, sharing: Sharing, options: Options, ctx: GraphContext[Any]) -> None:
        self._sharing, self._options = sharing, options
        # LangGraph lets a task's siblings finish if it raises this.
        host = self._host = Host(sharing.keys_of, GraphInterrupt)
        if not host.snapshot["guest"]:
            with host.changing():
                host.snapshot["guest"] = sharing.new_guest(host.snapshot["state"])
        self._start = start_of(host.snapshot)
        self._packer = Packer(self._start)
        self._saver = Saver(host, self._packer, sharing.given_to(host.seat.parent))
        host.calling_task = partial(_calling_task, self._saver.namespaces)
        self._graph = sharing.graph_for(host.seat.parent, self._start, self._saver)
        self._tools = ToolWatcher()
        ours: RunnableConfig = {
            "configurable": {"thread_id": ctx.thread_id},
            "callbacks": [self._tools],
        }
        self._config = merge_configs(options.config, ours)
        self._context = ctx.deps if options.context is None else options.context(ctx.deps)
        self._is_interrupted = False
        self._handoff: types.Command[Any] | None = None
        #: By the interrupt's id, how many answers LangGraph has taken, and why it refused the next.
        self._taken: Counter[str] = Counter()
        self._refusals: dict[str, str] = {}

    def run(self) -> Outcome:
        for given, answered in self._passes():
            with self._watching(answered), closing(self._call(self._graph.stream, given)) as parts:
                for part in parts:
                    self._observe(*part)
        return self._outcome()

    async def arun(self) -> Outcome:
        for given, answered in self._passes():
            with self._watching(answered):
                async with aclosing(self._call(self._graph.astream, given)) as parts:
                    async for part in parts:
                        self._observe(*part)
        return self._outcome()

    def _call(self, stream: Callable[..., Any], given: Any) -> Any:
        modes = ["updates"]
        if self._host.has_listeners:
            modes += ["custom", "tasks", *(["messages"] if self._options.emit else [])]
        elif self._host.is_tied:
            modes.append("tasks")
        return stream(
            given,
            self._config,
            context=self._context,
            stream_mode=modes,
            subgraphs=True,
            durability="sync",
            control=self._saver.control,
        )

    def _passes(self) -> Iterator[tuple[Any, list[_Answered]]]:
        """LangGraph's input for each, and the answers in that."""
        host = self._host
        answered: list[_Answered] = []
        while True:
            host.begin_pass()
            self._saver.begin_pass()
            self._tools.begin_pass()
            step, self._is_interrupted = host.snapshot["steps"], False
            if not step:
                yield self._packer.copy_of_start(), []
            elif not self._is_past_breakpoint():
                host.wait()
            else:
                resume = {a.raised.interrupt.id: a.answer for a in answered}
                resume = {key: resume[key] for key in filter(_INTERRUPT_ID.fullmatch, resume)}
                yield types.Command(resume=resume) if resume else None, answered

            self._tools.check(host.name)
            raised = self._saver.raised()
            was_refused = any(a.raised.interrupt.id in self._refusals for a in answered)
            if self._handoff or not (raised or self._is_interrupted or was_refused):
                return
            answered = [] if was_refused else [*filter(None, map(self._ask, raised))]
            if answered or was_refused:
                continue
            if host.must_wait():
                host.wait()
            if host.snapshot["steps"] == step or not self._nodes_to_break_before():
                raise breakpoint_refused(f"a graph inside node {host.name!r}")

    @contextmanager
    def _watching(self, answered: list[_Answered]) -> Iterator[None]:
        """Around a pass."""
        saver, step = self._saver, self._host.snapshot["steps"]
        try:
            yield
        except GraphDrained:
            self._host.check()
            raise
        except ParentCommand as handoff:
            self._handoff = handoff.args[0]
        except Exception as error:
            if isinstance(error, AttributeError) and error.name == "_put_checkpoint_fut":
                raise GraphBuildError(
                    f"a graph inside node {self._host.name!r} has checkpointer=False, which "
                    "LangGraph cannot run where each step is stored before the next; leave "
                    'that out, or call that graph with durability="async"'
                ) from error
            refusals = {
                raised.interrupt.id: problems_in(saver.errors[raised.task])
                for raised, _, _ in answered
                if raised.task in saver.errors and is_invalid_resume(saver.errors[raised.task])
            }
            if not refusals or not is_invalid_resume(error):
                raise
            self._refusals |= refusals
        finally:
            for raised, context, _ in answered:
                self._taken[raised.interrupt.id] += raised.task not in saver.errors
                has_acted = raised.task in saver.finished or self._host.has_acted()
                if has_acted and self._host.snapshot["steps"] == step:
                    context.close_to_corrections()

    def _ask(self, raised: Raised) -> _Answered | None:
        """None if it has to wait."""
        interrupt, options = raised.interrupt, self._options
        with suppress(GraphInterrupt):
            # A node that raises an interrupt by hand may raise it again whatever the answer.
            context = self._host.question(f"{interrupt.id} {self._taken[interrupt.id]}")
            answer = context.interrupt(
                interrupt.value,
                expects=options.expects,
                timeout=options.answer_within,
                default=UNSET if options.default_answer is UNSET else _TIMED_OUT,
            )
            if has_timed_out := answer is _TIMED_OUT:
                default = options.default_answer
                answer = default(interrupt.value) if callable(default) else default
            problem = self._refusals.pop(interrupt.id, None) or problem_with(
                interrupt.value, answer
            )
            if problem is None:
                return _Answered(raised, context, answer)
            if has_timed_out:
                raise InvalidArgumentError(
                    f"the default_answer of node {self._host.name!r} is not valid ({problem})"
                )
            context.refuse(problem)
        return None

    def _is_past_breakpoint(self) -> bool:
        """LangGraph goes past one whenever it resumes, as it would after a crash."""
        nodes = self._nodes_to_break_before()
        return not nodes or self._host.breakpoint("before", {"before": nodes})

    def _nodes_to_break_before(self) -> list[str]:
        if not (named := self._graph.interrupt_before_nodes):
            return []
        following = self._graph.get_state(self._config).next
        return [node for node in dict.fromkeys(following) if named == "*" or node in named]

    def _observe(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        if mode == "updates":
            self._is_interrupted |= not namespace and INTERRUPT in data
        elif mode == "custom":
            self._host.emit(None, data)
        elif mode == "tasks":
            if "input" in data:  # It is starting.
                self._host.poll()
                self._host.begin_again(data["id"])
        elif self._options.emit and (event := self._options.emit(*data)) is not None:
            self._host.emit(data[1]["langgraph_checkpoint_ns"].rpartition(OF_TASK)[2], event)

    def _outcome(self) -> Outcome:
        host, checkpoints = self._host, self._saver.checkpoints
        values = checkpoints.packed_values()
        updates = Updates(self._sharing, host.seat, self._start, self._packer, values)
        if self._handoff is None:
            return host.outcome(updates.for_parent(), [])
        written = set_fields_of(self._handoff.update) or dict(self._handoff.update or ())
        # Such a value may build on the graph's own, as a list of all its messages does.
        shared = [
            key for key in written if key in self._sharing.gives and self._sharing.reduces(key)
        ]
        updates.fold([(key, value) for _, key, value in checkpoints.pending_writes(ROOT)])
        updates.fold([(key, written.pop(key)) for key in shared])
        goto = self._handoff.goto
        targets = [goto] if isinstance(goto, str | types.Send) else goto
        entries = [Send(t.node, t.arg) if isinstance(t, types.Send) else t for t in targets]
        return host.outcome([*updates.for_parent(), written], entries)


def _calling_task(namespaces: set[str]) -> tuple[str, int] | None:
    """`namespaces` are those of the graphs that keep checkpoints."""
    try:
        info = get_runtime().execution_info
    except (RuntimeError, KeyError, AttributeError):
        return None
    if info is None:
        return None
    # In any other graph, a task has a new id each time.
    namespace = info.checkpoint_ns
    while (around := namespace.rpartition(INSIDE)[0]) != ROOT and around not in namespaces:
        namespace = around
    return namespace.rpartition(OF_TASK)[2], info.node_attempt


def breakpoint_refused(graph: str) -> GraphBuildError:
    return GraphBuildError(
        f"{graph} has a breakpoint that as_node could not keep through a crash; use "
        "interrupt_before in the outermost graph, or call interrupt() in a node"
    )

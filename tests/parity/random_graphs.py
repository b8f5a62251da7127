"""Random graphs as plain data, and the world in which one is built and run.

Every node writes a digest of all that it saw, so a wrong view at any point changes the end state.
"""

import asyncio
import operator
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import Annotated, Any
from zlib import crc32

from hypothesis import strategies as st
from pydantic import BaseModel

from tests.graphs import Boom
from tests.values.exact import exact
from yaab.graph import (
    END,
    START,
    Channel,
    Command,
    Overwrite,
    RemoveMessage,
    RetryPolicy,
    Send,
    StateGraph,
    add_messages,
)

RETRY = RetryPolicy(max_attempts=3, backoff=0, retry_on=(Boom,))
#: A router may lead backwards only while the log is shorter than this, and its node logs.
LOOP_LIMIT = 5


def merge_in_place(current, update):
    current.update(update)
    return current


@dataclass
class AsDataclass:
    log: Annotated[list[Any], operator.add] = field(default_factory=list)
    receipts: Annotated[list[str], operator.add] = field(default_factory=list)
    total: Annotated[int, operator.add] = 0
    merged: Annotated[dict[str, Any], merge_in_place] = field(default_factory=dict)
    chat: Annotated[list[Any], add_messages] = field(default_factory=list)
    doc: Any = None
    last: Any = None


class AsModel(BaseModel):
    log: Annotated[list[Any], operator.add] = []
    receipts: Annotated[list[str], operator.add] = []
    total: Annotated[int, operator.add] = 0
    merged: Annotated[dict[str, Any], merge_in_place] = {}
    chat: Annotated[list[Any], add_messages] = []
    doc: Any = None
    last: Any = None


CHANNELS = {
    "log": Channel("append", []),
    "receipts": Channel("append", []),
    "total": Channel("add", 0),
    "merged": Channel(merge_in_place, {}),
    "chat": Channel(add_messages, []),
}
INPUTS = {"doc": {"pages": [[1.5]]}, "chat": [{"id": 0}]}
VALUES = [None, True, 1, 1.0, "é", b"\0", (1, [2]), {3}, {"k": {4: []}}, 2**70]


@dataclass
class Route:
    """One of `choices`, picked by what was seen. A choice lists (name, how many Sends)."""

    choices: list[list[tuple[str, int]]]
    back_to: str | None = None
    is_async: bool = False


@dataclass
class NodePlan:
    name: str
    traits: frozenset[str | None]
    edges: list[str]
    route: Route | None
    child: "GraphPlan | None"


@dataclass
class GraphPlan:
    schema: type | None
    start: Route | list[str]
    nodes: list[NodePlan]
    joins: list[tuple[list[str], str]]


#: By how often they are drawn. Those that usually end a run in an error are rare.
TRAITS = {
    "async": 6,
    "last": 6,
    "merge": 4,
    "chat": 4,
    "asks": 6,
    "asks twice": 2,
    "once": 5,
    "flaky": 4,
    "handled": 3,
    "command": 4,
    "defer": 3,
    "before": 4,
    "after": 4,
    "overwrite": 2,
    "silent": 1,
    "deep change": 2,
    "shallow change": 1,
    "deletion": 1,
    "broken": 1,
}
_traits = st.tuples(*[st.sampled_from([None, *Counter(TRAITS).elements()])] * 3).map(frozenset)


def _routes(names, back_to):
    target = st.tuples(st.sampled_from(names), st.sampled_from([0, 0, 0, 1, 3]))
    choices = st.lists(st.lists(target, min_size=1, max_size=2), min_size=1, max_size=2)
    return st.builds(Route, choices, st.sampled_from([None, *back_to]), st.booleans())


@st.composite
def graph_plans(draw, depth=2):
    names = list("abcde"[: draw(st.integers(1 + depth, 3 + depth))])
    nodes = []
    for index, name in enumerate(names):
        later = [*names[index + 1 : index + 2], *names[index + 1 :] * 2, END]
        traits, edges, route = draw(_traits), [], None
        if "command" in traits or draw(st.integers(0, 2)) == 2:
            route = draw(_routes(later, names[: index + 1]))
        if "command" in traits or route is None:
            edges = draw(st.lists(st.sampled_from(later), min_size=1, max_size=2, unique=True))
        child = draw(graph_plans(depth - 1)) if depth and draw(st.integers(0, 2)) == 2 else None
        if route and (child or "silent" in traits):
            route.back_to = None
        nodes.append(NodePlan(name, traits, edges, route, child))
    joins = []
    if len(names) > 2 and draw(st.integers(0, 2)) == 2:
        *sources, target = sorted(draw(st.permutations(names))[:3])
        joins.append((sources, target))
    firsts = st.lists(st.sampled_from(names[:3]), min_size=1, max_size=3, unique=True)
    start = draw(st.just(["a"]) | firsts | _routes(names, []))
    return GraphPlan(draw(st.sampled_from([None, None, AsDataclass, AsModel])), start, nodes, joins)


class Stop(BaseException):
    """Stops a run as Ctrl-C does, past any retry policy or handler."""


def fields_in(state):
    return state if isinstance(state, dict) else vars(state)


def comparable(state):
    """Receipts tell one execution from another, so they are no part of a result."""
    return exact({key: value for key, value in fields_in(state).items() if key != "receipts"})


def digest(value):
    return crc32(repr(value).encode())


def answer_to(question):
    return ["answer", question]


class World:
    """Builds a plan's graph and keeps track of what its nodes do.

    Without `pauses` there are no breakpoints, and questions are answered on the spot.
    """

    def __init__(self, plan, saver, engine, *, pauses=False, stop_at=None, **options):
        #: The work that each receipt was given for: a node that returned, or an effect.
        self.receipts = {}
        #: Whether some graph failed, after which it depends on timing what else got to run.
        self.had_failure = False
        self.has_awaited = False
        self.before_top_node = lambda state: None
        self.calls = count()
        self._serials = count()
        self._pauses = pauses
        self._stop_at = stop_at
        self.app = self._compile(plan, "", checkpointer=saver, engine=engine, **options)

    def work_done(self):
        return Counter(self.receipts.values())

    def _compile(self, plan, scope, **options):
        graph = StateGraph(plan.schema, channels=None if plan.schema else CHANNELS)
        if isinstance(plan.start, Route):
            graph.add_conditional_edges(START, self._router(plan.start))
        else:
            for name in plan.start:
                graph.add_edge(START, name)
        for node in plan.nodes:
            path, traits = scope + node.name, node.traits
            graph.add_node(
                node.name,
                self._compile(node.child, f"{path}/") if node.child else self._node(node, path),
                retry=RETRY if "flaky" in traits else None,
                on_error=self._handler(path) if "handled" in traits else None,
                defer="defer" in traits,
            )
            for target in node.edges:
                graph.add_edge(node.name, target)
            if not node.edges:
                graph.add_conditional_edges(node.name, self._router(node.route))
        for sources, target in plan.joins:
            graph.add_edge(sources, target)
        breakpoints = {
            f"interrupt_{when}": [n.name for n in plan.nodes if self._pauses and when in n.traits]
            for when in ("before", "after")
        }
        return graph.compile(**options, **breakpoints)

    def _called(self):
        if next(self.calls) == self._stop_at:
            raise Stop

    def _receipt(self, *work):
        receipt = f"<receipt {id(self)} {next(self._serials)}>"
        self.receipts[receipt] = work
        return receipt

    def _router(self, route):
        def router(state):
            self._called()
            return _choose(route, fields_in(state), may_go_back=True)

        return self._awaiting(router) if route.is_async else router

    def _handler(self, path):
        def handler(state, error):
            self.had_failure = True
            return {"log": [(path, "handled", digest(comparable(state)))]}

        return handler

    def _node(self, node, path):
        traits = node.traits

        def with_context(state, ctx):
            self._called()
            fields, seen = fields_in(state), digest(comparable(state))
            if "/" not in path and "log" in fields:
                self.before_top_node(fields)
            _change_in_place(traits, fields, seen)
            entry = [path, seen]
            if "once" in traits:
                entry.append(
                    ctx.once("effect", lambda: (seen, self._receipt(path, seen, "once")))[0]
                )
            for question in range(2 if "asks twice" in traits else "asks" in traits):
                asked = (path, seen, question)
                entry.append(ctx.interrupt(asked) if self._pauses else answer_to(asked))
            if "broken" in traits or ("flaky" in traits and ctx.attempt <= seen % 3):
                raise Boom(path)
            if "silent" in traits:
                return None
            update = _update(traits, fields, seen)
            update |= {"log": [entry], "receipts": [self._receipt(path, seen)]}
            if "command" in traits:
                return Command(update, _choose(node.route, fields, may_go_back=False))
            return update

        needs_context = traits & {"once", "asks", "asks twice", "flaky"}
        fn = with_context if needs_context else lambda state: with_context(state, None)
        return self._awaiting(fn, bool(needs_context)) if "async" in traits else fn

    def _awaiting(self, fn, takes_context=False):
        async def call(state, *context):
            self.has_awaited = True
            for _ in range(digest(comparable(state)) % 3):
                await asyncio.sleep(0)
            return fn(state, *context)

        async def call_with_context(state, ctx):
            return await call(state, ctx)

        return call_with_context if takes_context else call


def _choose(route, fields, may_go_back):
    if may_go_back and route.back_to and len(fields["log"]) < LOOP_LIMIT:
        return route.back_to
    seen, targets = digest(comparable(fields)), []
    for name, sends in route.choices[seen % len(route.choices)]:
        arguments = [{"last": (seen, index), "doc": {"pages": [[]]}} for index in range(sends)]
        targets += [Send(name, arg) for arg in arguments] if sends and name != END else [name]
    return targets[0] if len(targets) == 1 else targets


def _change_in_place(traits, fields, seen):
    if "deep change" in traits:
        fields["doc"]["pages"][0].append(seen)
    if "shallow change" in traits and "log" in fields:
        fields["log"].append(seen)
    if "deletion" in traits:
        fields.pop("last", None)


def _update(traits, fields, seen):
    update = {"total": Overwrite(7) if "overwrite" in traits else seen % 5}
    if "last" in traits:
        update["last"] = VALUES[seen % len(VALUES)]
    if "merge" in traits:
        update["merged"] = {str(seen % 3): [seen]}
    if "chat" in traits:
        oldest = [RemoveMessage(message["id"]) for message in fields.get("chat", [])[:-2]]
        update["chat"] = [*oldest, {"id": seen % 7, "text": seen}]
    return update

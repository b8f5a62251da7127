"""Random graphs whose nodes ask for approvals and make payments."""

import asyncio
from dataclasses import dataclass
from threading import Lock

from tests.graphs import AT_ONCE
from yaab.graph import END, START, Channel, Send, StateGraph


@dataclass
class Tool:
    name: str
    asks: bool
    has_key: bool
    is_typed: bool
    #: Whether its price follows the market, as a model's reply changes between attempts.
    drifts: bool
    #: "once", "idempotency key" or None.
    pays_by: str | None


@dataclass
class Node:
    name: str
    #: How many Sends go to it, if any.
    sends: int
    breakpoints: list
    is_retried: bool
    #: A subgraph has stages, and a function has tools.
    stages: list
    tools: list
    #: "sync", "async", or "side by side", where its tools run at once.
    style: str
    #: Whether it writes to a key that has no channel.
    competes: bool


def random_stages(random, depth):
    """The nodes of a stage are siblings."""
    return [
        [_node(random, f"{letter}{n}", depth) for n in range(random.choice([1, 1, 2, 3]))]
        for letter in "abc"[: random.randint(1, 2 + (depth == 2))]
    ]


def _node(random, name, depth):
    def chance(of):
        return random.random() < of

    tools = [
        Tool(tool, chance(0.7), chance(0.2), chance(0.3), chance(0.4), random.choice(_WAYS_TO_PAY))
        for tool in ["read", "pay", "delete"][: random.choice([0, 1, 1, 2, 3])]
    ]
    return Node(
        name,
        sends=random.choice([0, 0, 0, 0, 1, 2]),
        breakpoints=[when for when in ("before", "after") if chance(0.07)],
        is_retried=chance(0.15),
        stages=random_stages(random, depth - 1) if depth and chance(0.1 * depth) else [],
        tools=tools,
        style=random.choice(["sync", "sync", "async", "side by side"]),
        competes=chance(0.15),
    )


_WAYS_TO_PAY = ["once", "once", "idempotency key", None]


def instances(stages, scope="", sent=""):
    """Yields (node, path, which Sends led to it) for each task of a run, subgraphs included."""
    for node in (node for stage in stages for node in stage):
        path = scope + node.name
        for way in [f"{sent}{number}." for number in range(node.sends)] or [sent]:
            yield node, path, way
            yield from instances(node.stages, f"{path}/", way)


def task_name(run, path, sent):
    return f"run {run}: {path} {sent}".rstrip()


class World:
    """All that is outside the graph. The caller sets its fields between calls."""

    def __init__(self):
        #: Counts the runs that the contract says were started.
        self.run = 0
        self.market = 0
        self.diary = []
        #: It is called before each entry, and what it gives is kept in `stamps`.
        self.stamp, self.stamps = lambda: None, []
        #: `accident()` is called at that many hazards from now.
        self.accident, self.countdown = None, -1
        self._lock = Lock()

    def write(self, *entry):
        with self._lock:
            self.stamps.append(self.stamp())
            self.diary.append(entry)

    def hazard(self):
        with self._lock:
            self.countdown -= 1
            is_due = self.countdown == 0
        if is_due:
            self.accident()


class _Attempt:
    def __init__(self, world, node, path, state, ctx):
        self._world, self._node, self._state, self._ctx = world, node, state, ctx
        self._task = task_name(world.run, path, state.get("sent", ""))
        world.write("began", self._task, state["log"][:])
        world.hazard()
        is_reversed = world.market % 2 and node.tools and node.tools[0].drifts
        self.tools = node.tools[::-1] if is_reversed else node.tools

    def use(self, tool):
        if self._ask(tool) == "once":
            self._ctx.once(tool.name, lambda: self._world.write("paid", self._task, tool.name))
            self._world.write("recorded", self._task, tool.name)
        self._world.hazard()

    async def ause(self, tool):
        async def pay():
            await asyncio.sleep(0)
            self._world.write("paid", self._task, tool.name)

        await asyncio.sleep(0)
        if self._ask(tool) == "once":
            await self._ctx.aonce(tool.name, pay)
            self._world.write("recorded", self._task, tool.name)
        self._world.hazard()

    def finish(self):
        self._world.write("finished", self._task)
        return {"log": [self._task]} | ({"winner": self._task} if self._node.competes else {})

    def _ask(self, tool):
        """Gives the way to pay."""
        if tool.asks:
            price = self._state["price"] + self._world.market * tool.drifts
            value = {"task": self._task, "tool": tool.name, "price": price}
            value |= {"key": tool.name if tool.has_key else None, "is_typed": tool.is_typed}
            expects = int if tool.is_typed else None
            answer = self._ctx.interrupt(value, key=value["key"], expects=expects)
            self._world.write("took", self._task, value, answer)
            self._world.hazard()
        if tool.pays_by == "idempotency key":
            self._world.write("keyed", self._task, self._ctx.idempotency_key)
        return tool.pays_by


def _function(world, node, path):
    def run(state, ctx):
        attempt = _Attempt(world, node, path, state, ctx)
        for tool in attempt.tools:
            attempt.use(tool)
        return attempt.finish()

    async def run_async(state, ctx):
        attempt = _Attempt(world, node, path, state, ctx)
        for tool in attempt.tools:
            await attempt.ause(tool)
        return attempt.finish()

    async def run_side_by_side(state, ctx):
        attempt = _Attempt(world, node, path, state, ctx)
        await asyncio.gather(*map(attempt.ause, attempt.tools))
        return attempt.finish()

    return {"sync": run, "async": run_async, "side by side": run_side_by_side}[node.style]


def _router(world, stage):
    def route(state):
        world.hazard()
        targets = []
        for node in stage:
            ways = [f"{state.get('sent', '')}{number}." for number in range(node.sends)]
            arguments = [{"sent": way, "price": state["price"], "log": []} for way in ways]
            targets += [Send(node.name, argument) for argument in arguments] or [node.name]
        return targets

    return route


def build(stages, world, *, keeps_last, scope="", **options):
    """With `keeps_last`, the key that siblings compete for has a channel."""
    channels = {"log": Channel("append", [])} | ({"winner": Channel()} if keeps_last else {})
    graph, source = StateGraph(channels=channels), START
    nodes = [node for stage in stages for node in stage]
    for node in nodes:
        path = scope + node.name
        if node.stages:
            body = build(node.stages, world, keeps_last=keeps_last, scope=f"{path}/")
        else:
            body = _function(world, node, path)
        graph.add_node(node.name, body, retry=AT_ONCE if node.is_retried else None)
    for stage in stages:
        if len(stage) == 1 and not stage[0].sends:
            graph.add_edge(source, stage[0].name)
        else:
            graph.add_conditional_edges(source, _router(world, stage))
        source = stage[0].name
    return graph.add_edge(source, END).compile(
        interrupt_before=[node.name for node in nodes if "before" in node.breakpoints],
        interrupt_after=[node.name for node in nodes if "after" in node.breakpoints],
        **options,
    )

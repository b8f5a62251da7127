"""A refund that uses all that a worker offers, and a client that checks what it is told of one."""

import asyncio
import os
import time
from collections import Counter, defaultdict
from contextlib import aclosing, contextmanager, suppress
from itertools import pairwise
from uuid import uuid4

import pytest

from tests.torture.sizes import size
from tests.waiting import PATIENCE
from yaab.exceptions import RunCancelledError, RunFailedError, ThreadStateError
from yaab.graph import START, Channel, Limit, StateGraph

#: For the runs of some clients, and for one node of every run.
TENANT, BANK = Limit("tenant", concurrency=size(2, 3)), Limit("bank", concurrency=size(3, 5))
TOKENS = 4
NODES = ["reserve", "rest", "collect", "approve", "pay"]


def compile_refunds(saver, ledger):
    """Each effect has a ticket of its own, which goes in the ledger and in the state."""

    def effect(state, ctx, node):
        ticket = f"ticket-{uuid4().hex}"
        ledger.add(f"effect {ctx.thread_id} {state['number']} {node} {ticket}")
        return ticket

    @contextmanager
    def holding(limit):
        """The ledger has this span, which lies inside the time for which the share is held."""
        span = f"{limit.name} {os.getpid()} {uuid4().hex}"
        ledger.add(f"enter {span} {time.monotonic()}")
        try:
            yield
        finally:
            ledger.add(f"leave {span} {time.monotonic()}")

    async def speak(ctx):
        for token in range(TOKENS):
            ctx.emit(token)
            await asyncio.sleep(0.003)

    async def reserve(state, ctx):
        ticket = effect(state, ctx, "reserve")
        if state["is_limited"]:
            with holding(TENANT):
                await speak(ctx)
        else:
            await speak(ctx)
        return {"tickets": [ticket], "reserved_at": time.time()}

    def rest(state, ctx):
        ticket = ctx.once("notify", lambda: effect(state, ctx, "rest"))
        ctx.sleep(state["nap"])
        return {"tickets": [ticket], "rested": time.time() - state["reserved_at"]}

    async def collect(state, ctx):
        paid = [await ctx.areceive("paid") for _ in range(state["payments"])]
        return {"paid": paid}

    def approve(state, ctx):
        return {"verdict": ctx.interrupt("Pay?", timeout=state["deadline"], default="too late")}

    async def pay(state, ctx):
        with holding(BANK):
            ticket = effect(state, ctx, "pay")
            await speak(ctx)
        spare = await ctx.areceive("paid", timeout=0, default=None)
        return {"tickets": [ticket], "spare": spare}

    graph = StateGraph(channels={"tickets": Channel("append")})
    for node in reserve, rest, collect, approve:
        graph.add_node(node.__name__, node)
    graph.add_node("pay", pay, limit=BANK)
    for source, target in pairwise([START, *NODES]):
        graph.add_edge(source, target)
    return graph.compile(saver, name="refunds")


class Client:
    """Sees one thread through. Some cancel its run, and some queue a second behind it."""

    def __init__(self, app, thread_id, random, tally):
        self.thread_id = thread_id
        self._app, self._random, self._tally = app, random, tally
        self._plan = random.choices(["finish", "queue", "cancel"], [6, 2, 2])[0]
        self._cancel_after = random.randrange(1, 2 * TOKENS + len(NODES))
        self._inputs = {
            "number": 0,
            "is_limited": random.random() < 0.15,
            "nap": random.uniform(0, 0.2),
            "payments": random.randint(1, 3),
            "deadline": random.uniform(0.05, size(0.4, 1.5)),
        }
        self._events, self._verdict, self._queued = [], "too late", None
        self._has_cancelled = False
        self.runs = 2 if self._plan == "queue" else 1
        #: By the run's number, the final state of each run that was done.
        self.states = {}

    async def see_through(self):
        run = await self._submit(self._inputs)
        await self._submit(self._inputs)
        early = self._random.randint(0, self._inputs["payments"] - (self._plan == "queue"))
        await self._pay(range(early))
        try:
            await self._follow(late=range(early, self._inputs["payments"]))
        except RunCancelledError:
            assert self._has_cancelled
            self._tally["runs cancelled"] += 1
            assert (await self._app.aget_state(self.thread_id)).status == "cancelled"
            with pytest.raises(RunCancelledError):
                await run.aresult(PATIENCE)
        except RunFailedError as error:
            self._count_as_given_up(error)
        else:
            self._check_state(self._inputs, (await run.aresult(PATIENCE)).state, self._verdict)
            assert self._events[-1].data.state == self.states[0]
        self._check_events()
        if self._queued is not None:
            inputs, queued = self._queued
            try:
                self._check_state(inputs, (await queued.aresult(4 * PATIENCE)).state, "too late")
            except RunFailedError as error:
                self._count_as_given_up(error)
        else:
            await self._check_replay()

    async def _submit(self, inputs):
        return await self._app.asubmit(
            inputs,
            thread_id=self.thread_id,
            key=f"request {inputs['number']}",
            limit=TENANT if inputs["is_limited"] else None,
        )

    async def _pay(self, numbers):
        for number in numbers:
            arguments = self.thread_id, "paid", number
            assert await self._app.asend(*arguments, key=f"payment {number}")
            assert not await self._app.asend(*arguments, key=f"payment {number}")
            self._tally["messages sent twice"] += 1

    async def _follow(self, late):
        """It hangs up at random, and comes back with its cursor."""
        events = self._events
        while not (events and events[-1].kind == "result" and events[-1].data.status == "done"):
            self._tally["connections of followers"] += 1
            following = self._app.afollow(
                self.thread_id, after=events[-1].cursor if events else None
            )
            async with aclosing(following):
                async for event in following:
                    events.append(event)
                    await self._react(event, late)
                    if self._random.random() < 0.15:
                        break
                else:
                    await asyncio.sleep(0.1)

    async def _react(self, event, late):
        if len(self._events) == 1 and self._plan == "queue":
            inputs = self._inputs | {"number": 1, "payments": 0, "deadline": 0}
            self._queued = inputs, await self._submit(inputs)
        if (event.kind, event.node) == ("update", "rest") and not self._has_cancelled:
            await self._pay(late)
        if event.kind == "interrupt" and self._random.random() < 0.7:
            with suppress(ThreadStateError):
                await self._app.asubmit(thread_id=self.thread_id, answers={event.data.id: "yes"})
                self._verdict = "yes"
        if self._plan == "cancel" and len(self._events) == self._cancel_after:
            self._has_cancelled = True
            await self._app.acancel(self.thread_id)

    def _count_as_given_up(self, error):
        """By chance, four kills in a row may hit one task. It is then taken to be their cause."""
        assert "abandoned 4 times" in str(error)
        self._tally["runs given up"] += 1

    def _check_state(self, inputs, state, verdict):
        assert state.items() >= inputs.items()
        assert (state["paid"], state["spare"]) == (list(range(inputs["payments"])), None)
        assert state["rested"] >= inputs["nap"]
        assert state["verdict"] == verdict
        self.states[inputs["number"]] = state
        self._tally.update(["runs done", "answers in time" if verdict == "yes" else "timeouts"])

    def _check_events(self):
        events, tokens, updates = self._events, defaultdict(list), []
        assert max(Counter(event.cursor for event in events).values()) == 1
        for event in events:
            if event.kind == "custom":
                assert event.node not in updates
                assert event.data == len(tokens[event.node])
                tokens[event.node].append(event.data)
            elif event.kind == "reset":
                assert event.node not in updates
                self._tally["resets"] += 1
                tokens[event.node].clear()
            elif event.kind == "update":
                assert len(tokens[event.node]) == TOKENS * (event.node in ("reserve", "pay"))
                updates.append(event.node)
        assert updates == (NODES if self.states else NODES[: len(updates)])
        self._tally["events followed"] += len(events)

    async def _check_replay(self):
        """A follower who comes afterwards, and stays, gets the same stored events."""
        replayed = []
        with suppress(RunCancelledError, RunFailedError):
            async for event in self._app.afollow(self.thread_id):
                replayed.append(event)
        assert _stored(replayed) == _stored(self._events)

    def __repr__(self):
        seen = [(event.kind, event.node, event.cursor) for event in self._events]
        return f"thread {self.thread_id}, to {self._plan} with {self._inputs}, has seen {seen}"


def _stored(events):
    return [(e.cursor, *e) for e in events if e.kind not in ("interrupt", "result")]

"""The graphs whose threads are in the stored data. They must stay as they are."""

import operator
import time
from dataclasses import dataclass, field
from typing import Annotated
from uuid import uuid4

from pydantic import BaseModel, BeforeValidator, Field

from tests.processes import die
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


@dataclass
class World:
    """What the nodes did, and where they are to go wrong."""

    log: list = field(default_factory=list)
    fails_in: str = ""
    crashes_in: str = ""

    def reach(self, place):
        if place == self.crashes_in:
            # Work that has just finished is stored in the background.
            time.sleep(0.3)
            die()
        if place == self.fails_in:
            raise RuntimeError(f"trouble in {place}")


def window(current, update):
    return (current + update)[-3:]


def channels():
    return {
        "log": Channel("append", []),
        "total": Channel("add", 0),
        "recent": Channel(window, []),
        "chat": Channel(add_messages, []),
    }


def node(name, act=lambda state, ctx: None):
    """Notes each call with its key and the state that it saw. It logs its name and acts."""

    def run(state, ctx):
        fields = state if isinstance(state, dict) else vars(state)
        ctx.deps.log.append(f"{name} {ctx.idempotency_key} saw {sorted(fields.items())}")
        return {"log": [name]} | (act(state, ctx) or {})

    return run


def effect(ctx, name):
    def act():
        ctx.deps.log.append(f"effect {name}")
        return f"did {name}"

    return ctx.once(name, act)


def writes(name, **update):
    return node(name, lambda state, ctx: update)


def asks(name, **update):
    return node(name, lambda state, ctx: {name: ctx.interrupt(f"{name}?"), **update})


def in_a_row(graph, **nodes):
    last = START
    for name, fn in nodes.items():
        graph.add_node(name, fn).add_edge(last, name)
        last = name
    return graph.add_edge(last, END)


def chain(**nodes):
    return in_a_row(StateGraph(channels=channels()), **nodes)


def _approve(state, ctx):
    first = ctx.interrupt("first?")
    booked = effect(ctx, "book")
    second = ctx.interrupt("second?")
    paid = effect(ctx, "pay")
    ctx.deps.reach("approve")
    return {"approve": [first, booked, second, paid], "total": 0.2}


def _flaky(state, ctx):
    if ctx.attempt == 1:
        raise ConnectionError
    return {"total": 0.1}


def order(world):
    """Two siblings ask, and two finish. A Command, a join and a deferred node are pending."""
    price = writes("price", total=10)
    graph = StateGraph(channels=channels())
    graph.add_node("draft", node("draft", _flaky), retry=RetryPolicy(backoff=0))
    graph.add_node("price", lambda state, ctx: Command(price(state, ctx), "close"))
    graph.add_node("sign", asks("sign")).add_node("approve", node("approve", _approve))
    graph.add_node("pack", node("pack")).add_node("close", asks("close"))
    graph.add_node("audit", node("audit"), defer=True)
    graph.add_edge(START, "draft").add_edge(["draft", "approve"], "close")
    targets = ["price", "sign", "approve", Send("pack", {"box": 1}), "audit"]
    return graph.add_conditional_edges("draft", lambda state: targets)


def routed(world):
    """A loop of two turns, whose router may go wrong after the first."""

    def router(state):
        world.reach("router")
        return "work" if state["total"] < 2 else "close"

    graph = StateGraph(channels=channels()).set_entry_point("work")
    graph.add_node("work", node("work", lambda _, ctx: {"total": 1, "work": effect(ctx, "work")}))
    return graph.add_node("close", asks("close")).add_conditional_edges("work", router)


def failing_siblings(world):
    graph = StateGraph(channels=channels())
    graph.add_node("done", chain(one=writes("one", total=1), two=writes("two", kept=2)))
    graph.add_node("plain", writes("plain", total=10))
    graph.add_node("risky", node("risky", lambda state, ctx: ctx.deps.reach("risky")))
    graph.add_node("late", node("late"))
    return graph.add_conditional_edges(START, lambda state: ["done", "plain", "risky", "late"])


def finished_beside_paused(world):
    graph = StateGraph(channels=channels())
    child = chain(
        one=writes("one", recent=[1, 2], total=Overwrite(5), kept=1),
        two=writes("two", recent=[3, 4], total=1, kept=2),
    )
    graph.add_node("ask", asks("ask", recent=[0])).add_node("done", child)
    return graph.add_edge(START, "ask").add_edge(START, "done")


def windowed(world):
    turns = {f"turn{n}": writes(f"turn{n}", recent=[n, -n]) for n in (1, 2)}
    return chain(**turns, ask=asks("ask", recent=[3]))


def messages(world):
    return chain(
        add=writes("add", chat=[{"id": 1, "text": "a"}, {"id": 2, "text": "b"}, {"text": "no id"}]),
        amend=writes("amend", chat=[{"id": 1, "text": "A"}, RemoveMessage(0)]),
        ask=asks("ask", chat=[RemoveMessage(2), {"id": 3, "text": "c"}]),
    )


def _change(state, ctx):
    state["doc"]["pages"].append("changed")
    state["recent"].append("changed")


def changed_in_place(world):
    return chain(
        write=writes("write", recent=[1]),
        change=node("change", _change),
        ask=asks("ask", recent=[2]),
    )


def _delete(state, ctx):
    del state["note"]


def deleted(world):
    """It writes the key again, since 0.5.0 kept a subgraph's deletion from its parent."""
    return chain(delete=node("delete", _delete), ask=asks("ask", note="new"))


class Note(BaseModel):
    id: str = Field(default_factory=lambda: uuid4().hex)


class Notes(BaseModel):
    log: Annotated[list[str], operator.add] = []
    chat: Annotated[list[Note], add_messages] = []
    best: Note | None = None
    tags: Annotated[list[str], BeforeValidator(str.split)] = []


def _review(state, ctx):
    ctx.interrupt([note.id for note in state.chat])
    return {"chat": [RemoveMessage(state.chat[0].id)]}


def made_up_ids(world):
    write = writes("write", chat=[{}, {}], best={}, tags="a b")
    return in_a_row(StateGraph(Notes), write=write, review=node("review", _review))


def _reply(state, ctx):
    if state["chat"][-1]["text"] == "pay":
        ctx.interrupt("sure?")
    return {"chat": [{"id": len(state["chat"]), "text": effect(ctx, "reply")}]}


def chat(world):
    return chain(think=writes("think", total=1), reply=node("reply", _reply))


def lone(child):
    return chain(open=node("open"), child=child, later=asks("later"))


def beside(child):
    graph = StateGraph(channels=channels())
    graph.add_node("left", writes("left", total=100)).add_node("child", child)
    graph.add_node("right", node("right")).add_node("later", asks("later"))
    graph.add_conditional_edges(START, lambda state: ["left", "child", "right"])
    return graph.add_edge("child", "later")


def sent(child, count=2):
    graph = StateGraph(channels=channels()).add_node("child", child)
    graph.add_conditional_edges(START, lambda _: [Send("child", {"n": n}) for n in range(count)])
    return graph.add_node("later", asks("later")).add_edge("child", "later")


#: What is put around a graph, innermost first.
SHAPES = {
    "flat": [],
    "lone 1": [lone],
    "lone 2": [lone, lone],
    "beside 1": [beside],
    "beside 2": [beside, beside],
    "sent 1": [sent],
    "sent 2": [lambda child: sent(child, 1), sent],
}

"""One workflow that uses every feature, on each engine and saver, sync and async."""

import asyncio
import operator
from typing import Annotated

from pydantic import BaseModel

from tests.graphs import AT_ONCE, Boom, ids_by_node
from tests.waiting import forever
from tests.workflows.shapes import wired
from yaab.graph import START, Command, Overwrite, RemoveMessage, Send, StateGraph, add_messages


class Line(BaseModel):
    id: str
    price: int


class Order(BaseModel):
    lines: Annotated[list[Line], add_messages] = []
    log: Annotated[list[str], operator.add] = []
    total: int = 0


def plan(order):
    return Command({"log": Overwrite(["plan"])}, [Send("price", name) for name in "abc"])


async def price(name, ctx):
    ctx.emit(name)
    if name == "c":
        await forever()
    if name == "b" and ctx.attempt == 1:
        raise Boom(name)
    return {"lines": Line(id=name, price=10)}


def approver(name):
    return lambda order, ctx: {"log": [f"{name}: {ctx.interrupt(order.total)}"]}


def pay(order, ctx):
    ctx.once("charge", lambda: ctx.deps.append(order.total))
    return {"log": [ctx.interrupt("send the receipt?")], "lines": RemoveMessage("a")}


def build(checkpointer, engine):
    review = StateGraph(Order).add_node("x", approver("x")).add_node("y", approver("y"))
    graph = (
        StateGraph(Order)
        .add_node("plan", plan)
        .add_node("price", price, retry=AT_ONCE, timeout=0.002, on_error=lambda name, e: None)
        .add_node("sum", lambda o: {"total": sum(line.price for line in o.lines)}, defer=True)
        .add_node("review", wired(review, f"{START} x", f"{START} y"))
        .add_node("pay", pay)
        .add_edge(["plan", "review"], "pay")
    )
    wired(graph, f"{START} plan sum review")
    return graph.compile(checkpointer, engine=engine, interrupt_before=["pay"])


def test_a_whole_workflow_and_its_fork(checkpointer, engine, events_of):
    app, charges = build(checkpointer, engine), []

    def call(thread_id, *inputs, **options):
        return events_of(app, *inputs, thread_id=thread_id, deps=charges, **options)

    events = call("t", {"log": ["input"]})
    paused = events[-1].data
    assert sorted(event.data for event in events if event.kind == "custom") == [*"abbccc"]
    assert (paused.retries, paused.interrupt_value) == ({"price": 3}, 20)

    call("t", answers={ids_by_node(paused)["review/y"]: "yes"})
    asyncio.run(app.afork("t", to="fork"))
    asyncio.run(app.aupdate_state("t", {"total": 15}))
    for thread_id, answer in [("t", "yes"), ("fork", "no")]:
        assert list(ids_by_node(call(thread_id, resume=answer)[-1].data)) == ["pay"]
        assert call(thread_id, resume=None)[-1].data.interrupt_value == "send the receipt?"
        state = call(thread_id, resume="sent")[-1].data.state
        assert state["log"] == ["plan", f"x: {answer}", "y: yes", "sent"]
        assert state["lines"] == [Line(id="b", price=10)]
        assert app.get_state(thread_id).state == state
    assert charges == [15, 20]

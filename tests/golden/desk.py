"""Threads in the stored data that use what format 3 added. The graphs must stay as they are."""

import operator
from datetime import timedelta
from typing import Annotated, TypedDict

from tests.waiting import PATIENCE, until
from yaab.graph import START, Limit, Send, StateGraph

#: No reader's clock gets this far by itself.
LONG = timedelta(days=365 * 90)
LABELS = {"tenant": "acme & sons"}
DOCUMENT = "A long text. " * 400


class State(TypedDict, total=False):
    task: str
    log: Annotated[list, operator.add]


def work(state, ctx):
    ctx.emit("started")
    match state["task"]:
        case "sleep":
            outcome = ctx.sleep(LONG)
        case "ask":
            outcome = ctx.interrupt("Refund?", key="refund", timeout=LONG, default="too late")
        case "receive":
            outcome = [ctx.receive("paid"), ctx.receive("paid")]
        case _:
            outcome = "nothing"
    return {"log": [outcome]}


def build(saver, **options):
    graph = StateGraph(State).add_node(work).set_entry_point("work")
    return graph.compile(saver, name="desk", multi_turn=True, **{"version": 2} | options)


def build_counter(saver, engine):
    """Its subgraph takes so many steps that one of them is stored whole."""
    inner = StateGraph().set_entry_point("count")
    inner.add_node("count", lambda state: {"count": state["count"] + 1})
    inner.add_node("ask", lambda state, ctx: {"answer": ctx.interrupt("Enough?")})
    inner.add_conditional_edges("count", lambda state: "count" if state["count"] < 200 else "ask")
    return (
        StateGraph().add_node("inner", inner).set_entry_point("inner").compile(saver, engine=engine)
    )


def build_readers(saver, engine):
    """Its Sends share a document, which is stored once."""

    def read(task, ctx):
        return {"log": [(ctx.interrupt(task["page"]), task["document"])]}

    def share(state):
        return [Send("read", {"document": DOCUMENT, "page": page}) for page in range(5)]

    graph = StateGraph(State).add_node(read).add_conditional_edges(START, share)
    return graph.compile(saver, engine=engine)


def fill(saver):
    build_readers(saver, "native").invoke({}, thread_id="shares")
    build_counter(saver, "native").invoke({"count": 0}, thread_id="counts")
    app = build(saver)
    tasks = {"asks": "ask", "is answered": "ask", "is cancelled": "ask"}
    tasks |= {"is done": "nothing", "receives": "receive", "sleeps": "sleep"}
    with app.worker():
        for thread_id, task in tasks.items():
            app.submit({"task": task}, thread_id=thread_id, labels=LABELS, key="first")
        app.send("receives", "paid", 1, key="payment 1")
        until(lambda: saver.threads("queued") == saver.threads("running") == [])
        app.submit({}, thread_id="is done", key="first").result(PATIENCE)
    saver.put("cursor", 0, {"first": next(app.follow("is done")).cursor})

    app.cancel("is cancelled")
    app.submit(thread_id="is answered", resume="yes")
    app.send("receives", "paid", 2, key="payment 2")
    app.submit({"task": "nothing"}, thread_id="sleeps")
    limit = Limit("one", concurrency=1)
    queued = app.submit({"task": "nothing"}, key="ticket", priority=5, limit=limit, labels=LABELS)
    saver.put("queued", 0, {"thread_id": queued.thread_id})
    app.schedule("leap", "0 9 29 2 *", {"task": "nothing"}, tz="Europe/Paris")

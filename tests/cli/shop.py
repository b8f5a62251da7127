"""The graphs that docs/cli.md talks about. The tests copy them to where they run the command."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from yaab.graph import END, START, Channel, RetryPolicy, SQLiteSaver, StateGraph, register_type


@register_type
@dataclass
class Parcel:
    carrier: str
    due: date


def work(state, seconds):
    """Only the order in the screenshot, which has a customer, takes its time."""
    return seconds if "customer" in state else 0


def price(state):
    time.sleep(work(state, 0.04))
    return {"total": Decimal("64.95") * state["items"], "stage": "priced"}


async def check_stock(state):
    await asyncio.sleep(work(state, 0.09))
    return {"log": "in stock"}


async def check_fraud(state, ctx):
    await asyncio.sleep(work(state, 0.06))
    if ctx.attempt < 3:
        raise TimeoutError("the scoring service is slow")
    return {"risk": 0.62}


async def quote(state):
    await asyncio.sleep(work(state, 0.13))
    return {"parcel": Parcel("post", date(2027, 3, 5))}


def approve(state, ctx):
    return {"approved": ctx.interrupt(f"Charge {state['total']} EUR?"), "stage": "reviewed"}


def charge(state, ctx):
    time.sleep(work(state, 0.08))
    if ctx.deps == "outage":
        raise ConnectionError("the bank does not answer")
    return {"log": "charged", "stage": "paid"}


def ship(state):
    time.sleep(work(state, 0.05))
    state["parcel"].carrier = "express"
    return {"stage": "shipped"}


graph = StateGraph(channels={"log": Channel("append", [])})
for node in (price, check_stock, quote, approve, charge, ship):
    graph.add_node(node.__name__, node)
graph.add_node("check_fraud", check_fraud, retry=RetryPolicy(backoff=0))
graph.add_edge(START, "price").add_edge("charge", "ship").add_edge("ship", END)
for name in ("check_stock", "check_fraud", "quote"):
    graph.add_edge("price", name).add_edge(name, "approve")
graph.add_conditional_edges("approve", lambda s: bool(s["approved"]), {True: "charge", False: END})

outage = "outage"


def app():
    return graph.compile(SQLiteSaver("shop.db"), name="orders")


def settle(state, ctx):
    ctx.emit("waiting for the bank")
    return {"payment": ctx.receive("payment", timeout=timedelta(days=3), default=None)}


refund = StateGraph().add_node("settle", settle).add_edge(START, "settle").add_edge("settle", END)


def refunds():
    return refund.compile(SQLiteSaver("refunds.db"), name="refunds")


def fill(place):
    """Leave three threads, each named after its status."""
    with place.open() as saver:
        orders = graph.compile(saver, name="orders")
        for thread_id in ("paused", "failed", "done"):
            orders.invoke({"items": 2}, thread_id=thread_id)
        for thread_id in ("failed", "done"):
            with suppress(ConnectionError):
                orders.invoke(thread_id=thread_id, resume=True, deps=outage)
        orders.invoke(thread_id="done")
    return place

"""Upstream's agents and yaab_graph in one process, on the SQLite file that is the argument."""

import asyncio
import sys
from typing import TypedDict

from yaab.testing import TestModel
from yaab_graph.graph import Send, SQLiteSaver, StateGraph

from yaab import Agent, Flow, Runner, Usage


class State(TypedDict, total=False):
    ticket: str
    draft: str
    usage: Usage
    follow_up: Send
    approved: bool


async def draft(state):
    result = await Agent("writer", model=TestModel("We will refund you.")).run(state["ticket"])
    return {"draft": result.output, "usage": result.usage, "follow_up": Send("review", 7)}


def review(state, ctx):
    return {"approved": ctx.interrupt(state["draft"])}


def run_an_agent_in_a_node(saver):
    graph = StateGraph(State).add_node(draft).add_node(review)
    app = graph.set_entry_point("draft").add_edge("draft", "review").compile(saver)
    assert app.invoke({"ticket": "Broken"}, thread_id="ticket").interrupted
    state = app.invoke(thread_id="ticket", resume=True).state
    assert type(state["usage"]) is Usage
    print(app.engine, state["draft"], state["usage"].requests, state["approved"])


async def give_upstreams_runner_our_saver(saver):
    lookups = []

    def look_up() -> str:
        """Find the order."""
        lookups.append("order")
        return "shipped"

    for reply in ("It has shipped.", "A finished run must not ask the model again."):
        agent = Agent("clerk", model=TestModel(reply, call_tools=["look_up"]), tools=[look_up])
        result = await Runner(run_checkpointer=saver).run(agent, "Where is it?", resume_id="run")
        print(result.output, lookups)

    flow = Flow("refund").step("pay", fn=lambda state, ctx: {"paid": 5})
    flow = flow.then("pay", Flow.DONE).start_at("pay").returns("paid")
    print((await Runner(run_checkpointer=saver).run(flow, "", resume_id="flow")).output)


with SQLiteSaver(sys.argv[1]) as saver:
    run_an_agent_in_a_node(saver)
    asyncio.run(give_upstreams_runner_our_saver(saver))

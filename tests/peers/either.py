"""The names of docs/from-langgraph.md, on yaab under pytest, and on LangGraph in its virtualenv."""

import sys

IS_OURS = "pytest" in sys.modules

if IS_OURS:
    from yaab.graph import (
        END,
        START,
        Command,
        Overwrite,
        RetryPolicy,
        Send,
        StateGraph,
        add_messages,
    )
else:
    from langgraph import types
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import END, START, StateGraph, add_messages
    from langgraph.types import Command, Overwrite, RetryPolicy, Send

__all__ = ["END", "START", "Command", "Overwrite", "Send", "StateGraph", "add_messages"]

CONFIG = {"configurable": {"thread_id": "t"}}


def asking(node):
    """Makes a node of `node(state, interrupt)`."""
    if IS_OURS:
        return lambda state, ctx: node(state, ctx.interrupt)
    return lambda state: node(state, types.interrupt)


def retrying(**options):
    """The keyword of `add_node` for three attempts, with next to no wait."""
    if IS_OURS:
        return {"retry": RetryPolicy(backoff=0, **options)}
    return {"retry_policy": RetryPolicy(initial_interval=0, jitter=False, **options)}


class OurThread:
    def __init__(self, graph, **options):
        self.app = graph.compile(**options)

    def invoke(self, inputs=None, **options):
        result = self.app.invoke(inputs, thread_id="t", **options)
        self.questions = [question.value for question in result.interrupts]
        return result.state

    def resume(self, answer):
        return self.invoke(resume=answer)

    def stream(self, inputs):
        events = self.app.stream(inputs, thread_id="t", kinds=["update"])
        return [event.node for event in events]

    def update_state(self, values):
        self.app.update_state("t", values)

    def history(self):
        return [snapshot.step for snapshot in self.app.history("t")]


class TheirThread:
    def __init__(self, graph, **options):
        self.app = graph.compile(InMemorySaver(), **options)

    def invoke(self, inputs=None):
        state = self.app.invoke(inputs, CONFIG)
        self.questions = [question.value for question in state.pop("__interrupt__", ())]
        return state

    def resume(self, answer):
        return self.invoke(Command(resume=answer))

    def stream(self, inputs):
        updates = self.app.stream(inputs, CONFIG, stream_mode="updates")
        return [node for update in updates for node in update]

    def update_state(self, values):
        self.app.update_state(CONFIG, values)

    def history(self):
        return [snapshot.metadata["step"] for snapshot in self.app.get_state_history(CONFIG)]


Thread = OurThread if IS_OURS else TheirThread

import asyncio
import time

from tests.waiting import until
from yaab._storage.shares.gate import Ticket
from yaab.graph import END, START, Channel, Limit, Send, StateGraph

ONE = Limit("one", concurrency=1)
TWO = Limit("two", concurrency=2)


class Meter:
    """Nodes that note when they start, and how many are at work at once."""

    def __init__(self, seconds=0.001):
        self.seconds, self.at_work, self.peak, self.starts = seconds, [], 0, []

    def node(self, state):
        self._enter()
        time.sleep(self.seconds)
        return self._leave()

    async def anode(self, state):
        self._enter()
        await asyncio.sleep(self.seconds)
        return self._leave()

    def _enter(self):
        self.starts.append(time.time())
        self.at_work.append(None)
        self.peak = max(self.peak, len(self.at_work))

    def _leave(self):
        self.at_work.pop()
        return {"log": ["worked"]}


def line(**nodes):
    """A chain. A pair is a node and its options."""
    graph, last = StateGraph(channels={"log": Channel("append")}), START
    for name, node in nodes.items():
        fn, options = node if isinstance(node, tuple) else (node, {})
        graph.add_node(name, fn, **options).add_edge(last, name)
        last = name
    return graph.add_edge(last, END)


def limited(node, limit, **options):
    return line(work=(node, {"limit": limit, **options}))


def fan_out(node, count, limit):
    graph = StateGraph(channels={"log": Channel("append")}).add_node("work", node, limit=limit)
    graph.add_conditional_edges(START, lambda state: [Send("work", {"n": n}) for n in range(count)])
    return graph.add_edge("work", END)


def most_in_a_window(starts, seconds):
    return max(sum(start <= other < start + seconds for other in starts) for start in starts)


class Held:
    """Takes a share for a `with` block, as some other work would."""

    def __init__(self, saver, limit):
        self._shares, self._limit = saver.storage.shares, limit

    def __enter__(self):
        self._ticket = self._shares.request(Ticket(self._limit, lambda: None))
        until(lambda: self._ticket.is_granted)

    def __exit__(self, *_):
        self._shares.release(self._ticket)

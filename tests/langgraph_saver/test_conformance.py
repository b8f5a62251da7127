"""LangGraph's own conformance suite, and random calls compared with its InMemorySaver."""

import asyncio
import random

import pytest

from tests.langgraph_saver.helpers import checkpointer_on, config, id_of
from yaab._storage.langgraph_threads import layout


def test_the_conformance_suite_passes_with_every_capability(checkpointer):
    from langgraph.checkpoint.conformance import checkpointer_test, validate
    from langgraph.checkpoint.conformance.capabilities import ALL_CAPABILITIES

    @checkpointer_test(name="LangGraphSaver")
    async def factory():
        yield checkpointer

    results = asyncio.run(validate(factory)).results
    assert results.keys() == {capability.value for capability in ALL_CAPABILITIES}
    for result in results.values():
        assert (result.detected, result.failures) == (True, [])
        assert result.tests_passed > 0


NAMESPACES = ["", "", "", "child:1", "child:2", "child:1|inner:3"]
CHANNELS = ["a", "b", "delta"]


class Caller:
    """Makes each random call on one of our checkpointers and on the model."""

    def __init__(self, seed, ours):
        from langgraph.checkpoint.memory import InMemorySaver

        self.random, self.ours, self.model = random.Random(seed), ours, InMemorySaver()
        self.count = 0
        self.stored = {namespace: {} for namespace in NAMESPACES}

    def both(self, call):
        assert call(self.random.choice(self.ours)) == call(self.model)

    def value(self):
        from langchain_core.messages import HumanMessage

        size = self.random.randrange(4)
        messages = [HumanMessage(f"text {n}" * 30, id=str(n)) for n in range(size)]
        return self.random.choice([size, None, "x" * 300 * size, messages, {"k": (1, {size})}])

    def some_id(self):
        """Perhaps of a checkpoint that is yet to come, as from a clock that is behind or ahead."""
        return id_of(max(self.count + self.random.randint(-12, 3), 0))

    def put(self, namespace):
        self.count += 1
        stored = self.stored[namespace]
        if (id_ := self.some_id()) in stored:
            return
        parent = self.random.choice([*stored][-3:] or [None])
        values, versions = map(dict, stored.get(parent, ({}, {})))
        new = dict.fromkeys(self.random.sample(CHANNELS, 2), self.count)
        for channel in new:
            values[channel] = self.value()
            if channel == "delta" and self.random.random() < 0.9:
                del values[channel]
        stored[id_] = values, (versions := versions | new)
        checkpoint = {"v": 4, "id": id_, "ts": "", "versions_seen": {}, "updated_channels": [*new]}
        checkpoint |= {"channel_values": values, "channel_versions": versions}
        place, metadata = config("t", namespace, parent), {"parity": self.count % 2}
        self.both(lambda saver: saver.put(place, checkpoint, metadata, new))

    def put_writes(self, namespace):
        channels = self.random.sample([*CHANNELS, "__interrupt__", "__resume__"], 2)
        writes, task = [(channel, self.value()) for channel in channels], self.random.choice("xyz")
        place, path = config("t", namespace, self.some_id()), self.random.choice(["", "~1", "~2"])
        self.both(lambda saver: saver.put_writes(place, writes, task, path))

    def get(self, namespace):
        place = config("t", namespace, self.random.choice([None, *self.stored[namespace], "0"]))
        self.both(lambda saver: saver.get_tuple(place))
        self.both(lambda saver: saver.get_delta_channel_history(config=place, channels=CHANNELS))

    def list(self, namespace):
        options = {
            "filter": self.random.choice([None, {"parity": 1}]),
            "before": self.random.choice([None, config(checkpoint_id=self.some_id())]),
            "limit": self.random.choice([None, 1, 3]),
        }
        self.both(lambda saver: list(saver.list(config("t", namespace), **options)))


@pytest.mark.parametrize("seed", range(4))
def test_random_calls_give_what_langgraphs_own_saver_gives(local, seed, monkeypatch):
    # Short chains, so that readers cross from one to the next.
    monkeypatch.setattr(layout, "_CHAIN_SLACK", 0)
    with local.open() as one, local.open() as other:
        caller = Caller(seed, [checkpointer_on(one)] * 4 + [checkpointer_on(other)])
        calls = [caller.put] * 3 + [caller.put_writes] * 4 + [caller.get] * 2 + [caller.list]
        for _ in range(400):
            caller.random.choice(calls)(caller.random.choice(NAMESPACES))

        ours = caller.ours[0]
        ours.copy_thread("t", "copy")
        for namespace in set(NAMESPACES):
            copied, expected = (
                [each[1:3] + each[4:] for each in saver.list(config(thread_id, namespace))]
                for saver, thread_id in [(ours, "copy"), (caller.model, "t")]
            )
            assert copied == expected

        ours.prune(["t"])
        for namespace in set(NAMESPACES):
            place = config("t", namespace)
            latest = caller.model.get_tuple(place)
            assert list(ours.list(place)) == [latest]
            rebuilt = latest.checkpoint["channel_versions"].keys() - latest[1]["channel_values"]
            caller.both(lambda s: s.get_delta_channel_history(config=place, channels=[*rebuilt]))  # noqa: B023

"""A random graph does the same inside wrappers that have its channels as it does alone."""

from contextlib import nullcontext
from random import Random

import pytest

from tests.graphs import chain
from tests.oracle.interpreter import MAX_CALLS
from tests.oracle.product import ProductThread, build, channels_of
from tests.oracle.scenarios import EDITS, INPUTS, MAX_LENGTH, scenarios
from tests.oracle.threads import STOPPED
from tests.oracle.world import VALUES, World
from tests.torture.sizes import SEED, size
from yaab.graph import MemorySaver

pytestmark = pytest.mark.timeout(size(300, 7200))

LASTING_ERRORS = ("InvalidUpdateError", "ThreadStateError")


class Endless(BaseException):
    pass


class BoundedWorld(World):
    def run(self, *arguments):
        if self.calls.total() > 2 * MAX_CALLS:
            raise Endless
        return super().run(*arguments)


class NestedThread(ProductThread):
    """Tells an outcome without what a wrapper changes: names, steps, and the state on the way."""

    def __init__(self, scenario, depth, open_saver, engines):
        super().__init__(scenario, open_saver, Random(scenario.seed), engines)
        self.world = BoundedWorld()
        self._id += f" at depth {depth}"
        self._depth = depth

    def compile(self, **options):
        if not self._depth:
            return super().compile(**options)
        plan = self.graph
        graph = build(plan, self.world)
        for _ in range(self._depth):
            graph = chain(channels_of(plan), child=graph)
        return graph.compile(**options)

    def call(self, *call):
        outcome = super().call(*call)
        if outcome.get("error") == "InvalidUpdateError":
            return {"error": "InvalidUpdateError"}
        outcome.pop("steps", None)
        if outcome.get("status") != "done":
            outcome.pop("state", None)
        if "retries" in outcome:
            outcome["retries"] = {self._name(path): n for path, n in outcome["retries"].items()}
        if "questions" in outcome:
            outcome["questions"] = [(n, self._name(at), it) for n, at, it in outcome["questions"]]
        return outcome

    def _name(self, path):
        prefix = "child/" * self._depth
        assert path.startswith(prefix)
        return path.removeprefix(prefix)


def any_calls(random, outcomes):
    """Unlike a scenario's calls, these go on where the docs are silent."""
    yield "start", INPUTS
    while len(outcomes) < MAX_LENGTH:
        last = outcomes[-1]
        if last.get("status") == "done" or last.get("error") in LASTING_ERRORS:
            return
        if random.random() < 0.35:
            yield "edit", dict(random.sample(EDITS, 2))
        elif last["status"] in STOPPED:
            yield ("proceed",)
        else:
            positions = range(len(last["questions"]))
            chosen = positions if random.random() < 0.5 else [random.choice(positions)]
            yield "answer", {position: random.choice(VALUES) for position in chosen}


def compare(scenario, depth, open_saver, engines):
    alone, nested = (NestedThread(scenario, each, open_saver, engines) for each in (0, depth))
    outcomes = []
    # Where siblings overlap, only the scenario's own calls are known not to depend on timing.
    calls = [call for call, _ in scenario.calls]
    for call in any_calls(Random(scenario.seed), outcomes) if scenario.in_order else calls:
        try:
            outcomes.append(alone.call(*call))
        except Endless:
            return
        where = f"call {len(outcomes) - 1}, {call}, on the graph of {scenario.seed!r}"
        assert nested.call(*call) == outcomes[-1], where


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_graph_nested_equals_the_graph_alone(depth, engine):
    saver = nullcontext(MemorySaver())
    for scenario in scenarios(f"{SEED} nested {depth} {engine}", size(15, 1000)):
        compare(scenario, depth, lambda: saver, [engine])


def test_it_does_on_a_store_that_is_opened_anew_for_each_call(place):
    for number, scenario in enumerate(scenarios(f"{SEED} nested {place.kind}", size(4, 200))):
        compare(scenario, 1 + number % 3, place.open, ["native", "python"])

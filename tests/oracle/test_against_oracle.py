"""Random graphs do what the oracle does, call by call."""

from collections import Counter
from contextlib import nullcontext
from itertools import product
from random import Random

import pytest

from tests.entry_points import ENTRY_POINTS
from tests.oracle.plans import FUNCTION_TRAITS, TRAITS
from tests.oracle.product import (
    ERRORS,
    REDUCERS,
    CachedThread,
    DeployingThread,
    ProductThread,
    check,
)
from tests.oracle.scenarios import scenarios
from tests.oracle.world import STOPS
from tests.processes import run_python
from tests.torture.sizes import SEED, size
from yaab.graph import MemorySaver

pytestmark = pytest.mark.timeout(size(300, 7200))


def check_in_memory(scenario, engine, entry_point):
    saver = nullcontext(MemorySaver())
    random = Random(scenario.seed)
    check(scenario, ProductThread(scenario, lambda: saver, random, [engine], [entry_point]))


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
def test_each_engine_and_entry_point_agrees_with_the_oracle(engine, entry_point):
    for scenario in scenarios(f"{SEED} {engine} {entry_point.__name__}", size(24, 2000)):
        check_in_memory(scenario, engine, entry_point)


def test_a_store_that_is_opened_anew_for_each_call_agrees_with_the_oracle(place):
    for scenario in scenarios(f"{SEED} {place.kind}", size(10, 500)):
        random = Random(scenario.seed)
        check(scenario, ProductThread(scenario, place.open, random, ["native", "python"]))


def test_savers_that_take_turns_with_their_caches_agree_with_the_oracle(place):
    count = size(40, 2000) if place.kind == "sqlite" else size(6, 300)
    with place.open() as one, place.open() as other:
        for scenario in scenarios(f"{SEED} cached {place.kind}", count):
            check(scenario, CachedThread(scenario, [one, other], Random(scenario.seed)))


def test_a_migration_before_each_call_loses_nothing():
    for scenario in scenarios(f"{SEED} deploys", size(30, 2000)):
        saver, random = nullcontext(MemorySaver()), Random(scenario.seed)
        check(scenario, DeployingThread(scenario, lambda s=saver: s, random, ["native", "python"]))


def test_the_oracle_imports_nothing_of_the_product():
    code = "import sys, tests.oracle.scenarios; print([m for m in sys.modules if 'yaab.' in m])"
    assert run_python(code) == "[]\n"


def test_a_reducer_that_is_given_its_arguments_in_the_wrong_order_is_noticed(monkeypatch):
    monkeypatch.setitem(REDUCERS, "operator.add", lambda current, update: update + current)
    with pytest.raises(AssertionError, match="after call"):  # noqa: PT012
        for scenario in scenarios("planted", 30):
            check_in_memory(scenario, "native", ENTRY_POINTS[0])


def features_of(scenario):
    """Of the nodes that ran, and of the calls."""
    for (name, *_), outcome in scenario.calls:
        yield name
        yield outcome.get("error") or outcome["status"]
        yield f"{name} {'refused' if 'refused' in outcome else 'taken'}"
    logs = [outcome["log"] for _, outcome in scenario.calls if "log" in outcome]
    for path in {path for log in logs[-1:] for _, path, _ in log}:
        graph = scenario.graph
        yield f"depth {path.count('/')}"
        for name in path.split("/"):
            yield from graph.nodes[name].traits
            graph = graph.nodes[name].graph


def test_the_scenarios_reach_every_feature():
    counts = Counter(f for scenario in scenarios("reach", 150) for f in set(features_of(scenario)))
    wanted = [
        *(*TRAITS, *FUNCTION_TRAITS, "depth 1", "depth 2", "depth 3"),
        *("edit", "proceed", "restart", "recover", "declare", "resume_with_ids"),
        *map(" ".join, product(["start", "answer", "answer_again"], ["taken", "refused"])),
        *("done", "paused", *(error.__name__ for error in (*STOPS.values(), *ERRORS))),
    ]
    assert [feature for feature in wanted if counts[feature] < 2] == []

"""Random calls on one thread, each with the outcome that the oracle expects."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from random import Random

from tests.oracle.edits import edit
from tests.oracle.plans import Graph, random_graph
from tests.oracle.reducers import Unspecified
from tests.oracle.threads import STOPPED, OracleThread
from tests.oracle.world import VALUES, Replace

MAX_LENGTH = 25
INPUTS = {"doc": {"pages": [[1.5]]}, "chat": [{"id": 0}], "log": ["input"], "last": "input"}
OTHER_INPUTS = [INPUTS, INPUTS | {"last": 1}, INPUTS | {"last": 2, "log": ["more"]}]
EDITS = [
    ("last", "edited"),
    ("doc", {"pages": [["edited"]]}),
    ("log", ["edited"]),
    ("log", Replace(["replaced"])),
    ("count", 1000),
    ("count", Replace(-1)),
    ("cost", 0.7),
    ("items", ["edited"]),
    ("recent", ["edited"]),
    ("merged", {"0": None, "1": "edited"}),
    ("chat", [{"id": 0, "text": "edited"}]),
]


@dataclass
class Scenario:
    seed: str
    graph: Graph
    #: If not, siblings overlap, and a failed call is continued before anything is compared.
    in_order: bool
    multi_turn: bool
    #: Pairs of a call and its outcome. A call is the name of a thread's method, and its arguments.
    calls: list


def next_call(random, thread):
    if thread.status == "done":
        return "start", random.choice(OTHER_INPUTS)
    if thread.conflict and random.random() < 0.6:
        return "declare", *thread.conflict
    if random.random() < 0.25:
        edits = [pair for pair in random.sample(EDITS, 2) if _is_specified(thread.run, *pair)]
        if edits:
            return "edit", dict(edits)
    questions, is_stopped = thread.run.questions(), thread.status in STOPPED
    answered = [number for number, question in enumerate(thread.shown) if not question.is_open]
    limit = _limit(random, thread)
    calls = [
        (1, ("start", thread.inputs, limit)),
        (4 if is_stopped and questions else 1, ("start", random.choice(OTHER_INPUTS))),
        (0.4, ("restart", random.choice(OTHER_INPUTS), limit)),
        (4 if is_stopped else 0.5, ("proceed", limit)),
        (6 if thread.status == "abandoned" else 0.3, ("recover",)),
    ]
    if questions:
        positions = range(len(questions))
        chosen = positions if random.random() < 0.5 else [random.choice(positions)]
        answers = {position: _answer_to(random, questions[position]) for position in chosen}
        inputs = random.choice([None] * 6 + [thread.inputs, *OTHER_INPUTS[-1:]])
        calls += [(3 if is_stopped else 15, ("answer", answers, inputs, limit))]
        calls += [(0.3, ("resume_with_ids",))]
    if answered:
        number = random.choice(answered[-2:])
        question = thread.shown[number]
        answer = random.choice([question.answer, _answer_to(random, question)])
        calls += [(4 if is_stopped else 0.7, ("answer_again", number, answer))]
    return random.choices([call for _, call in calls], [weight for weight, _ in calls])[0]


def _limit(random, thread):
    """It is likelier where a hand-over may come, after which a worker has to keep to it."""
    may_exit = any("exits once" in node.traits for node in thread.graph.nodes.values())
    is_limited = thread.in_order and random.random() < (0.9 if may_exit else 0.25)
    return random.choice([1, 2, 2, 3]) if is_limited else None


def _answer_to(random, question):
    return random.choice([2, 3, 4, "many", None] if question.expects else VALUES)


def _is_specified(run, key, update):
    with suppress(Unspecified):
        edit(deepcopy(run, {id(run.world): run.world}), key, update)
        return True
    return False


def random_scenario(seed):
    random = Random(seed)
    in_order, multi_turn = random.random() < 0.7, random.random() < 0.4
    graph = random_graph(random, random.randint(0, 3), in_order=in_order)
    thread, calls = OracleThread(graph, in_order, multi_turn), []
    call = "start", INPUTS, _limit(random, thread)
    with suppress(Unspecified):
        while len(calls) < MAX_LENGTH:
            outcome = thread.call(*call)
            calls.append((call, outcome))
            if "error" in outcome and (outcome["error"] == "ThreadStateError" or not in_order):
                break
            if thread.status == "done" and random.random() < 0.7:
                break
            call = next_call(random, thread)
    return Scenario(seed, graph, in_order, multi_turn, calls)


def scenarios(name, count):
    """So many scenarios that make at least one call."""
    number = 0
    while count:
        scenario = random_scenario(f"{name} {number}")
        number += 1
        if scenario.calls:
            count -= 1
            yield scenario

"""Random calls on one thread, each with the outcome that the oracle expects."""

from collections import Counter
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from random import Random

from tests.oracle.edits import edit
from tests.oracle.interpreter import Paused, Run, ThreadStateError
from tests.oracle.plans import Graph, random_graph
from tests.oracle.reducers import Unspecified
from tests.oracle.world import VALUES, Failure, Replace, World, text_of

MAX_LENGTH = 25
INPUTS = {"doc": {"pages": [[1.5]]}, "chat": [{"id": 0}], "log": ["input"], "last": "input"}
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
    #: Pairs of a call and its outcome. A call is the name of a thread's method, and its arguments.
    calls: list


class Thread:
    """What the oracle's thread and the product's share: how an outcome is told."""

    def __init__(self, in_order):
        self.world = World()
        self.in_order = in_order
        self._numbers = {}

    def call(self, name, *arguments):
        outcome = getattr(self, name)(*deepcopy(arguments))
        while outcome.get("error") == "Failure" and not self.in_order:
            outcome = self.proceed()
        if "error" in outcome and not self.in_order:
            return {"error": outcome["error"]}
        if self.in_order:
            return outcome | {
                "log": self.world.log[:],
                "keys": [*map(self.number, self.world.keys)],
            }
        # After a failure it depends on timing who had started, and whose retries were counted.
        outcome.pop("retries", None)
        return outcome | {"log": Counter(entry for entry in self.world.log if entry[0] != "called")}

    def number(self, identity):
        """Ids and keys are the product's to choose. What counts is which of them are equal."""
        return self._numbers.setdefault(identity, len(self._numbers))

    def view(self, status, state, questions):
        questions = [(self.number(identity), node, value) for identity, node, value in questions]
        return {"status": status, "state": text_of(state), "questions": questions}


class OracleThread(Thread):
    def __init__(self, graph, in_order):
        super().__init__(in_order)
        self._graph = graph

    def start(self, inputs):
        self.run = Run(self._graph, inputs, self.world)
        return self.proceed()

    def proceed(self):
        if any(run.graph.channels.keys() - run.state.keys() for run in self.run.under_way()):
            raise Unspecified("whether a channel that was deleted comes back at its default")
        try:
            self.run.advance()
            self.status = "done"
        except Paused:
            self.status = "paused"
        except (Failure, ThreadStateError) as error:
            self.status = "failed"
            return {"error": type(error).__name__, "status": "failed"}
        return self._view() | {"steps": self.run.steps, "retries": dict(self.run.retries)}

    def answer(self, by_position):
        questions = self.run.questions()
        for position, answer in by_position.items():
            questions[position].answer, questions[position].is_open = answer, False
        return self.proceed()

    def edit(self, values):
        for key, update in values.items():
            edit(self.run, key, update)
        return self._view() if self.status != "failed" else {"status": "failed"}

    def _view(self):
        questions = [(question, question.node, question.value) for question in self.run.questions()]
        return self.view(self.status, self.run.visible_state(), questions)


def next_call(random, thread):
    if random.random() < 0.3:
        edits = [pair for pair in random.sample(EDITS, 2) if _is_specified(thread.run, *pair)]
        if edits:
            return "edit", dict(edits)
    if thread.status == "failed" or random.random() < 0.05:
        return ("proceed",)
    positions = range(len(thread.run.questions()))
    chosen = positions if random.random() < 0.5 else [random.choice(positions)]
    return "answer", {position: random.choice(VALUES) for position in chosen}


def _is_specified(run, key, update):
    with suppress(Unspecified):
        edit(deepcopy(run, {id(run.world): run.world}), key, update)
        return True
    return False


def random_scenario(seed):
    random = Random(seed)
    in_order = random.random() < 0.6
    graph = random_graph(random, random.randint(0, 3), in_order=in_order)
    thread, call, calls = OracleThread(graph, in_order), ("start", INPUTS), []
    with suppress(Unspecified):
        while len(calls) < MAX_LENGTH:
            outcome = thread.call(*call)
            calls.append((call, outcome))
            if thread.status == "done" or outcome.get("error") == "ThreadStateError":
                break
            call = next_call(random, thread)
    return Scenario(seed, graph, in_order, calls)


def scenarios(name, count):
    """So many scenarios that make at least one call."""
    number = 0
    while count:
        scenario = random_scenario(f"{name} {number}")
        number += 1
        if scenario.calls:
            count -= 1
            yield scenario

"""A naive interpreter of docs/guide.md, docs/workflows.md and docs/retries.md.

It has no store, and runs siblings one by one. Objects that stay alive are all its memory.
"""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass
from types import SimpleNamespace

from tests.oracle.plans import END, MAX_ATTEMPTS, START
from tests.oracle.reducers import DELETE, Unspecified, fold, reduces
from tests.oracle.world import Failure, Replace, Target

MAX_CALLS = 120


class Paused(Exception):
    pass


class InvalidUpdateError(Exception):
    pass


class ThreadStateError(Exception):
    pass


@dataclass(eq=False)
class Question:
    node: str
    value: object
    is_open: bool = True
    answer: object = None


class Task:
    def __init__(self, run, target):
        self.node, self.arg = run.graph.nodes[target.name], target.arg
        self.path = run.path + target.name
        self.before = [Question(self.path, None)] if "before" in self.node.traits else []
        self.asked, self.once, self.subgraph = [], {}, None
        #: `writes` is None until the task has finished.
        self.writes, self.goto = None, []

    def context(self, attempt):
        positions = iter(range(MAX_CALLS))

        def interrupt(value):
            if (position := next(positions)) == len(self.asked):
                self.asked.append(Question(self.path, value))
                raise Paused
            return deepcopy(self.asked[position].answer)

        def once(name, fn):
            if name not in self.once:
                self.once[name] = fn()
            return deepcopy(self.once[name])

        return SimpleNamespace(
            interrupt=interrupt, once=once, attempt=attempt, idempotency_key=self
        )

    def questions(self):
        own = [question for question in self.before + self.asked if question.is_open]
        return own + (self.subgraph.questions() if self.subgraph else [])


class Run:
    """One run of a graph or of a subgraph. `advance` takes it as far as it goes."""

    def __init__(self, graph, inputs, world, parent=None, task=None):
        self.graph, self.world, self.parent, self.task = graph, world, parent, task
        self.path = f"{task.path}/" if task else ""
        self.retries = parent.retries if parent else Counter()
        defaults = {key: default for key, (_, default) in graph.channels.items()}
        self.state = deepcopy(defaults | inputs)
        self.steps, self.tasks, self.deferred, self.after = 0, [], [], []
        self.arrived = [set() for _ in graph.joins]
        #: The tasks that are folded but not routed, and all that was ever folded.
        self.unrouted, self.writes = [Task(self, Target(START))], []

    def advance(self):
        while self.unrouted or self.tasks:
            if self.unrouted:
                if any(question.is_open for question in self.after):
                    raise Paused
                self._route()
            for task in self.tasks:
                if task.writes is None and (task.subgraph or not task.questions()):
                    self._run(task)
            if any(task.writes is None for task in self.tasks):
                raise Paused
            self._fold()
        if any(self.arrived):
            raise ThreadStateError("a join is half met")

    def questions(self):
        after = [question for question in self.after if question.is_open]
        return after + [question for task in self.tasks for question in task.questions()]

    def under_way(self):
        """This run and those of its unfinished subgraphs, at any depth."""
        children = [task.subgraph for task in self.tasks if task.subgraph]
        return [self, *(run for child in children for run in child.under_way())]

    def visible_state(self):
        return fold(self.graph.channels, self.state, self.finished_writes())

    def finished_writes(self):
        return [write for task in self.tasks for write in task.writes or []]

    def _fold(self):
        self.state = self.visible_state()
        self.writes += self.finished_writes()
        self.steps += bool(self.tasks)
        paths = [task.path for task in self.tasks if "after" in task.node.traits]
        self.after = [Question(path, None) for path in dict.fromkeys(paths)]
        self.unrouted, self.tasks = self.tasks, []

    def _route(self):
        nodes, targets = {task.node.name: task.node for task in self.unrouted}, []
        for name, node in nodes.items():
            targets += map(Target, node.edges)
            if node.router:
                targets += self.world.route(node.router, self.path + name, deepcopy(self.state))
        targets += [target for task in self.unrouted for target in task.goto]
        for (sources, target), arrived in zip(self.graph.joins, self.arrived, strict=True):
            arrived |= nodes.keys() & sources
            if arrived == set(sources):
                arrived.clear()
                targets.append(Target(target))
        due = []
        for target in targets:
            if target.name != END:
                queue = self.deferred if "defer" in self.graph.nodes[target.name].traits else due
                queue += [target] if target.arg or target not in queue else []
        if not due:
            due, self.deferred = self.deferred, []
        self.unrouted, self.tasks = [], [Task(self, target) for target in due]

    def _run(self, task):
        traits, given = task.node.traits, task.arg or self.state
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                run_once = self._run_subgraph if task.node.graph else self._run_function
                return run_once(task, deepcopy(given), attempt)
            except Paused:
                return None
            except Exception as error:
                if traits & {"retried", "handled"} and not isinstance(error, Failure):
                    raise Unspecified("whether a refusal is retried or handled") from error
                if "retried" in traits and attempt < MAX_ATTEMPTS:
                    self.retries[task.path] += 1
                elif "handled" in traits:
                    task.writes = list(self.world.handle(task.path, given).items())
                    task.subgraph = None
                    return None
                else:
                    raise
        raise AssertionError("the last attempt returns or raises")

    def _run_function(self, task, given, attempt):
        if len(self.world.keys) > MAX_CALLS:
            raise Unspecified("nothing, but this may never end")
        before = deepcopy(given)
        try:
            update, goto = self.world.run(task.node, task.path, given, task.context(attempt))
        finally:
            changes = [(key, DELETE) for key in before if key not in given]
            changes += [(k, Replace(v)) for k, v in given.items() if (k, v) not in before.items()]
            if changes and (task.arg or len(self.tasks) > 1):
                raise Unspecified("a change in place that is refused, or of a Send's argument")
        for key, _ in changes:
            self._check_change_in_place(key)
        task.writes, task.goto = changes + list(update.items()), goto

    def _check_change_in_place(self, key):
        if self.parent:
            if reduces(self.parent.graph.channels, key) and not self.is_alone():
                raise Unspecified("when a change that would undo a sibling's is refused")
            self.parent._check_change_in_place(key)

    def is_alone(self):
        return len(self.parent.tasks) == 1 and not self.task.arg

    def _is_reduced_above(self, key):
        parent = self.parent
        return parent and (reduces(parent.graph.channels, key) or parent._is_reduced_above(key))

    def _run_subgraph(self, task, given, attempt):
        if any(question.is_open for question in task.before):
            raise Paused
        task.subgraph = task.subgraph or Run(task.node.graph, given, self.world, self, task)
        task.subgraph.advance()
        writes, state, channels = task.subgraph.writes, task.subgraph.state, self.graph.channels
        last = {key: Replace(state[key]) if key in state else DELETE for key, _ in writes}
        if any(not reduces(channels, key) and self._is_reduced_above(key) for key in last):
            raise Unspecified("whether a last value is reduced again further up")
        task.writes = [(key, update) for key, update in writes if reduces(channels, key)]
        # A Send's argument is no part of the parent's state, so what is deleted there stays.
        last = {key: it for key, it in last.items() if it is not DELETE or not task.arg}
        task.writes += [(key, update) for key, update in last.items() if not reduces(channels, key)]
        task.subgraph = None

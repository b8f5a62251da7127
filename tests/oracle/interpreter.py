"""A naive interpreter of docs/guide.md, docs/workflows.md and docs/retries.md.

It has no store, and runs siblings one by one. Objects that stay alive are all its memory.
"""

from collections import Counter
from copy import deepcopy

from tests.oracle.attempts import Context, Paused, Question
from tests.oracle.plans import END, MAX_ATTEMPTS, START
from tests.oracle.reducers import DELETE, Unspecified, fold, reducer_of, reduces
from tests.oracle.world import Failure, Replace, Target

MAX_CALLS = 120


class InvalidUpdateError(Exception):
    """Siblings wrote different values to a key with no channel. It has the run and the key."""


class StepLimitError(Exception):
    pass


class ThreadStateError(Exception):
    pass


class Task:
    def __init__(self, run, target):
        self.node, self.arg = run.graph.nodes[target.name], target.arg
        self.path = run.path + target.name
        self.before, self.asked, self.once, self.subgraph = [], [], {}, None
        #: `writes` is None until the task has finished.
        self.writes, self.goto = None, []
        #: If it has handed off, its writes to the keys that the parent does not reduce alike.
        self.carried = None
        self.has_failed = False
        #: It runs although it has open questions, as only its node can check an answer's type.
        self.runs_anyway = False

    def questions(self):
        if self.writes is not None:
            return []
        own = [question for question in self.before + self.asked if question.is_open]
        return own + (self.subgraph.questions() if self.subgraph else [])


class Run:
    """One run of a graph or of a subgraph. `advance` takes it as far as it goes."""

    def __init__(self, graph, inputs, world, parent=None, task=None):
        self.graph, self.world, self.parent, self.task = graph, world, parent, task
        self.path = f"{task.path}/" if task else ""
        self.root = parent.root if parent else self
        #: Whether a node has refused an answer in this call.
        self.has_refused = False
        self.retries = parent.retries if parent else Counter()
        defaults = {key: default for key, (_, default) in graph.channels.items()}
        self.state = deepcopy(defaults | inputs)
        self.steps, self.tasks, self.deferred, self.after = 0, [], [], []
        #: The supersteps that count towards the call's limit.
        self.spent = 0
        self.arrived = [set() for _ in graph.joins]
        #: The tasks that are folded but not routed, and all that was ever folded.
        self.unrouted, self.writes = [Task(self, Target(START))], []
        #: The tasks that have handed off and are folded.
        self.handed_off = []

    def advance(self, limit):
        self.limit = limit
        while self.unrouted or self.tasks:
            if self.unrouted:
                if any(question.is_open for question in self.after):
                    raise Paused
                self._route()
            if self.tasks and self.spent == limit:
                raise StepLimitError
            for task in self.tasks:
                if "before" in task.node.traits and not task.before:
                    task.before.append(Question(task.path, None))
                may_run = task.subgraph or task.runs_anyway or not task.questions()
                if task.writes is None and may_run:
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

    def check_channels(self):
        if any(run.graph.channels.keys() - run.state.keys() for run in self.under_way()):
            raise Unspecified("whether a channel that was deleted comes back at its default")

    def visible_state(self):
        return fold(self.graph.channels, self.state, self.finished_writes())

    def finished_writes(self):
        """A key that one sibling deletes and another writes is kept."""
        writes = [write for task in self.tasks for write in task.writes or []]
        channels = self.graph.channels
        return sorted(writes, key=lambda write: write[1] != DELETE or reduces(channels, write[0]))

    def turn_state(self):
        """What a chat's next turn starts from: all finished work, at any depth."""
        for child in reversed(self.under_way()[1:]):
            child.state, child.writes = (
                child.visible_state(),
                child.writes + child.finished_writes(),
            )
            child.parent._finish_subgraph(child.task)
        return self.visible_state()

    def _check_conflicts(self):
        values = {}
        for task in self.tasks:
            for key, update in dict(task.writes).items():
                value = update.value if isinstance(update, Replace) else update
                is_contested = key not in self.graph.channels and update != DELETE
                if is_contested and values.setdefault(key, value) != value:
                    raise InvalidUpdateError(self, key)

    def handoffs(self):
        return self.handed_off + [task for task in self.tasks if task.carried is not None]

    def _check_handoffs(self):
        keys = [key for task in self.tasks for key in dict(task.writes + (task.carried or []))]
        for key, _ in (write for task in self.handoffs() for write in task.carried):
            if key not in self.parent.graph.channels and keys.count(key) > 1:
                raise Unspecified("which graph needs a channel where hand-offs conflict")

    def _fold(self):
        self._check_conflicts()
        self._check_handoffs()
        self.handed_off = self.handoffs()
        self.state = self.visible_state()
        self.writes += self.finished_writes()
        self.steps += bool(self.tasks)
        self.spent += bool(self.tasks)
        paths = [task.path for task in self.tasks if "after" in task.node.traits]
        self.after = [Question(path, None) for path in dict.fromkeys(paths)]
        self.unrouted, self.tasks = self.tasks, []

    def _route(self):
        if self.handed_off:
            self.unrouted, self.arrived = [], []
            return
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
        task.has_failed = False
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                run_once = self._run_subgraph if task.node.graph else self._run_function
                return run_once(task, deepcopy(given), attempt)
            except Paused:
                task.runs_anyway = False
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
                    task.has_failed = True
                    raise
        raise AssertionError("the last attempt returns or raises")

    def _run_function(self, task, given, attempt):
        if self.world.calls.total() > MAX_CALLS:
            raise Unspecified("nothing, but this may never end")
        before, context = deepcopy(given), Context(task, attempt)
        try:
            update, goto = self.world.run(task.node, task.path, given, context)
        finally:
            self.root.has_refused |= context.has_refused
            changes = [(key, DELETE) for key in before if key not in given]
            changes += [(k, Replace(v)) for k, v in given.items() if (k, v) not in before.items()]
            if changes and (task.arg or len(self.tasks) > 1):
                raise Unspecified("a change in place that is refused, or of a Send's argument")
        for key, _ in changes:
            self._check_change_in_place(key)
        task.writes, task.goto = changes + list(update.items()), goto
        if "hands off" in task.node.traits:
            task.carried = [write for write in update.items() if not self._reduces_alike(write[0])]
            task.writes = changes + [w for w in update.items() if self._reduces_alike(w[0])]

    def _reduces_alike(self, key):
        own, parents = self.graph.channels, self.parent.graph.channels
        return reduces(own, key) and reducer_of(own, key) == reducer_of(parents, key)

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
        if attempt > 1 and task.subgraph:
            task.subgraph.check_channels()
        task.subgraph = task.subgraph or Run(task.node.graph, given, self.world, self, task)
        task.subgraph.advance(self.limit)
        self._finish_subgraph(task)

    def _finish_subgraph(self, task):
        writes, state, channels = task.subgraph.writes, task.subgraph.state, self.graph.channels
        last = {key: Replace(state[key]) if key in state else DELETE for key, _ in writes}
        handoffs = task.subgraph.handoffs()
        carried = [write for inner in handoffs for write in inner.carried]
        written = [*last, *dict(carried)]
        if any(not reduces(channels, key) and self._is_reduced_above(key) for key in written):
            raise Unspecified("whether a last value is reduced again further up")
        task.writes = [(key, update) for key, update in writes if reduces(channels, key)]
        # A Send's argument is no part of the parent's state, so what is deleted there stays.
        last = {key: it for key, it in last.items() if it is not DELETE or not task.arg}
        task.writes += [(key, update) for key, update in last.items() if not reduces(channels, key)]
        task.writes += carried
        task.goto = [target for inner in handoffs for target in inner.goto]
        task.subgraph = None

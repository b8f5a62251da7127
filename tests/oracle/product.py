"""Builds a plan with yaab, and makes a scenario's calls through the public API."""

import asyncio
from contextlib import contextmanager, nullcontext
from copy import deepcopy

from tests.cached import check_cache
from tests.entry_points import ENTRY_POINTS
from tests.oracle import plans
from tests.oracle.reducers import USERS
from tests.oracle.threads import Thread
from tests.oracle.world import STOPS, Failure, Remove, Replace, digest, text_of
from yaab.exceptions import InvalidAnswerError, InvalidUpdateError, StepLimitError, ThreadStateError
from yaab.graph import (
    END,
    START,
    Channel,
    Command,
    Overwrite,
    RemoveMessage,
    RetryPolicy,
    Send,
    StateGraph,
    add_messages,
)

RETRY = RetryPolicy(max_attempts=plans.MAX_ATTEMPTS, backoff=0)
NAMES = {plans.START: START, plans.END: END}
ERRORS = (InvalidAnswerError, InvalidUpdateError, StepLimitError, ThreadStateError)
REDUCERS = USERS | {"add_messages": add_messages}


def channels_of(plan):
    return {
        key: Channel(REDUCERS.get(reducer, reducer), default)
        for key, (reducer, default) in plan.channels.items()
    }


def build(plan, world, scope="", version=1, **options):
    """Each `version` has a migration that changes nothing."""
    graph = StateGraph(channels=channels_of(plan))
    nodes = [node for node in plan.nodes.values() if node.name != plans.START]
    for node in nodes:
        path = scope + node.name
        graph.add_node(
            node.name,
            build(node.graph, world, f"{path}/", version)
            if node.graph
            else _function(node, path, world),
            retry=RETRY if "retried" in node.traits else None,
            on_error=_handler(path, world) if "handled" in node.traits else None,
            defer="defer" in node.traits,
        )
    for name, node in plan.nodes.items():
        for target in node.edges:
            graph.add_edge(NAMES.get(name, name), NAMES.get(target, target))
        if node.router:
            router = _router(node.router, scope + name, world)
            graph.add_conditional_edges(NAMES.get(name, name), router)
    for sources, target in plan.joins:
        graph.add_edge(sources, target)
    return graph.compile(
        interrupt_before=[node.name for node in nodes if "before" in node.traits],
        interrupt_after=[node.name for node in nodes if "after" in node.traits],
        version=version,
        migrations={version - 1: dict} if version > 1 else None,
        **options,
    )


def _translated(value):
    if isinstance(value, Replace):
        return Overwrite(value.value)
    if isinstance(value, list):
        return [RemoveMessage(item.id) if isinstance(item, Remove) else item for item in value]
    return value


def _update(update):
    return {key: _translated(value) for key, value in update.items()}


def _targets(targets):
    return [Send(t.name, t.arg) if t.arg else NAMES.get(t.name, t.name) for t in targets]


async def _dawdle(path, state):
    """So that async siblings do not finish in the order in which they began."""
    for _ in range(digest(path, state) % 4):
        await asyncio.sleep(0)


def _function(node, path, world):
    def run(state, ctx):
        update, goto = world.run(node, path, state, ctx)
        if "hands off" in node.traits:
            return Command(_update(update), _targets(goto), Command.PARENT)
        return Command(_update(update), _targets(goto)) if goto else _update(update) or None

    async def run_async(state, ctx):
        await _dawdle(path, state)
        return run(state, ctx)

    return run_async if "async" in node.traits else run


def _router(route, path, world):
    def choose(state):
        targets = _targets(world.route(route, path, state))
        return targets[0] if len(targets) == 1 else targets

    async def choose_async(state):
        await _dawdle(path, state)
        return choose(state)

    return choose_async if "async" in route.traits else choose


def _handler(path, world):
    def handle(state, error):
        if not isinstance(error, Failure):
            raise error
        return world.handle(path, state)

    return handle


class ProductThread(Thread):
    """Each call compiles anew, on what `open_saver()` gives, and picks its own way to be made."""

    def __init__(self, scenario, open_saver, random, engines, entry_points=ENTRY_POINTS):
        super().__init__(scenario.graph, scenario.in_order)
        self._multi_turn = scenario.multi_turn
        self._open_saver = open_saver
        self._random = random
        self._engines = engines
        self._entry_points = entry_points
        self._id = scenario.seed

    def start(self, inputs, limit=None):
        return self._run(inputs, limit)

    def restart(self, inputs, limit=None):
        return self._run(inputs, limit, restart=True)

    def proceed(self, limit=None):
        return self._run(limit=limit)

    def recover(self):
        def call(app):
            is_sync = self._random.random() < 0.5
            endings = app.recover_abandoned() if is_sync else asyncio.run(app.arecover_abandoned())
            if isinstance(ending := endings.get(self._id), Exception):
                raise ending
            return ending

        return self._outcome(call)

    def answer(self, by_position, inputs=None, limit=None):
        questions, is_paused = self._last.interrupts, self._last.status == "paused"
        if is_paused and len(questions) == 1 and self._random.random() < 0.5:
            return self._run(inputs, limit, resume=by_position[0])
        answers = {questions[position].id: answer for position, answer in by_position.items()}
        return self._run(inputs, limit, answers=answers)

    def answer_again(self, number, answer):
        return self._run(answers={self.shown[number]: answer})

    def resume_with_ids(self):
        return self._run(resume={self._last.interrupts[0].id: False})

    def edit(self, values):
        with self._app() as app:
            snapshot = app.update_state(self._id, _update(values))
            assert snapshot == app.get_state(self._id)
        return self._view(snapshot)

    def compile(self, **options):
        return build(self.graph, self.world, **options)

    @contextmanager
    def _app(self):
        options = {
            "durability": self._random.choice(["sync", "sync", "async", "exit"]),
            "engine": self._random.choice(self._engines),
            "multi_turn": self._multi_turn,
            "name": self._id,
        }
        with self._open_saver() as saver:
            yield self.compile(checkpointer=saver, **options)

    def _run(self, inputs=None, limit=None, **options):
        call = self._random.choice(self._entry_points)
        options["max_concurrency"] = 1 if self.in_order else self._random.choice([None, None, 3])
        options |= {"max_supersteps": limit} if limit else {}
        return self._outcome(lambda app: call(app, inputs, thread_id=self._id, **options))

    def _outcome(self, call):
        with self._app() as app:
            before = repr(app.checkpointer.get(self._id))
            try:
                result = call(app)
            except (*STOPS.values(), *ERRORS) as error:
                view = self._view(app.get_state(self._id))
                is_refusal = isinstance(error, ThreadStateError)
                if is_refusal and repr(app.checkpointer.get(self._id)) == before:
                    return view | {"refused": True}
                return view | {"error": type(error).__name__}
            stored = app.get_state(self._id)
        if result is None:
            return self._view(stored)
        assert text_of(stored.state) == text_of(result.state)
        assert (stored.status, stored.interrupts) == (result.status, result.interrupts)
        assert result.interrupted == (stored.status == "paused")
        return self._view(stored) | {"steps": result.steps, "retries": result.retries}

    def _view(self, snapshot):
        self._last = snapshot
        questions = [
            (question.id, question.node, question.value) for question in snapshot.interrupts
        ]
        return self.view(snapshot.status, snapshot.state, questions)


class DeployingThread(ProductThread):
    """Each call is made by a new version of the graph and its subgraphs."""

    version = 0

    def compile(self, **options):
        self.version += 1
        return super().compile(version=self.version, **options)

    def start(self, inputs, limit=None):
        """Other inputs could be a broken run's in their new form, so only a restart drops it."""
        outcome = super().start(inputs, limit)
        is_broken = self._last.status in ("failed", "cancelled") and not self._last.interrupts
        if "refused" in outcome and is_broken:
            return self.restart(inputs, limit)
        return outcome


class CachedThread(ProductThread):
    """Savers that stay open take turns. Graphs are compiled once, and results are defaced."""

    def __init__(self, scenario, savers, random):
        def pick():
            if random.random() < 0.25:
                savers.reverse()
            return nullcontext(savers[0])

        engines = random.choice([["native"], ["native"], ["python"], ["native", "python"]])
        super().__init__(scenario, pick, random, engines)
        self._savers, self._apps, self._results = savers, {}, []

    def declare(self, path, key):
        self._apps.clear()
        return super().declare(path, key)

    def compile(self, **options):
        if (key := tuple(options.values())) not in self._apps:
            self._apps[key] = super().compile(**options)
        return self._apps[key]

    def _outcome(self, call):
        results = []
        outcome = deepcopy(super()._outcome(lambda app: results.append(call(app)) or results[0]))
        for held, text in self._results:
            assert repr(held) == text, "a call has changed an earlier result"
        for result in filter(None, results):
            for value in *result.state.values(), result.retries:
                if isinstance(value, list | dict) and self._random.random() < 0.3:
                    value.clear()
            if self._random.random() < 0.5:
                self._results.append((result, repr(result)))
        for saver in self._savers:
            check_cache(saver, self._id)
        return outcome


def check(scenario, thread):
    for number, (call, expected) in enumerate(scenario.calls):
        where = f"call {number}, {call}, of random_scenario({scenario.seed!r})"
        try:
            outcome = thread.call(*call)
        except Exception as error:
            error.add_note(where)
            raise
        for field in expected | outcome:
            assert outcome.get(field) == expected.get(field), (
                f"{field} after {where}:\n{outcome.get(field)}\nis not\n{expected.get(field)}"
            )

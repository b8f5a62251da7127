"""Makes random calls on one thread, and enters what comes of each in a ledger."""

import asyncio
import re
from collections import Counter
from contextlib import aclosing, closing
from itertools import count, islice
from random import Random

from tests.cached import check_cache
from tests.entry_points import ENTRY_POINTS
from tests.graphs import Boom
from tests.oracle.world import CtrlC, Exit
from tests.safety.crashes import count_records, crash
from tests.safety.ledger import BAD_ANSWER, Ledger, Outcome
from tests.safety.programs import World, build, instances, random_stages, task_name
from yaab.exceptions import InvalidAnswerError, InvalidUpdateError, StepLimitError, ThreadStateError

#: What a refusal must name.
A_CALL = re.compile("answers=|resume=|restart=True|with no inputs|with inputs")
FAILURES = (Boom, InvalidAnswerError, InvalidUpdateError, StepLimitError)
STOPS = (CtrlC, Exit, asyncio.CancelledError)
MAX_CALLS_TO_FINISH = 150


class Caller:
    """`observer` is a second saver on the same store. Without one there are no crashes.

    The two change places now and then, so each finds its cache out of date.
    """

    def __init__(self, seed, saver, observer=None):
        self._id, self._saver, self._observer = seed, saver, observer
        self._random = random = Random(seed)
        self._stages, self._world = random_stages(random, 2), World()
        breakpoints = Counter()
        for node, path, sent in instances(self._stages):
            breakpoints[path] += "before" in node.breakpoints
            is_first = not node.sends or sent.endswith("0.")
            breakpoints[path] += "after" in node.breakpoints and is_first
        self.ledger = Ledger(breakpoints, multi_turn=random.random() < 0.5)
        #: What was done, for the report of a failure.
        self.story = []
        self._numbers = count(1000)
        self._inputs = self._snapshot = None
        self._keeps_last = False
        self._apps = {}

    def play(self, calls):
        try:
            self._start()
            for _ in range(calls):
                self._world.market += self._random.random() < 0.25
                if self._observer and self._random.random() < 0.15:
                    self._saver, self._observer = self._observer, self._saver
                self._pick_move()()
                if self._observer:
                    check_cache(self._saver, self._id)
            self._finish()
        except BaseException as error:
            error.add_note("\n".join([f"on the thread {self._id!r}, after", *self.story]))
            raise

    def _pick_move(self):
        is_asking, is_paused = bool(self.ledger.open), self._snapshot.status == "paused"
        is_done = self._snapshot.status == "done"
        has_answered = len(self.ledger.shown) > len(self.ledger.open)
        moves = {
            self._start: 10 if is_done else 4 if is_asking and not is_paused else 1,
            self._retry: 1,
            self._restart: 0.2,
            self._proceed: 0.3 if is_paused else 2,
            self._recover: 4 if self._snapshot.status == "abandoned" else 0.2,
            self._edit: 2,
            self._answer: is_asking * (8 if is_paused else 2),
            self._resume: 3 if len(self.ledger.open) == 1 else 0.3,
            self._answer_again: has_answered * (0.5 if is_paused else 4),
        }
        return self._random.choices(list(moves), list(moves.values()))[0]

    def _start(self, **options):
        self._call({"price": next(self._numbers)}, **options)

    def _retry(self):
        self._call(self._inputs)

    def _restart(self):
        if self._random.random() < 0.5:
            self._call(self._inputs, restart=True)
        else:
            self._start(restart=True)

    def _proceed(self):
        self._call()

    def _recover(self):
        self._call(is_recovery=True)

    def _edit(self):
        self.story.append("edit")
        self._snapshot = self._app().update_state(self._id, {"price": next(self._numbers)})
        self.ledger.enter_edit(self._snapshot)

    def _answer(self):
        chosen = [it for it in self.ledger.open if self._random.random() < 0.7] or self.ledger.open
        inputs = self._random.choice([None] * 8 + [self._inputs, {"price": 0}])
        self._call(inputs, answers={identity: self._answer_to(identity) for identity in chosen})

    def _resume(self):
        identities = self.ledger.open or ["0" * 16]
        if self._random.random() < 0.1:
            self._call(resume={identities[0]: False})
        else:
            self._call(resume=self._answer_to(identities[0]))

    def _answer_again(self):
        """A stale answer, a repeat or a correction."""
        closed = [identity for identity in self.ledger.shown if identity not in self.ledger.open]
        identity = self._random.choice(closed[-3:])
        earlier = self.ledger.shown[identity].answer
        is_repeat = earlier and self._random.random() < 0.3
        self._call(answers={identity: earlier if is_repeat else self._answer_to(identity)})

    def _answer_to(self, identity):
        value = identity in self.ledger.shown and self.ledger.shown[identity].value
        is_bad = value and value["is_typed"] and self._random.random() < 0.25
        return BAD_ANSWER if is_bad else next(self._numbers)

    def _finish(self):
        """Some documented call always moves the thread on, and no update is missing at its end."""
        for _ in range(MAX_CALLS_TO_FINISH):
            if self._snapshot.status == "done":
                break
            answers = {identity: next(self._numbers) for identity in self.ledger.open}
            is_taken = self._call(is_calm=True, **({"answers": answers} if answers else {}))
            assert is_taken, "the documented call was refused"
        assert self._snapshot.status == "done", "the thread is stranded"

    def _call(self, inputs=None, *, is_calm=False, is_recovery=False, **options):
        """Gives False if the call was refused."""
        random, world = self._random, self._world
        # By the contract, not by what the product then does.
        is_new_run = options.get("restart") or (
            inputs is not None
            and not options
            and (inputs != self._inputs or self._snapshot.status == "done")
        )
        world.run += bool(is_new_run)
        will_crash = bool(self._observer) and not is_calm and random.random() < 0.3
        durability = random.choice(["sync", "sync", "async", "async" if will_crash else "exit"])
        world.diary, world.stamps, world.countdown = [], [], -1
        world.stamp = (lambda: count_records(self._observer, self._id)) if will_crash else int
        records = count_records(self._saver, self._id)

        app = self._app(durability)
        way = random.choice([_recover, _arecover] if is_recovery else ENTRY_POINTS)
        if not is_calm and random.random() < 0.45:
            way = self._plan_accident(way, is_recovery)
        limits = {"max_concurrency": random.choice([None, None, 1, 3])}
        limits |= {"max_supersteps": 1} if not is_calm and random.random() < 0.1 else {}
        self.story.append(f"{way.__name__}({inputs}, {options | limits}), {durability}")
        try:
            ending = way(app, inputs, thread_id=self._id, **options, **limits)
        except ThreadStateError as refusal:
            self.story[-1] += ": refused"
            world.run -= bool(is_new_run)
            self._check_refusal(refusal, records)
            return False
        except (*FAILURES, *STOPS) as error:
            ending = error
        self._keeps_last |= isinstance(ending, InvalidUpdateError) and random.random() < 0.5
        if will_crash:
            crash(random, self._saver, self._id, world, records)
        self._inputs = inputs if is_new_run else self._inputs
        self._enter(
            ending,
            options,
            is_broken_off=will_crash or ending is None or isinstance(ending, STOPS),
            has_crashed=will_crash,
            is_synchronous=durability == "sync",
        )
        return True

    def _plan_accident(self, way, is_recovery):
        """Gives the way to make the call."""
        world, length = self._world, self._random.randint(1, 8)
        accident = self._random.choice([Boom] * 4 + [CtrlC, Exit, "cancel", "leave"])

        def fail():
            raise accident

        def cancel(app, *inputs, **options):
            async def run():
                loop, task = asyncio.get_running_loop(), asyncio.current_task()
                world.accident = lambda: loop.call_soon_threadsafe(task.cancel)
                return await app.ainvoke(*inputs, **options)

            return asyncio.run(run())

        def leave_stream(app, *inputs, **options):
            with closing(app.stream(*inputs, **options)) as events:
                list(islice(events, 1 + length // 2))

        def leave_astream(app, *inputs, **options):
            async def read():
                async with aclosing(app.astream(*inputs, **options)) as events:
                    for _ in range(1 + length // 2):
                        await anext(events, None)

            asyncio.run(read())

        if isinstance(accident, str) and is_recovery:
            return way
        if accident == "leave":
            return self._random.choice([leave_stream, leave_astream])
        world.accident, world.countdown = fail, length
        return cancel if accident == "cancel" else way

    def _check_refusal(self, refusal, records):
        assert count_records(self._saver, self._id) == records, f"{refusal!r} changed the thread"
        assert not self._world.diary, f"{refusal!r} ran a node"
        assert A_CALL.search(str(refusal)), f"{refusal!r} names no call that would work"
        self.ledger.reached["refusal"] += 1

    def _enter(self, ending, options, **facts):
        world = self._world
        snapshot = self._snapshot = self._app().get_state(self._id)
        crashed = ", and crashed" if facts["has_crashed"] else ""
        self.story[-1] += f": {type(ending).__name__}{crashed}, {snapshot.status}"
        self.story += [f"    {entry}" for entry in (*world.diary, *snapshot.interrupts)]
        assert snapshot.status != "running", "the call has ended, but holds the thread"
        answers = options.get("answers", {})
        if "resume" in options:
            assert len(self.ledger.open) == 1, "resume= was taken without one open question"
            assert not isinstance(options["resume"], dict), "resume= took ids for an answer"
            answers = {self.ledger.open[0]: options["resume"]}
        is_restart = "restart" in options
        self.ledger.enter_call(
            Outcome(world.run, answers, world.diary, snapshot, is_restart=is_restart, **facts)
        )
        self.ledger.reached.update([snapshot.status, type(ending).__name__])
        if snapshot.status == "done":
            tasks = [it[1:] for it in instances(self._stages) if not it[0].stages]
            missing = {task_name(world.run, *task) for task in tasks} - set(snapshot.state["log"])
            assert not missing, f"the run ended without the updates of {missing}"

    def _app(self, durability="sync"):
        options = {
            "engine": self._random.choice(["native", "python"]),
            "durability": durability,
            "keeps_last": self._keeps_last,
            "checkpointer": self._saver,
        }
        if (key := tuple(options.values())) not in self._apps:
            options |= {"name": self._id, "multi_turn": self.ledger.multi_turn}
            self._apps[key] = build(self._stages, self._world, **options)
        return self._apps[key]


def _recover(app, inputs, *, thread_id, max_concurrency, **_):
    return app.recover_abandoned(max_concurrency=max_concurrency).get(thread_id, "nothing")


def _arecover(app, inputs, *, thread_id, max_concurrency, **_):
    endings = asyncio.run(app.arecover_abandoned(max_concurrency=max_concurrency))
    return endings.get(thread_id, "nothing")

"""Each stored thread: its graph, and the calls that left it as it is."""

import signal
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field

from tests.golden.release import graphs
from tests.golden.release.graphs import SHAPES, World
from tests.processes import Child

INPUTS = {"note": "input"}
CHAT_INPUTS = {"chat": [{"id": 0, "text": "hi"}]}


@dataclass
class Thread:
    condition: str
    shape: str
    graph: Callable
    #: Makes the calls. It gets this thread's `Caller`.
    leave: Callable
    inputs: dict = field(default_factory=lambda: INPUTS)
    breakpoints: dict = field(default_factory=dict)
    multi_turn: bool = False
    #: Whether it goes on through `recover_abandoned`.
    is_recovered: bool = False
    #: A fork's keys and later ids are made up when it is first called.
    gets_new_ids: bool = False

    @property
    def id(self):
        return f"{self.condition}, {self.shape}"


class Caller:
    """Calls one thread, one sibling at a time, so that nothing depends on timing."""

    def __init__(self, thread, saver, engine, place=None):
        self.thread, self.place, self.world = thread, place, World()
        graph, options = thread.graph(self.world), thread.breakpoints
        for wrap in SHAPES[thread.shape]:
            graph, options = wrap(graph.compile(**options)), {}
        self.app = graph.compile(
            saver, engine=engine, name=thread.id, multi_turn=thread.multi_turn, **options
        )

    def call(self, inputs=None, thread_id=None, **options):
        options |= {"thread_id": thread_id or self.thread.id, "max_concurrency": 1}
        return self.app.invoke(inputs, deps=self.world, **options)

    def start(self, thread_id=None):
        return self.call(self.thread.inputs, thread_id)

    def answer(self, which=slice(None), thread_id=None):
        questions = self.app.get_state(thread_id or self.thread.id).interrupts[which]
        answers = {question.id: f"yes {number}" for number, question in enumerate(questions)}
        return self.call(thread_id=thread_id, answers=answers)

    def recover(self):
        return self.app.recover_abandoned(self.world, max_concurrency=1)[self.thread.id]

    def fail(self, where, method):
        self.world.fails_in = where
        with suppress(RuntimeError):
            getattr(self, method)()
        assert self.app.get_state(self.thread.id).status == "failed"

    def crash(self, where, method):
        with closing(Child(_crash, self.thread.id, self.place, where, method)) as child:
            assert child.exit_code() == -signal.SIGKILL


def _crash(_, thread_id, place, where, method):
    caller = Caller(THREADS[thread_id], place.open(), "native")
    caller.world.crashes_in = where
    getattr(caller, method)()


def paused(caller):
    caller.start()


def half_answered(caller):
    """Of the first order, `sign` has finished, and `approve` is at its second question."""
    caller.start()
    caller.answer(slice(2))


def _to_the_last_answer(caller):
    caller.start()
    caller.answer()


def crashed(caller):
    _to_the_last_answer(caller)
    caller.crash("approve", "answer")


def failed(caller):
    _to_the_last_answer(caller)
    caller.fail("approve", "answer")


def recovered_once(caller):
    crashed(caller)
    caller.crash("approve", "recover")


def edited(caller):
    half_answered(caller)
    caller.app.update_state(caller.thread.id, {"log": ["edit"], "total": 1000, "sign": "edit"})


def forked(caller):
    source = f"source of {caller.thread.id}"
    caller.start(source)
    caller.answer(slice(2), source)
    caller.app.fork(source, to=caller.thread.id)
    caller.app.checkpointer.delete_thread(source)


def forked_and_answered(caller):
    forked(caller)
    caller.answer()


def in_the_third_turn(caller):
    for number, text in enumerate(["hi", "more", "pay"]):
        result = caller.call({"chat": [{"id": f"user {number}", "text": text}]})
        while result.interrupt_value == "later?":
            result = caller.answer()


def _threads():
    for shape in SHAPES:
        yield Thread("paused", shape, graphs.order, paused)
        yield Thread("half answered", shape, graphs.order, half_answered)
        yield Thread("crashed", shape, graphs.order, crashed, is_recovered="2" in shape)
        yield Thread("failed", shape, graphs.order, failed)
    for shape in ("flat", "lone 1", "beside 2"):
        for when in ("before", "after"):
            breakpoints = {f"interrupt_{when}": ["work"]}
            yield Thread(when, shape, graphs.routed, paused, breakpoints=breakpoints)
        yield Thread("router crashed", shape, graphs.routed, lambda c: c.crash("router", "start"))
        yield Thread("router failed", shape, graphs.routed, lambda c: c.fail("router", "start"))
        yield Thread("edited", shape, graphs.order, edited)
    for shape in ("flat", "lone 1"):
        yield Thread("recovered once", shape, graphs.order, recovered_once, is_recovered=True)
        yield Thread("forked", shape, graphs.order, forked, gets_new_ids=True)
        yield Thread("forked and answered", shape, graphs.order, forked_and_answered)
        yield Thread("chat", shape, graphs.chat, in_the_third_turn, multi_turn=True)
        yield Thread(
            "sibling failed", shape, graphs.failing_siblings, lambda c: c.fail("risky", "start")
        )
        yield Thread("finished beside paused", shape, graphs.finished_beside_paused, paused)
    for shape in ("lone 1", "lone 2", "beside 1"):
        yield Thread("made-up ids", shape, graphs.made_up_ids, paused)
        yield Thread("window", shape, graphs.windowed, paused)
        yield Thread("messages", shape, graphs.messages, paused, CHAT_INPUTS)
    for shape in ("flat", "lone 1", "lone 2"):
        yield Thread("changed", shape, graphs.changed_in_place, paused, {"doc": {"pages": []}})
        yield Thread("deleted", shape, graphs.deleted, paused)


THREADS = {thread.id: thread for thread in _threads()}

"""Ctrl-C at each point of a run, and at random points of the machinery around it."""

import asyncio
import dis
import faulthandler
import signal
import sys
import warnings
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path
from random import Random
from traceback import walk_stack

import pytest

import yaab
from tests.graphs import siblings, unwired
from tests.torture.orders import Orders
from tests.torture.sizes import SEED, size
from tests.waiting import PATIENCE, forever
from yaab.graph import Channel

OUR_CODE = str(Path(yaab.__file__).parent)


def press(frame):
    signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)


class Interrupter:
    """In each block, presses Ctrl-C at a new point where Python runs signal handlers.

    Those are the start of a function of ours, and the return to one from C. Each counts on its
    first, second and fifth visit. All but `share` of them are passed over.
    """

    def __init__(self, share):
        self._share = share
        self._random = Random(SEED)
        self._tried = set()

    def __enter__(self):
        self.where, self._visits = None, Counter()
        sys.setprofile(self._visit)

    def __exit__(self, kind, error, traceback):
        sys.setprofile(None)
        # Kept, as a REPL does, so that nothing is set right by being freed.
        self.error = error
        return kind is KeyboardInterrupt

    def _visit(self, frame, event, argument):
        code = frame.f_code
        is_point = event == "c_return" or (event == "call" and is_starting(frame))
        if is_point and code.co_filename.startswith(OUR_CODE):
            place = code, frame.f_lasti
            visit = self._visits[place] = self._visits[place] + 1
            if visit in (1, 2, 5) and (place, visit) not in self._tried:
                self._tried.add((place, visit))
                if self._random.random() < self._share:
                    self.where = f"{event} at {code.co_filename}:{frame.f_lineno}"
                    sys.setprofile(None)
                    press(frame)


def is_starting(frame):
    """Resuming or closing a generator or a coroutine counts as a call too."""
    code = frame.f_code
    is_first = code.co_code[frame.f_lasti : frame.f_lasti + 2] == bytes([dis.opmap["RESUME"], 0])
    return is_first and code.co_name != "<genexpr>"


def in_a_running_loop(call, *arguments):
    async def main():
        return call(*arguments)

    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(main())


def interrupt_at_each_point(parent, place, orders, is_in_a_loop, share):
    unbroken, interrupter = orders.unbroken(), Interrupter(share)
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")
    with place.open() as saver:
        app = orders.compile(saver)
        for thread_id in map(str, count()):
            faulthandler.dump_traceback_later(PATIENCE - 5)
            with interrupter:
                if is_in_a_loop:
                    in_a_running_loop(orders.finish, app, thread_id)
                else:
                    orders.finish(app, thread_id)
            if interrupter.where is None:
                break
            try:
                assert interrupter.error is not None, "Ctrl-C was swallowed"
                assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
                assert orders.finish(app, thread_id) == unbroken
                orders.audit()
            except Exception as error:
                error.add_note(f"Ctrl-C came on {interrupter.where}")
                raise
            parent.tell(True)


@pytest.mark.parametrize(
    ("kind", "options", "is_in_a_loop"),
    [
        ("memory", {}, False),
        ("sqlite", {}, False),
        ("postgres", {"durability": "async"}, False),
        ("redis", {"has_async_nodes": True}, False),
        ("redis", {"has_async_nodes": True}, True),
        ("redis", {"max_concurrency": 3}, False),
        ("redis", {"entry": "stream"}, False),
        ("redis", {"entry": "stream updates"}, False),
    ],
    ids=str,
)
def test_after_ctrl_c_at_any_point_the_thread_continues_at_once(
    spawn, new_place, ledger, tally, kind, options, is_in_a_loop
):
    orders = Orders(ledger, laps=1, **options)
    share = size(0.1 if is_in_a_loop or orders.entry == "stream" else 0.015, 1)
    child = spawn(interrupt_at_each_point, new_place(kind), orders, is_in_a_loop, share)
    while child.hear():
        tally["points"] += 1
    assert tally["points"] > 1


def interrupt_within(parent, place, orders, file_names):
    global OUR_CODE
    OUR_CODE = tuple(str(Path(OUR_CODE, "_run", name)) for name in file_names)
    interrupt_at_each_point(parent, place, orders, False, 1)


def test_ctrl_c_at_every_point_of_a_once_or_of_a_tasks_start(spawn, new_place, ledger, tally):
    orders, files = Orders(ledger, laps=1, entry="stream updates"), ("effects.py", "scope.py")
    child = spawn(interrupt_within, new_place("memory"), orders, files)
    while child.hear():
        tally["points"] += 1
    assert tally["points"] > 20


def interrupt_a_busy_loop(parent, place, times):
    """Most of this graph's time is spent within asyncio."""

    async def spin(state):
        for _ in range(5):
            await asyncio.sleep(0)
        return {"n": 1}

    graph = unwired({"n": Channel("add", 0)}, a=spin, b=spin).set_entry_point("a")
    graph.add_edge("a", "a").add_edge("a", "b")
    random = Random(SEED)

    def press_soon(*_):
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.001, 0.003))

    def press_within_a_call(number, frame):
        if any(each.f_code.co_name == "invoke" for each, _ in walk_stack(frame)):
            press(frame)
        else:
            press_soon()

    signal.signal(signal.SIGALRM, press_within_a_call)
    # Python drops what is raised in a finalizer, and then a user presses again.
    sys.unraisablehook = press_soon
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")
    with place.open() as saver:
        app = graph.compile(saver)
        for _ in range(times):
            faulthandler.dump_traceback_later(PATIENCE - 5)
            press_soon()
            with pytest.raises(KeyboardInterrupt):
                app.invoke(thread_id="t", max_supersteps=10**9)
            signal.setitimer(signal.ITIMER_REAL, 0)
            parent.tell(True)


def test_ctrl_c_within_the_event_loop_never_hangs_a_run(spawn, new_place, tally):
    child = spawn(interrupt_a_busy_loop, new_place("memory"), size(200, 5000))
    while child.hear():
        tally["signals"] += 1
    assert tally["signals"] == size(200, 5000)


def interrupt_a_sibling(parent):
    async def waits(state):
        await forever()

    def blocks(state):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        siblings(waits=waits, blocks=blocks).compile().invoke({})
    return "stopped"


def test_ctrl_c_in_one_sibling_stops_the_others(spawn):
    assert spawn(interrupt_a_sibling).hear() == "stopped"

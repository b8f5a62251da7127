"""kill -9 at random moments, again and again, until the thread has been finished."""

import signal
import time
from contextlib import closing, suppress
from itertools import count

from tests.processes import Child
from tests.torture.orders import Orders
from tests.torture.sizes import size
from yaab.exceptions import ThreadBusyError


def work(parent, place, orders, thread_id):
    parent.check_in()
    with place.open() as saver:
        app = orders.compile(saver)
        try:
            return orders.finish(app, thread_id)
        except ThreadBusyError:
            # A server may commit what a dead process sent after our read. That happens only once.
            return orders.finish(app, thread_id)


def outcome_within(seconds, child):
    """None if the child had to be killed."""
    child.hear()
    child.tell()
    time.sleep(seconds)
    child.kill()
    assert child.exit_code() in (0, -signal.SIGKILL)
    with suppress(EOFError, OSError):
        return child.hear()
    return None


def test_kills_change_no_result_and_repeat_nothing_that_was_kept(place, ledger, random, tally):
    unbroken = Orders(ledger).unbroken()
    # How long to let a child live follows how long they need, on this machine at this moment.
    seconds, moments = 0.05, set()
    for thread_id in map(str, count()):
        orders, histories, kills = Orders.any(random, ledger), [], 0
        while True:
            with closing(Child(work, place, orders, thread_id)) as child:
                outcome = outcome_within(random.uniform(0, seconds), child)
            if outcome is not None:
                break
            kills += 1
            seconds *= 1.03
            # Otherwise the next child is the first to open the store after the crash.
            if random.random() < 0.5:
                with place.open() as saver:
                    histories.append(saver.history(thread_id))
                    orders.keep(stored := saver.get(thread_id))
                if stored:
                    moments.add(moment_of(stored[1]))
        seconds *= 0.85

        assert outcome == unbroken, orders
        orders.audit()
        with place.open() as saver:
            final = saver.history(thread_id)
        for history in histories:
            assert final[: len(history[:-1])] == history[:-1], orders
        tally.update({"kills": kills, "threads": 1})
        if tally["kills"] >= size(15, 1000):
            break
    tally["distinct stored states seen"] = len(moments)


def moment_of(snapshot):
    tasks = snapshot.get("tasks", {}).values()
    return (
        snapshot["status"],
        len(snapshot["state"]["log"] or ()),
        len(snapshot["frontier"]),
        *(sum(field in task for task in tasks) for field in ("updates", "graph", "once", "waits")),
    )

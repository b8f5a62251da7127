"""Old and new workers share a store, and the new ones are killed in the middle of migrations."""

import logging
from contextlib import closing
from itertools import count
from threading import Event, Thread

from tests.processes import Child, die
from tests.torture.sizes import size
from tests.waiting import PATIENCE
from yaab.exceptions import MigrationError
from yaab.graph import START, StateGraph

THREADS = size(12, 1000)
#: A new worker dies in this call of its migration.
LAST_CALL = size(9, 100)


def shop(saver, ledger, version, on_migration=lambda: None):
    """Version 1 counts `amount` in dollars, and version 2 in cents, so no run may migrate twice."""
    unit, payer = (100, "pay") if version == 1 else (1, "charge")

    def price(state):
        return {"amount": state["amount"] + 100 // unit}

    def approve(state, ctx):
        ledger.add(f"asks {ctx.thread_id} {ctx.idempotency_key}")
        ctx.interrupt(state["amount"] * unit)

    def pay(state, ctx):
        ctx.sleep(0.01)
        ledger.add(f"pays {ctx.thread_id} {ctx.idempotency_key} {state['amount'] * unit}")

    def to_cents(state):
        on_migration()
        return state | {"amount": state["amount"] * 100}

    graph = StateGraph().add_node(price).add_node(approve).add_node(payer, pay)
    graph.add_edge(START, "price").add_edge(START, "approve").add_edge(["price", "approve"], payer)
    if version == 1:
        return graph.compile(saver, name="shop")
    return graph.compile(
        saver, name="shop", version=2, migrations={1: to_cents}, renamed={"pay": "charge"}
    )


def work(parent, place, ledger, version):
    def now_and_then():
        if next(calls) == LAST_CALL:
            die()

    calls = count(1)
    logging.getLogger("yaab.graph").setLevel("ERROR")
    with place.open() as saver:
        # Few at a time, or a thread that dies with the others too often would be given up.
        shop(saver, ledger, version, now_and_then).worker(concurrency=2).run()


def keep_a_new_worker(place, ledger, is_over, tally):
    worker = Child(work, place, ledger, 2)
    while not is_over.wait(0.02):
        if not worker.is_alive():
            worker.close()
            worker = Child(work, place, ledger, 2)
            tally["kills"] += 1
    worker.close()


def test_a_rolling_deploy_pays_each_thread_once_and_in_the_right_unit(place, ledger, tally):
    is_over, third = Event(), THREADS // 3
    keeper = Thread(target=keep_a_new_worker, args=(place, ledger, is_over, tally))
    with place.open() as saver, closing(Child(work, place, ledger, 1)) as old_worker:
        old, new = shop(saver, ledger, 1), shop(saver, ledger, 2)
        runs = {n: old.submit({"amount": n}, thread_id=n) for n in range(2 * third)}
        questions = {n: run.result(PATIENCE).interrupts[0] for n, run in runs.items()}
        keeper.start()
        try:
            for n in range(2 * third, THREADS):
                app, amount = (old, n) if n % 2 else (new, n * 100)
                runs[n] = app.submit({"amount": amount}, thread_id=n)
            for n, run in runs.items():
                if n == third:
                    old_worker.kill()
                question = questions.get(n) or run.result(PATIENCE).interrupts[0]
                assert question.value == n * 100
                try:
                    old.submit(thread_id=n, answers={question.id: True})
                except MigrationError:
                    new.submit(thread_id=n, answers={question.id: True})
            assert {run.result(PATIENCE).status for run in runs.values()} == {"done"}
        finally:
            is_over.set()
            keeper.join()
        tally.update(f"ended at version {new.get_state(n).version}" for n in runs)

    lines = {tuple(line.split()) for line in ledger.entries()}
    paid = sorted((int(line[1]), int(line[3])) for line in lines if line[0] == "pays")
    assert paid == [(n, n * 100 + 100) for n in range(THREADS)]
    assert len(lines) == 2 * THREADS
    assert tally["kills"]

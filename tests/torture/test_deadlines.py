"""Answers that race their deadlines, and timers that are all due at once."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

from tests.background.helpers import DAY, let_pass
from tests.torture.sizes import size
from tests.waiting import PATIENCE, until
from yaab.exceptions import ThreadBusyError, ThreadStateError
from yaab.graph import StateGraph

RACES, RACES_AT_ONCE = size(40, 1000), 20
TIMERS = size(200, 10_000)


def compile_question(saver, ledger):
    async def ask(state, ctx):
        verdict = ctx.interrupt("Pay?", timeout=0.15, default="deadline")
        ledger.add(f"{ctx.thread_id} {verdict}")
        return {"verdict": verdict}

    return StateGraph().add_node("ask", ask).set_entry_point("ask").compile(saver, name="question")


def compile_timer(saver, ledger):
    async def nap(state, ctx):
        ctx.sleep(state["until"])
        ledger.add(f"{ctx.thread_id} {time.time()}")

    return StateGraph().add_node("nap", nap).set_entry_point("nap").compile(saver, name="timer")


def work(parent, compile_graph, place, ledger):
    """It is told how far to move its clock."""
    with place.open() as saver, (app := compile_graph(saver, ledger)).worker():
        let_pass(app, parent.check_in())
        parent.hear()


def test_either_an_answer_or_its_deadline_wins_and_the_caller_is_told_which(
    place, spawn, ledger, random, tally
):
    # How long before the deadline each way aims. It moves to where half of the answers win.
    leads, told = {"submit": 0.002, "invoke": 0.002}, {}

    async def race(app, thread_id, way):
        paused = await app.ainvoke({}, thread_id=thread_id)
        answers = {paused.interrupts[0].id: "answer"}
        aim = paused.wake_at.timestamp() - leads[way] + random.uniform(-0.002, 0.002)
        await asyncio.sleep(aim - time.time())
        was_late = time.time() > paused.wake_at.timestamp() + 0.1
        try:
            answer = app.asubmit if way == "submit" else app.ainvoke
            await answer(thread_id=thread_id, answers=answers)
        except (ThreadStateError, ThreadBusyError):
            told[thread_id] = "deadline"
        else:
            told[thread_id] = "answer"
            assert not was_late
        leads[way] += 0.001 if told[thread_id] == "deadline" else -0.001
        tally[f"won by the {told[thread_id]} ({way})"] += 1

    async def race_all(app):
        numbers = iter(range(RACES))

        async def lane():
            for number in numbers:
                await asyncio.sleep(random.uniform(0, 0.05))
                await race(app, f"race-{number}", "submit" if number % 2 else "invoke")

        await asyncio.gather(*(lane() for _ in range(RACES_AT_ONCE)))

    with place.open() as saver:
        workers = [spawn(work, compile_question, place, ledger) for _ in range(2)]
        for worker in workers:
            worker.hear()
            worker.tell(timedelta())
        app = compile_question(saver, ledger)
        asyncio.run(race_all(app))
        until(lambda: len(saver.threads("done", RACES)) == RACES)
        assert {id_: app.get_state(id_).state["verdict"] for id_ in told} == told
    assert sorted(ledger.entries()) == sorted(map(" ".join, told.items()))


def test_timers_that_are_due_in_one_second_all_fire_once_and_none_early(
    place, spawn, ledger, random, tally
):
    """They are set for tomorrow, and the workers' clocks are then moved to just before that."""
    first, second = datetime.now(UTC) + DAY, timedelta(seconds=size(0.3, 1))
    due = {f"timer-{number}": first + random.random() * second for number in range(TIMERS)}

    async def set_all(app):
        timers = iter(due.items())

        async def lane():
            for thread_id, moment in timers:
                result = await app.ainvoke({"until": moment}, thread_id=thread_id)
                assert result.status == "waiting"

        await asyncio.gather(*(lane() for _ in range(200)))

    with place.open() as saver:
        workers = [spawn(work, compile_timer, place, ledger) for _ in range(size(2, 4))]
        asyncio.run(set_all(compile_timer(saver, ledger)))
        for worker in workers:
            worker.hear()
        assert not ledger.entries()
        ahead = timedelta(milliseconds=int((first.timestamp() - time.time() - 0.1) * 1000))
        for worker in workers:
            worker.tell(ahead)
        give_up_at = time.monotonic() + PATIENCE
        while saver.threads("waiting", 1) or len(saver.threads("done", TIMERS)) < TIMERS:
            assert time.monotonic() < give_up_at
            time.sleep(0.05)
        for worker in workers:
            worker.check_in()

    fired = [line.split() for line in ledger.entries()]
    assert sorted(thread_id for thread_id, _ in fired) == sorted(due)
    delays = [float(at) - (due[thread_id] - ahead).timestamp() for thread_id, at in fired]
    assert min(delays) >= 0
    tally.update({"timers": TIMERS, "ms late at most": round(max(delays) * 1000)})

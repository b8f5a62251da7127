"""A process is killed, and another finishes its thread."""

import signal
from collections import Counter
from itertools import count

import pytest

from tests.graphs import Asks, Logs, chain, counter, siblings
from tests.processes import Ledger, die
from tests.savers.taps import Tap
from tests.waiting import forever, until
from yaab.exceptions import ThreadStateError
from yaab.graph import END


def approval(ledger):
    return chain(draft=ledger.node("draft"), approve=Asks("pay?"), pay=ledger.node("pay"))


def pause_and_linger(parent, place, ledger, engine):
    app = approval(ledger).compile(place.open(), engine=engine)
    parent.check_in(app.invoke({"amount": 100}, thread_id="t"))


def answer(parent, place, ledger, answers):
    with place.open() as saver:
        return approval(ledger).compile(saver).invoke(thread_id="t", answers=answers)


def test_an_approval_outlives_the_process_that_asked(spawn, place, ledger, engine):
    asker = spawn(pause_and_linger, place, ledger, engine)
    paused = asker.hear()
    asker.kill()
    with place.open() as saver:
        assert approval(ledger).compile(saver).invoke(thread_id="t") == paused
    done = spawn(answer, place, ledger, {paused.interrupts[0].id: "yes"}).hear()
    assert done.state == {"amount": 100, "log": ["draft", "yes", "pay"]}
    assert ledger.counts() == {"draft": 1, "pay": 1}


def die_in_the_second_node(parent, place, durability):
    app = chain(a=Logs("a"), b=lambda s: die()).compile(place.open(), durability=durability)
    app.invoke({"log": ["input"]}, thread_id="t")


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_crashed_thread_takes_no_inputs_or_answers_but_continues_at_once(
    spawn, place, durability
):
    assert spawn(die_in_the_second_node, place, durability).exit_code() == -signal.SIGKILL
    with place.open() as saver:
        app = chain(a=Logs("a"), b=Logs("b")).compile(saver)
        for call in ({"inputs": {}}, {"resume": "yes"}):
            with pytest.raises(ThreadStateError, match="no inputs"):
                app.invoke(thread_id="t", **call)
        result = app.invoke(thread_id="t")
    assert (result.state["log"], result.steps) == (["input", "a", "b"], 2)


def die_once_answered(parent, place, durability):
    app = chain(ask=lambda s, ctx: (ctx.interrupt("?"), die()))
    app = app.compile(place.open(), durability=durability)
    app.invoke({}, thread_id="t")
    app.invoke(thread_id="t", resume="yes")


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_answer_survives_a_crash_of_the_node_that_got_it(spawn, place, durability):
    assert spawn(die_once_answered, place, durability).exit_code() == -signal.SIGKILL
    with place.open() as saver:
        assert chain(ask=Asks("?")).compile(saver).invoke(thread_id="t").state["log"] == ["yes"]


def workflow(ledger):
    """Siblings, two questions, a router and a loop."""
    graph = siblings(fetch=ledger.node("fetch"), check=ledger.node("check"), then=Asks("1?", "2?"))
    graph.add_node("pay", lambda s: ledger.node(f"pay{len(s['log'])}")(s)).add_edge("then", "pay")
    return graph.add_conditional_edges("pay", lambda s: "pay" if len(s["log"]) < 7 else END)


def finish(app):
    result = app.invoke(None if app.checkpointer.get("t") else {"log": ["input"]}, thread_id="t")
    while result.interrupted:
        result = app.invoke(thread_id="t", resume=f"answer to {result.interrupt_value}")
    return result


def die_at_a_storage_call(parent, place, ledger, fatal):
    saver, moments = place.open(), count()

    def moment():
        if next(moments) == fatal:
            die()

    Tap(saver, before=moment, after=moment)
    finish(workflow(ledger).compile(saver))


def test_a_kill_before_or_after_any_storage_call_changes_no_result(spawn, place, ledger, tmp_path):
    unbroken = finish(workflow(ledger).compile())
    with place.open() as saver:
        for fatal in count():
            ledger = Ledger(tmp_path / f"ledger{fatal}")
            child = spawn(die_at_a_storage_call, place, ledger, fatal)
            if child.exit_code() == 0:
                break
            assert child.exit_code() == -signal.SIGKILL
            history = saver.history("t")
            recorded = history[-1][1]["state"]["log"] if history else []
            before = ledger.counts()
            assert finish(workflow(ledger).compile(saver)) == unbroken
            assert not set(ledger.counts() - before) & set(recorded)
            assert saver.history("t")[: len(history)] == history
            saver.delete_thread("t")
    assert fatal >= 20


def items(ledger, hang=None, is_async=False):
    """200 siblings. With `hang`, all from the hundredth on call it instead."""

    def item(number):
        record = ledger.node(str(number))
        hangs = hang is not None and number >= 100

        async def awaiting(state):
            return await forever() if hangs else record(state)

        return awaiting if is_async else hang if hangs else record

    return siblings(**{f"item{number}": item(number) for number in range(200)})


def hang_half_way(parent, place, ledger, is_async, max_concurrency):
    app = items(ledger, lambda s: signal.pause(), is_async).compile(place.open())
    app.invoke({}, thread_id="t", max_concurrency=max_concurrency)


def holds_the_first_hundred(saver):
    stored = repr(saver.get("t"))
    return all(f"['{number}']" in stored for number in range(100))


@pytest.mark.parametrize(
    ("is_async", "max_concurrency"), [(False, None), (False, 8), (True, 8)], ids=str
)
def test_siblings_that_finished_before_a_kill_do_not_run_again(
    spawn, place, ledger, is_async, max_concurrency
):
    child = spawn(hang_half_way, place, ledger, is_async, max_concurrency)
    with place.open() as saver:
        until(lambda: holds_the_first_hundred(saver))
        child.kill()
        result = items(ledger).compile(saver).invoke(thread_id="t")
    assert result.state["log"] == [str(number) for number in range(200)]
    assert ledger.counts() == Counter(result.state["log"])


def routed(ledger, router):
    graph = chain(work=ledger.node("work")).add_node("next", ledger.node("next"))
    return graph.add_conditional_edges("work", router)


def hang_in_the_router(parent, place, ledger):
    routed(ledger, lambda s: parent.check_in()).compile(place.open()).invoke({}, thread_id="t")


def test_a_node_whose_slow_router_was_killed_does_not_run_again(spawn, place, ledger):
    child = spawn(hang_in_the_router, place, ledger)
    child.hear()
    with place.open() as saver:
        until(lambda: saver.get("t")[1]["state"]["log"] == ["work"])
        child.kill()
        result = routed(ledger, lambda s: "next").compile(saver).invoke(thread_id="t")
    assert (result.state["log"], result.steps) == (["work", "next"], 2)
    assert ledger.counts() == {"work": 1, "next": 1}


def count_for_ever(parent, place, durability):
    app = counter(10**9, lambda s: {"log": [s["n"]]}).compile(place.open(), durability=durability)
    app.invoke(thread_id="t", max_supersteps=10**9)


@pytest.mark.parametrize("durability", ["sync", "async"])
def test_kills_at_full_speed_leave_a_whole_thread(spawn, place, durability):
    with place.open() as saver:
        n = 0
        for _ in range(3):
            child = spawn(count_for_ever, place, durability)
            until(lambda n=n: (stored := saver.get("t")) and stored[1]["state"]["n"] > n)
            child.kill()
            state = saver.get("t")[1]["state"]
            n = state["n"]
            assert state["log"] == list(range(n))

"""Several processes resume, continue, edit, prune, read and delete one thread at once."""

import asyncio
import time
from collections import Counter
from contextlib import closing, suppress
from typing import Any, NamedTuple

from tests.graphs import Asks, Boom, Logs, chain
from tests.processes import Child, die
from tests.torture.sizes import size
from yaab.exceptions import ThreadBusyError, ThreadStateError

RACERS = 5
MOVES = {"resume": 4, "continue": 3, "edit": 3, "prune": 2, "read": 1, "delete": 1}


def payment(saver, ledger):
    def pay(state, ctx):
        if ctx.deps == "fail":
            raise Boom
        if ctx.deps == "die":
            die()
        ledger.add(ctx.deps)
        return {"log": ["paid"]}

    return chain(draft=Logs("draft"), ask=Asks("pay?"), pay=pay, file=Logs("file")).compile(saver)


class Move(NamedTuple):
    kind: str
    name: str
    thread_id: str
    answers: dict[str, Any]
    is_async: bool = False
    at: float = 0

    def make(self, app):
        saver, thread_id = app.checkpointer, self.thread_id
        run = {"thread_id": thread_id, "deps": self.name}
        target, method, options = {
            "resume": (app, "invoke", run | {"answers": self.answers}),
            "continue": (app, "invoke", run),
            "edit": (app, "update_state", {"values": {"log": [self.name]}}),
            "prune": (saver, "prune", {"keep_last": 1}),
            "read": (saver, "history", {}),
            "delete": (saver, "delete_thread", {}),
        }[self.kind]
        call = getattr(target, f"a{method}" if self.is_async else method)
        time.sleep(max(0, self.at - time.monotonic()))
        outcome = call(**{"thread_id": thread_id} | options)
        return asyncio.run(outcome) if self.is_async else outcome


def race(parent, place, ledger):
    """Makes each move that it is told, and says whether it was accepted."""
    with place.open() as saver:
        app, move = payment(saver, ledger), parent.check_in()
        while True:
            try:
                move.make(app)
                is_accepted = True
            except (ThreadBusyError, ThreadStateError):
                is_accepted = False
            move = parent.check_in(is_accepted)


def crash(parent, place, ledger, thread_id):
    payment(place.open(), ledger).invoke(thread_id=thread_id, resume="yes", deps="die")


def prepare(app, place, ledger, thread_id, status):
    """Returns the answers that the thread takes, or took."""
    [question] = app.invoke({"original": True}, thread_id=thread_id).interrupts
    if status == "failed":
        with suppress(Boom):
            app.invoke(thread_id=thread_id, resume="yes", deps="fail")
    elif status == "crashed":
        with closing(Child(crash, place, ledger, thread_id)) as child:
            child.exit_code()
    return {question.id: "yes"}


def test_each_race_has_one_winner_and_leaves_no_thread_stuck(spawn, place, ledger, random, tally):
    racers = [spawn(race, place, ledger) for _ in range(RACERS)]
    for racer in racers:
        racer.hear()
    with place.open() as saver:
        app = payment(saver, ledger)
        for thread_id in map(str, range(size(30, 1000))):
            [status] = random.choices(["paused", "failed", "crashed"], [6, 3, 1])
            answers = prepare(app, place, ledger, thread_id, status)
            kinds = random.choices(list(MOVES), list(MOVES.values()), k=RACERS)
            start, spread = time.monotonic() + 0.002, random.choice([0, 0.001, 0.005])
            moves = [
                Move(kind, f"{kind} {n}", thread_id, answers, random.random() < 0.3, at)
                for n, kind in enumerate(kinds)
                for at in [start + random.uniform(0, spread)]
            ]
            for racer, move in zip(racers, moves, strict=True):
                racer.tell(move)
            accepted = [move for racer, move in zip(racers, moves, strict=True) if racer.hear()]
            check_outcome(app, ledger, status, moves, accepted)
            tally.update({"rounds": 1, "calls": RACERS, "refusals": RACERS - len(accepted)})
            ledger.clear()
        assert saver.threads("running") == saver.threads("abandoned") == []


def check_outcome(app, ledger, status, moves, accepted):
    thread_id, payers = moves[0].thread_id, ledger.entries()
    tried, won = (Counter(move.kind for move in some) for some in (moves, accepted))
    story = status, moves, accepted, payers
    assert len(payers) <= 1, story
    assert all(won[kind] == tried[kind] for kind in ("prune", "read", "delete")), story
    assert won["resume"] <= (status == "paused"), story

    if not tried["delete"]:
        assert set(payers) <= {move.name for move in accepted}, story
        if tried["edit"] or tried["resume" if status == "paused" else "continue"]:
            assert payers or won["edit"], story

    # No call needs to wait for a lease. After a delete, this is a new run.
    result = app.invoke(thread_id=thread_id, deps="checker")
    if result.interrupted:
        result = app.invoke(thread_id=thread_id, resume="yes", deps="checker")
    edits = {move.name for move in moves if move.kind == "edit"}
    log = result.state["log"]
    assert [entry for entry in log if entry not in edits] == ["draft", "yes", "paid", "file"], story
    assert app.checkpointer.history(thread_id)[-1][1]["state"] == result.state, story
    assert ("original" in result.state) == (not tried["delete"]), story
    landed = sorted(entry for entry in log if entry in edits)
    promised = sorted(move.name for move in accepted if move.kind == "edit")
    if tried["delete"]:
        assert set(landed) <= set(promised), story
    else:
        assert landed == promised, story
        assert len(ledger.entries()) == 1, story

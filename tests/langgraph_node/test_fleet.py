"""An agent with a real model client, in worker processes that share a real store."""

import json
import signal
import threading
from contextlib import suppress

import pytest

from tests.processes import ledger, spawn
from tests.values.libraries import service
from tests.waiting import PATIENCE, until
from yaab.exceptions import InvalidAnswerError, RunFailedError, ThreadStateError

__all__ = ["ledger", "spawn"]

APPROVE_BOTH = {"decisions": [{"type": "approve"}] * 2}


def streamed_reply(request):
    """It asks for two payments, and then repeats their results."""
    assert request["stream"]
    results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
    deltas = [{"role": "assistant", "content": text} for text in results or ["On ", "it."]]
    for index, amount in enumerate([] if results else [5, 7]):
        function = {"name": "pay", "arguments": json.dumps({"amount": amount})}
        call = {"index": index, "id": f"call_{amount}", "type": "function", "function": function}
        deltas.append({"tool_calls": [call]})
    head = {"id": "chat", "created": 1, "model": "gpt-4o", "object": "chat.completion.chunk"}
    return [
        head
        | {"choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else "stop"}]}
        for delta in [*deltas, {}]
    ]


def reject_all(request):
    return {
        "decisions": [{"type": "reject", "message": "late"} for _ in request["action_requests"]]
    }


def apps(saver, url, ledger, hangs_at=None):
    """The same agent twice. The second gives its approver no time."""
    from langchain_openai import ChatOpenAI

    from tests.langgraph_node import kit

    def pay(amount):
        ledger.add(f"begin {amount}")
        if amount == hangs_at:
            threading.Event().wait()
        ledger.add(f"paid {amount}")

    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="none")
    agent = kit.agent(pay, model=model, asks="batched")
    hasty = kit.around(agent, answer_within=0.2, default_answer=reject_all)
    return kit.around(agent).compile(saver, name="desk"), hasty.compile(saver, name="hasty")


def approve(app, question):
    with suppress(ThreadStateError):
        app.submit(thread_id="t", answers={question: APPROVE_BOTH})
        return True
    return False


def first_worker(parent, place, url, ledger):
    with place.open() as saver, apps(saver, url, ledger, hangs_at=7)[0].worker():
        parent.hear()


def second_process(parent, place, url, ledger):
    with place.open() as saver:
        app, hasty = apps(saver, url, ledger)
        parent.check_in(approve(app, parent.check_in()))
        with app.worker(), hasty.worker():
            parent.hear()


def tokens(events):
    assert "reset" not in {event.kind for event in events}
    return [event.data for event in events if event.kind == "custom"]


def test_an_agent_is_followed_approved_once_killed_and_recovered(
    kit, place, spawn, ledger, monkeypatch
):
    monkeypatch.setattr(service, "completion", streamed_reply)
    with service.serving() as model, place.open() as saver:
        first, second = (
            spawn(fn, place, model.url, ledger) for fn in (first_worker, second_process)
        )
        app, hasty = apps(saver, model.url, ledger)

        app.submit(kit.saying("Pay both bills."), thread_id="t")
        events = list(app.follow("t"))
        [question] = events[-1].data.interrupts
        assert tokens(events) == ["On ", "it."]

        with pytest.raises((InvalidAnswerError, RunFailedError), match="one decision for each"):
            app.submit(thread_id="t", answers={question.id: kit.APPROVE}).result(PATIENCE)
        assert [each.id for each in app.get_state("t").interrupts] == [question.id]

        second.hear()
        second.tell(question.id)
        assert sorted([approve(app, question.id), second.hear()]) == [False, True]

        def is_stored(text):
            return any(text in kit.texts(inner.state) for inner in app.get_state("t").subgraphs)

        until(lambda: "begin 7" in ledger.entries() and is_stored("paid 5"))
        first.kill()
        assert first.exit_code() == -signal.SIGKILL
        second.tell()
        events = list(app.follow("t", after=events[-1].cursor))
        assert tokens(events) == ["paid 5", "paid 7"]
        replies = ["On it.", "paid 5", "paid 7", "paid 5paid 7"]
        assert kit.texts(events[-1].data.state) == ["Pay both bills.", *replies]
        payments = {"begin 5": 1, "paid 5": 1, "begin 7": 2, "paid 7": 1}
        assert (ledger.counts(), len(model.requests)) == (payments, 2)

        hasty.submit(kit.saying("Pay both bills."), thread_id="late")
        until(lambda: hasty.get_state("late").status == "done")
        assert kit.texts(hasty.get_state("late").state)[-1].count("with reason: late") == 2
        [question] = next(past for past in hasty.history("late") if past.interrupts).interrupts
        with pytest.raises(ThreadStateError):
            hasty.submit(thread_id="late", answers={question.id: APPROVE_BOTH})
        assert ledger.counts() == payments

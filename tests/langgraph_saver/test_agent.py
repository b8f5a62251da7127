"""LangChain's own agent, unchanged, with a real client on a mock of OpenAI's API."""

import asyncio

import pytest

from tests.langgraph_saver.helpers import checkpointer_on, config
from tests.values.libraries import service

TOKENS = ["It is ", "paid", "."]
QUESTION = {"messages": [{"role": "user", "content": "Pay the invoice"}]}


def completion(request):
    if request["messages"][-1]["role"] == "user":
        function = {"name": "pay", "arguments": '{"amount": 100}'}
        call = {"index": 0, "id": f"call_{len(request['messages'])}", "function": function}
        deltas = [{"tool_calls": [call | {"type": "function"}]}]
    else:
        deltas = [{"content": token} for token in TOKENS]
    head = {"id": f"chat_{len(request['messages'])}", "created": 1, "model": "gpt-4o"}
    choices = [{"index": 0, "delta": {"role": "assistant"} | delta} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "stop"})
    return [head | {"object": "chat.completion.chunk", "choices": [one]} for one in choices]


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(service, "completion", completion)
    with service.serving() as server:
        yield server


def agent_on(saver, api, payments):
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_openai import ChatOpenAI

    def pay(amount: int) -> str:
        """Pay an amount."""
        payments.append(amount)
        return f"paid {amount}"

    return create_agent(
        ChatOpenAI(model="gpt-4o", base_url=api.url, api_key="none", use_responses_api=False),
        [pay],
        middleware=[HumanInTheLoopMiddleware({"pay": True})],
        checkpointer=checkpointer_on(saver),
    )


def streamed(agent, inputs):
    return [message for message, _ in agent.stream(inputs, config(), stream_mode="messages")]


async def astreamed(agent, inputs):
    return [message async for message, _ in agent.astream(inputs, config(), stream_mode="messages")]


@pytest.mark.slow
def test_an_agent_asks_is_approved_elsewhere_and_streams_its_answer(place, api):
    from langgraph.types import Command

    payments = []
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    with place.open() as one, place.open() as other, asyncio.Runner() as runner:
        first, second = agent_on(one, api, payments), agent_on(other, api, payments)
        calls = [
            lambda inputs: streamed(first, inputs),
            lambda inputs: runner.run(astreamed(second, inputs)),
        ]
        for turn, (ask, approve) in enumerate([calls, calls[::-1]]):
            ask(QUESTION)
            [question] = second.get_state(config()).interrupts
            assert question.value["action_requests"][0]["args"] == {"amount": 100}
            assert (payments, one.threads()[0].status) == ([100] * turn, "paused")

            assert [each.text for each in approve(approval) if each.text] == ["paid 100", *TOKENS]
            assert (payments, one.threads()[0].status) == ([100] * (turn + 1), "done")

        messages = first.get_state(config()).values["messages"]
    assert [each.text for each in messages] == [
        "Pay the invoice",
        "",
        "paid 100",
        "It is paid.",
    ] * 2
    assert len(api.requests[-1]["messages"]) == 7

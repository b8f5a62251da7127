import asyncio

import pytest

from tests.graphs import chain, noop
from tests.retries.clients import with_aiohttp, with_async_httpx, with_async_openai, with_httpx
from tests.retries.service import unanswered
from tests.waiting import forever, soon
from yaab.exceptions import GraphBuildError, NodeTimeoutError
from yaab.graph import RemoteRetryPolicy, RetryPolicy, StateGraph

HASTY = RemoteRetryPolicy(request_timeout=0.005, initial_retry_delay=0)


def alone(node, **options):
    graph = StateGraph().add_node("a", node, **options)
    return graph.set_entry_point("a").set_finish_point("a").compile()


async def hangs(state):
    await forever()


def test_each_attempt_of_an_async_node_gets_the_request_timeout(invoke):
    async def hangs_twice(state, ctx):
        if ctx.attempt < 3:
            await forever()
        return {"attempt": ctx.attempt}

    result = invoke(alone(hangs_twice, retry=HASTY))
    assert (result.state, result.retries) == ({"attempt": 3}, {"a": 2})


@pytest.mark.parametrize("node", [hangs, chain(inner=hangs)], ids=["function", "subgraph"])
def test_the_last_timeout_names_the_node_and_the_limit(invoke, node):
    with pytest.raises(NodeTimeoutError, match=r"'a' took more than 0\.005 s"):
        invoke(alone(node, retry=HASTY))


@pytest.mark.parametrize("client", [with_async_httpx, with_aiohttp, with_async_openai])
def test_a_request_in_flight_is_stopped_and_on_error_has_the_last_word(client):
    def give_up(state, error):
        return {"error": type(error).__name__}

    with unanswered() as url:

        async def ask(state):
            await client(url)

        policy = RemoteRetryPolicy(request_timeout=0.03, initial_retry_delay=0)
        result = alone(ask, retry=policy, on_error=give_up).invoke()
    assert (result.state, result.retries) == ({"error": "NodeTimeoutError"}, {"a": 2})


def test_a_sync_node_hands_the_timeout_to_its_client(invoke):
    def give_up(state, error):
        return {"error": type(error).__name__}

    with unanswered() as url:
        app = alone(lambda state, ctx: with_httpx(url, ctx.timeout), retry=HASTY, on_error=give_up)
        result = invoke(app)
    assert result.state["error"] in ("ConnectTimeout", "ReadTimeout")
    assert result.retries == {"a": 2}


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ({}, None),
        ({"retry": RetryPolicy()}, None),
        ({"retry": RemoteRetryPolicy()}, 600),
        ({"timeout": 900}, 900),
        ({"retry": RemoteRetryPolicy(), "timeout": 900}, 900),
    ],
)
def test_ctx_timeout_is_the_nodes_own_or_else_the_policys(invoke, options, seconds):
    async def report(state, ctx):
        return {"timeout": ctx.timeout}

    assert invoke(alone(report, **options)).state == {"timeout": seconds}


def test_a_sync_node_cannot_have_a_timeout_of_its_own():
    with pytest.raises(GraphBuildError, match="sync"):
        alone(noop, timeout=1)


def test_with_no_retries_a_node_runs_once(invoke):
    attempts = []

    def refused(state, ctx):
        attempts.append(ctx.attempt)
        raise ConnectionRefusedError

    with pytest.raises(ConnectionRefusedError):
        invoke(alone(refused, retry=RemoteRetryPolicy(max_attempts=0)))
    assert attempts == [1]


def test_a_cancelled_run_is_not_taken_for_a_timeout():
    attempts, started = [], asyncio.Event()

    async def node(state, ctx):
        attempts.append(ctx.attempt)
        started.set()
        await forever()

    async def cancel():
        run = asyncio.create_task(alone(node, retry=RemoteRetryPolicy()).ainvoke())
        await soon(started.wait())
        run.cancel()
        await soon(run)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert attempts == [1]

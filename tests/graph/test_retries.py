import asyncio
from unittest.mock import Mock

import pydantic
import pytest

from tests.graphs import AT_ONCE, Asks, Boom, Logs, as_async, chain, counter, noop, siblings
from tests.waiting import soon
from yaab.exceptions import Interrupt, YaabError
from yaab.graph import RetryPolicy


@pytest.fixture(params=["sync", "async"])
def kind(request):
    return as_async if request.param == "async" else lambda node: node


def test_the_defaults():
    policy = RetryPolicy()
    assert isinstance(policy, pydantic.BaseModel)
    assert (policy.max_attempts, policy.backoff, policy.backoff_multiplier) == (3, 0.5, 2.0)
    assert policy.retry_on == (Exception,)


@pytest.mark.parametrize(
    "field",
    [
        {"max_attempts": 0},
        {"backoff": -0.1},
        {"backoff": float("nan")},
        {"backoff_multiplier": 0.5},
        {"retry_on": ("ValueError",)},
    ],
    ids=str,
)
def test_a_field_out_of_range_is_refused(field):
    with pytest.raises(pydantic.ValidationError):
        RetryPolicy(**field)


def test_the_backoff_grows_from_the_first_failure():
    policy = RetryPolicy(backoff=0.25, backoff_multiplier=3)
    assert [policy.backoff_for(attempt) for attempt in (1, 2, 3)] == [0.25, 0.75, 2.25]


def test_sleep_goes_through_asyncio_sleep(waits):
    asyncio.run(RetryPolicy().sleep(3))
    assert waits == [2.0]


@pytest.mark.parametrize("max_concurrency", [None, 2])
@pytest.mark.parametrize("shape", [chain, siblings])
def test_a_node_is_retried_with_growing_waits(invoke, waits, kind, shape, max_concurrency):
    app = shape(a=(kind(Logs("a", failures=2)), RetryPolicy(backoff=100)), b=Logs("b")).compile()
    result = invoke(app, {}, max_concurrency=max_concurrency)
    assert (result.state["log"], result.retries) == (["a", "b"], {"a": 2})
    assert waits == [100, 200]


def test_a_patched_sleep_need_not_suspend(invoke, monkeypatch):
    async def skip(delay):
        pass

    monkeypatch.setattr(asyncio, "sleep", skip)
    app = chain(a=(Logs("a", failures=2), RetryPolicy(backoff=1000))).compile()
    assert invoke(app, {}).retries == {"a": 2}


def test_the_last_attempts_exception_propagates_with_no_wait_after_it(invoke, waits, kind):
    errors = [Boom(1), Boom(2), Boom(3)]
    app = chain(a=(kind(Mock(side_effect=errors)), RetryPolicy())).compile()
    with pytest.raises(Boom) as raised:
        invoke(app, {})
    assert raised.value is errors[2]
    assert waits == [0.5, 1.0]


@pytest.mark.parametrize(
    "policy", [None, RetryPolicy(max_attempts=1), RetryPolicy(retry_on=(KeyError, OSError))]
)
def test_a_failure_that_the_policy_does_not_cover_is_not_retried(invoke, policy):
    node = Logs("a", failures=1)
    with pytest.raises(Boom):
        invoke(chain(a=(node, policy)).compile(), {})
    assert node.calls == 1


def test_retry_on_covers_subclasses():
    node = Mock(side_effect=[ConnectionResetError, None])
    app = chain(a=(node, RetryPolicy(backoff=0, retry_on=(OSError,)))).compile()
    assert app.invoke({}).retries == {"a": 1}


def test_thousands_of_attempts_without_a_backoff_do_not_overflow():
    app = chain(a=(Logs("a", failures=1100), RetryPolicy(max_attempts=2000, backoff=0))).compile()
    assert app.invoke({}).retries == {"a": 1100}


def test_nodes_that_needed_no_retry_are_not_counted():
    assert chain(a=(noop, AT_ONCE)).compile().invoke({}).retries == {}


def test_each_visit_to_a_node_gets_all_its_attempts_and_the_counts_add_up(engine):
    graph = chain(a=(Mock(side_effect=[Boom, Boom, {"log": [1]}] * 2), AT_ONCE))
    graph.add_conditional_edges("a", lambda s: "a" if len(s["log"]) < 2 else [])
    result = graph.compile(engine=engine).invoke({})
    assert (result.retries, result.steps) == ({"a": 4}, 2)


def test_counts_carry_across_a_pause_but_not_into_a_new_run(engine, invoke):
    app = chain(a=(Logs("a", failures=2), AT_ONCE), ask=Asks("?")).compile(engine=engine)
    assert invoke(app, {}, thread_id="t").retries == {"a": 2}
    assert invoke(app, thread_id="t", resume=1).retries == {"a": 2}
    assert invoke(app, thread_id="t").retries == {"a": 2}
    assert invoke(app, {}, thread_id="t").retries == {}


@pytest.mark.parametrize("shape", [chain, siblings])
def test_counts_carry_across_a_failure(engine, invoke, shape):
    app = shape(a=(Logs("a", failures=4), AT_ONCE), b=noop).compile(engine=engine)
    with pytest.raises(Boom):
        invoke(app, {}, thread_id="t")
    assert invoke(app, thread_id="t").retries == {"a": 3}


@pytest.mark.parametrize("retry_on", [Exception, YaabError, Interrupt])
def test_an_interrupt_is_never_retried(invoke, kind, retry_on):
    node = Asks("?")
    result = invoke(chain(a=(kind(node), RetryPolicy(retry_on=(retry_on,)))).compile(), {})
    assert (result.interrupted, result.retries, node.calls) == (True, {}, 1)


def test_a_wait_can_be_cancelled_and_the_thread_continues():
    failed = asyncio.Event()

    def flaky(state):
        if not failed.is_set():
            failed.set()
            raise Boom
        return {"n": 1}

    app = chain({}, a=(flaky, RetryPolicy(backoff=1000))).compile()

    async def cancel_and_continue():
        run = asyncio.create_task(app.ainvoke({}, thread_id="t"))
        await soon(failed.wait())
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await soon(run)
        return await app.ainvoke(thread_id="t")

    assert asyncio.run(cancel_and_continue()).state == {"n": 1}


def test_retries_are_not_supersteps():
    graph = counter(1).add_node("a", Logs("a", failures=2), retry=AT_ONCE).set_entry_point("a")
    assert graph.compile().invoke({}, max_supersteps=1).steps == 1

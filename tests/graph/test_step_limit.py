import pytest

from tests.graphs import Asks, Logs, chain, counter, noop, siblings
from yaab.exceptions import StepLimitError


def test_a_run_may_use_its_whole_limit(invoke):
    assert invoke(counter(5).compile(), {}, max_supersteps=5).steps == 5


def test_the_default_limit_is_ten_thousand():
    assert counter(10_000).compile().invoke({}).steps == 10_000
    with pytest.raises(StepLimitError, match="max_supersteps"):
        counter(10_001).compile().invoke({})


def test_the_limit_is_per_call_and_the_thread_continues(saver, engine, invoke):
    ran = []
    app = counter(8, lambda s: ran.append(s["n"])).compile(saver, engine=engine)
    for inputs, reached in ({}, 3), (None, 6):
        with pytest.raises(StepLimitError):
            invoke(app, inputs, thread_id="t", max_supersteps=3)
        assert saver.get("t")[1]["state"]["n"] == reached
    assert invoke(app, thread_id="t", max_supersteps=3).steps == 8
    assert ran == list(range(8))


def test_siblings_count_as_one_step():
    app = siblings(a=noop, b=noop, c=noop).compile()
    assert app.invoke({}, max_supersteps=1).steps == 1


def test_a_resume_gets_a_limit_of_its_own():
    app = chain(a=Logs("a"), ask=Asks("?"), b=Logs("b")).compile()
    app.invoke({}, max_supersteps=2)
    assert app.invoke(resume=1, max_supersteps=2).steps == 3

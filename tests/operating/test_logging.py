import logging

from tests.graphs import AT_ONCE, Logs, chain


def test_each_retry_is_logged_without_the_errors_text(invoke, caplog):
    caplog.set_level(logging.INFO)
    invoke(chain(flaky=(Logs("secret", failures=2), AT_ONCE)).compile(), {}, thread_id="t")
    message = "node 'flaky' of thread 't' failed attempt {} with Boom; retrying in 0 s"
    assert caplog.record_tuples == [("yaab.graph", logging.INFO, message.format(n)) for n in (1, 2)]


def test_an_ordinary_run_logs_nothing(saver, caplog):
    saver.put("first", 0, {})  # A stock Redis server is reported at the first write.
    caplog.clear()
    caplog.set_level(logging.INFO)
    chain(only=Logs("a")).compile(saver).invoke({}, thread_id="t")
    assert caplog.records == []

"""A host name that has several addresses."""

from benchmarks.servers import HOST
from tests.addresses import NAME, silent
from tests.redis.servers import url_of


def test_addresses_that_refuse_stay_silent_or_are_replicas_are_passed_over(
    start, connect, prefix, run_resolving
):
    primary = start()
    port = str(primary.port)
    start("--bind", "127.0.0.4", "--port", port, "--replicaof", HOST, port)
    code = f"""
import logging
from yaab.graph import RedisSaver
logging.disable()
saver = RedisSaver({url_of(port, host=NAME)!r}, prefix={prefix!r}, timeout=3)
saver.put("t", 0, {{}})
"""
    with silent(3, primary.port):
        run_resolving(code, "2341")
    assert connect(primary.url).get("t") == (0, {})

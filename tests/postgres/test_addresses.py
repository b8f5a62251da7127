"""A host name that has several addresses."""

import pytest

from benchmarks import servers
from tests.addresses import NAME, silent
from tests.postgres.servers import sql
from yaab.graph import PostgresSaver


@pytest.fixture
def program(server, dsn, name, connect):
    connect().put("known", 0, {})
    return lambda *lines, timeout=30: "\n".join(
        [
            "import logging, sys",
            "from yaab.graph import PostgresSaver",
            "logging.basicConfig(stream=sys.stdout)",
            f"dsn = 'postgresql://postgres@{NAME}:{server.port}/postgres'",
            f"saver = PostgresSaver(dsn, table={name!r}, timeout={timeout})",
            *lines,
        ]
    )


def test_silent_addresses_are_passed_over_within_the_timeout(server, program, run_resolving):
    code = program("saver.put('t', 0, {})", "print(saver.get('t'))", timeout=2.4)
    with silent(2, server.port), silent(3, server.port), silent(4, server.port):
        assert run_resolving(code, "23451").endswith("(0, {})\n")


def test_an_address_that_refuses_is_no_outage(program, run_resolving):
    assert run_resolving(program("print(saver.get('known'))"), "21") == "(0, {})\n"


def test_a_read_only_address_serves_only_where_there_is_no_other(
    server, name, program, run_resolving
):
    with servers.postgres("-h", "127.0.0.2", "-p", str(server.port)):
        there = f"postgresql://postgres@127.0.0.2:{server.port}/postgres"
        with PostgresSaver(there, table=name) as saver:
            saver.put("known", 7, {})
        sql(there, "ALTER DATABASE postgres SET default_transaction_read_only = on")
        code = program("print(saver.get('known'))")
        assert run_resolving(code, "21") == "(0, {})\n"
        assert run_resolving(code, "23") == "(7, {})\n"

from contextlib import ExitStack
from uuid import uuid4

import pytest

from benchmarks import servers
from tests.addresses import run_resolving  # noqa: F401
from tests.postgres.servers import dsn_of, sql
from tests.processes import spawn  # noqa: F401
from tests.proxy import Proxy
from yaab.graph import PostgresSaver


@pytest.fixture(scope="package")
def server():
    """Apart from the other tests' server, since these restart it and watch its locks."""
    # No test crashes the machine, so none can tell whether the server waits for the disk.
    with servers.postgres("-F") as started:
        rules = started.directory / "data" / "pg_hba.conf"
        rules.write_text(f"host all +guarded all scram-sha-256\n{rules.read_text()}")
        sql(started.dsn, "CREATE ROLE guarded; SELECT pg_reload_conf()")
        yield started


@pytest.fixture
def dsn(server):
    server.start()
    return server.dsn


@pytest.fixture
def name():
    """For this test's table, and for its schema, role or database."""
    return f"t{uuid4().hex}"


@pytest.fixture
def connect(dsn, name):
    """Opens savers, by default on this test's tables, and closes them afterwards."""
    with ExitStack() as savers:

        def open_saver(to=dsn, **options):
            return savers.enter_context(PostgresSaver(to, **{"table": name} | options))

        yield open_saver


@pytest.fixture
def proxy(server, connect):
    """It goes before the savers close, so that none of them is left waiting in a stall."""
    with Proxy(server.port) as started:
        started.dsn = dsn_of(started.port)
        yield started

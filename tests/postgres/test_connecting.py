"""DSNs, passwords, poolers and forks."""

import asyncio
import ctypes
import os
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.servers import HOST
from tests.graphs import Boom, Gate, Logs, chain, counter
from tests.postgres.frames import database_of
from tests.postgres.servers import dsn_of, failing_pooler, pgbouncer, sql
from tests.processes import run_python
from tests.proxy import Proxy
from tests.waiting import PATIENCE
from yaab.exceptions import InvalidArgumentError, StorageError
from yaab.graph import PostgresSaver

SECRET = "hunter2"


@pytest.fixture
def guarded(server, dsn, name):
    """The DSN of a role that needs the password SECRET."""
    sql(dsn, f"CREATE ROLE {name} LOGIN IN ROLE guarded PASSWORD '{SECRET}'")
    sql(dsn, f"CREATE SCHEMA AUTHORIZATION {name}")
    return dsn_of(server.port, user=name)


@pytest.fixture(scope="module")
def pooler(server):
    with pgbouncer(server) as port:
        yield port


@pytest.fixture
def refusing_port():
    with socket.socket() as reserved:
        reserved.bind((HOST, 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def no_store(monkeypatch):
    """A DSN that slipped through must not reach whatever it happens to name."""
    monkeypatch.setattr("yaab._native_postgres.open_connector", lambda *_: pytest.fail("accepted"))


def pooled(port, password="open%20sesame", **options):
    return dsn_of(port, user=f"postgres:{password}", **options)


def everything_about(caught):
    return "".join(traceback.format_exception(caught.value)) + repr(caught.value.__context__)


def refusal(connect, dsn, **options):
    """What is raised without waiting for the timeout."""
    with pytest.raises(StorageError) as caught:
        connect(dsn, timeout=5, **options)
    assert "gave up" not in str(caught.value)
    return everything_about(caught)


@pytest.mark.parametrize(
    "malformed",
    [
        f"postgresql://me:{SECRET}%zz@{HOST}/db",
        f"postgresql://me:{SECRET}@[{HOST}/db",
        f"postgresql://me:x@{SECRET}@{HOST}/db",
        f"postgresql://me:1/{SECRET}@{HOST}/db",
        f"postgresql://me:{SECRET}%ff@{HOST}/db",
        f"postgresql://me:{SECRET}",
        f"postgresql+psycopg://me:{SECRET}@{HOST}/db",
        f"password=my {SECRET}",
        f"password={SECRET}\0",
        f"password={SECRET}\ud800",
        f"password={SECRET}".encode(),
        None,
    ],
    ids=ascii,
)
def test_a_malformed_dsn_is_refused_without_being_quoted(no_store, malformed):
    with pytest.raises(InvalidArgumentError, match="DSN is malformed") as caught:
        PostgresSaver(malformed)
    assert SECRET not in everything_about(caught)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("dbname=nowhere", 'database "nowhere" does not exist'),
        ("user=nobody", 'role "nobody" does not exist'),
        ("sslmode=sometimes", "invalid sslmode"),
        ("sslmode=require", "does not support SSL"),
    ],
)
def test_a_wrong_setting_is_reported_at_once(dsn, connect, change, reason):
    assert reason in refusal(connect, f"{dsn}?{change}")


@pytest.mark.parametrize("options", [{"password": 5}, {"password": "a\0"}, {"timeout": "1"}])
def test_a_wrong_option_is_refused(connect, options):
    with pytest.raises(InvalidArgumentError, match=next(iter(options))):
        connect(**options)


def test_lists_of_hosts_and_ports_must_match(no_store):
    with pytest.raises(InvalidArgumentError, match="differ in length"):
        PostgresSaver(f"host={HOST},{HOST} port=1,2,3")


def test_a_wrong_or_missing_password_is_reported_at_once(guarded, connect):
    wrong = f"not-{SECRET}"
    for message in (
        refusal(connect, guarded, password=wrong),
        refusal(connect, f"{guarded}?password={wrong}"),
    ):
        assert "password authentication failed" in message
        assert SECRET not in message
    assert "no password supplied" in refusal(connect, guarded)


def test_a_password_may_hold_any_character_and_outranks_the_dsns(dsn, guarded, name, connect):
    sql(dsn, f"ALTER ROLE {name} PASSWORD $$é '\\ @{SECRET}$$")
    for saver in (
        connect(f"{guarded}?password=stale", password=f"é '\\ @{SECRET}"),
        connect(guarded.replace("@", f":%C3%A9%20'%5C%20%40{SECRET}@")),
    ):
        assert saver.get("t") is None
        assert name in repr(saver)
        assert SECRET not in repr(saver)


def test_a_password_function_is_asked_for_each_connection(dsn, guarded, name, connect):
    tokens = [SECRET, "rotated"]
    saver = connect(guarded, password=lambda: tokens.pop(0))
    saver.put("t", 0, {})
    sql(
        dsn,
        f"ALTER ROLE {name} PASSWORD 'rotated';"
        f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = '{name}'",
    )
    assert saver.get("t") == (0, {})
    assert tokens == []


def test_a_password_function_that_fails_is_the_cause_of_a_storage_error(connect):
    def fail():
        raise Boom

    with pytest.raises(StorageError, match="getting the password raised Boom") as caught:
        connect(password=fail)
    assert isinstance(caught.value.__cause__, Boom)
    with pytest.raises(StorageError, match="getting the password") as caught:
        connect(password=lambda: None)
    assert "valid text" in str(caught.value.__cause__)


def test_an_unreachable_server_is_tried_until_the_timeout(connect, refusing_port):
    with pytest.raises(StorageError, match=r"refused.*gave up after 0\.1 s"):
        connect(dsn_of(refusing_port), timeout=0.1)


def test_a_full_server_is_waited_for(dsn, guarded, name, connect):
    sql(dsn, f"ALTER ROLE {name} CONNECTION LIMIT 0")
    attempts = []

    def password():
        attempts.append(SECRET)
        if len(attempts) == 3:
            sql(dsn, f"ALTER ROLE {name} CONNECTION LIMIT 1")
        return SECRET

    assert connect(guarded, password=password).get("t") is None
    assert len(attempts) == 3


@pytest.mark.parametrize("source", ["dsn", "environment"])
def test_hosts_that_refuse_or_stay_silent_are_passed_over(
    server, connect, proxy, refusing_port, monkeypatch, source
):
    proxy.stall()
    ports = [refusing_port, proxy.port, server.port]
    if source == "environment":
        monkeypatch.setenv("PGHOST", ",".join([HOST] * 3))
        monkeypatch.setenv("PGPORT", ",".join(map(str, ports)))
    saver = connect(dsn_of(*ports) if source == "dsn" else "user=postgres", timeout=3)
    assert saver.get("t") is None
    assert proxy.connections == 1


def test_a_silent_host_in_a_service_file_is_passed_over(
    server, connect, proxy, tmp_path, monkeypatch
):
    proxy.stall()
    services = tmp_path / "services"
    services.write_text(f"[app]\nhost={HOST},{HOST}\nport={proxy.port},{server.port}\n")
    monkeypatch.setenv("PGSERVICEFILE", str(services))
    assert connect("service=app user=postgres", timeout=3).get("t") is None
    assert proxy.connections == 1


@pytest.mark.parametrize("option", ["sslnegotiation=direct", "require_auth=scram-sha-256"])
def test_an_option_that_libpq_is_too_old_for_is_named(no_store, monkeypatch, option):
    monkeypatch.setattr("yaab._native_postgres.parse_dsn", lambda dsn: None)
    with pytest.raises(
        InvalidArgumentError, match=rf"{option[:12]}\w* needs libpq 1[67]"
    ) as caught:
        PostgresSaver(f"postgresql://me:{SECRET}@{HOST}/db?{option}")
    assert SECRET not in everything_about(caught)


@pytest.mark.parametrize("lets_in", [False, True])
@pytest.mark.parametrize(
    ("message", "passes"),
    [
        ("Max client connections reached", True),
        ("Couldn't connect to compute node", True),
        ("Unable to check out process from the pool due to timeout", True),
        ("Tenant or user not found", False),
        ("password authentication failed for user 'me'", False),
        ("Your project has exceeded the compute time quota.", False),
    ],
)
def test_a_hosted_poolers_errors_are_retried_if_they_pass(connect, message, passes, lets_in):
    with (
        failing_pooler(message, lets_in) as (port, attempts),
        pytest.raises(StorageError) as caught,
    ):
        connect(
            f"{dsn_of(port)}?sslmode=disable&gssencmode=disable",
            timeout=PATIENCE,
            password=lambda: SECRET if len(attempts) < 3 else None,
        )
    assert len(attempts) == (3 if passes else 1)
    assert ("getting the password" if passes else message) in str(caught.value)


def test_notices_stay_off_stderr(dsn, connect, capfd):
    connect(f"{dsn}?options=-cclient_min_messages%3Ddebug5").put("t", 0, {})
    assert capfd.readouterr() == ("", "")


def test_the_extension_loads_on_first_use_and_is_named_when_missing(dsn):
    code = f"""
import sys, yaab.graph
print("yaab._native_postgres" in sys.modules)
try:
    yaab.graph.PostgresSaver({dsn!r}).close()
except yaab.exceptions.StorageError as error:
    print(error)
"""
    assert run_python(code) == "False\n"
    assert "needs its C extension: YAAB_NO_NATIVE" in run_python(code, YAAB_NO_NATIVE="1")


def fork_behind_pythons_back(parent, dsn, table):
    connections = []
    with PostgresSaver(dsn, table=table, password=lambda: connections.append(1) or "") as saver:
        saver.put("parent", 0, {})
        for action in (saver.close, lambda: saver.put("child", len(connections), {})):
            if (pid := ctypes.PyDLL(None).fork()) == 0:
                try:
                    action()
                finally:
                    os._exit(len(connections))
            parent.tell(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        return saver.get("child"), len(connections)


def test_a_fork_that_skips_pythons_hooks_leaves_the_parents_connection_alone(dsn, name, spawn):
    child = spawn(fork_behind_pythons_back, dsn, name)
    assert [child.hear(), child.hear()] == [1, 2]
    assert child.hear() == ((1, {}), 1)


def test_savers_that_share_a_poolers_connections_never_get_each_others_statements(
    name, connect, pooler
):
    def work(number):
        app = counter(30).compile(connect(pooled(pooler), table=f"{name}_{number}"))

        async def many():
            return await asyncio.gather(*(app.ainvoke({}, thread_id=f"{n}") for n in range(10)))

        results = [app.invoke({"by": number}, thread_id="t"), *asyncio.run(many())]
        return {result.state["n"] for result in results}, app.checkpointer.get("t")[1]["state"]

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(work, range(4)))
    assert [(counts, state["by"]) for counts, state in outcomes] == [({30}, n) for n in range(4)]
    session = "SELECT current_setting('enable_seqscan'), count(*) FROM pg_prepared_statements"
    assert [sql(pooled(pooler), session) for _ in range(2)] == ["on|0"] * 2


def test_the_server_does_not_compile_a_scan_that_has_no_index_to_use(connect):
    explain = "EXPLAIN SELECT count(*) FROM pg_catalog.pg_am WHERE amtype::text = 'i'"
    plan = "\n".join(line for (line,) in database_of(connect()).connector.run([(explain, ())]))
    assert "Seq Scan" in plan
    assert "JIT" not in plan


@pytest.mark.parametrize("side", ["client", "server"])
def test_a_run_outlasts_a_pooled_connection_dropped_during_a_slow_node(dsn, connect, pooler, side):
    gate, after = Gate(), Logs("after")
    with Proxy(pooler) as proxy:
        app = chain(gate=gate, after=after).compile(connect(pooled(proxy.port)))
        with gate.holding(app.invoke, {}, thread_id="t") as outcome:
            if side == "client":
                proxy.drop_connections()
            else:
                ours = "FROM pg_stat_activity WHERE application_name = 'yaab'"
                assert "t" in sql(dsn, f"SELECT pg_terminate_backend(pid) {ours}")
    assert outcome.result().state["log"] == ["gate", "after"]
    assert after.calls == 1


def test_a_poolers_refusals_are_reported_at_once(connect, pooler):
    assert "authentication failed" in refusal(connect, pooled(pooler, password="wrong"))
    assert "startup parameter" in refusal(connect, f"{pooled(pooler)}?options=-cjit%3Doff")
    assert "no such database" in refusal(connect, pooled(pooler, database="nowhere"))

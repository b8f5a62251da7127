"""URLs, `client=`, users and passwords."""

import asyncio
import re
import socket
import traceback
from pathlib import Path
from unittest.mock import Mock

import pytest
import redis
import redis.asyncio
import redis.sentinel

from benchmarks.servers import HOST
from tests.graphs import Boom, Logs, chain, counter
from tests.processes import run_python
from tests.redis.frames import database_of, frames, listed, write
from tests.redis.servers import admin, ask, tls_port, url_of
from yaab._reference.frame import Kind, name_of, seal
from yaab.exceptions import InvalidArgumentError, StorageError
from yaab.graph import RedisSaver

SECRET = "hunter2"


def all_that_shows(error):
    chain = []
    while error is not None:
        chain += [repr(error), *traceback.format_exception_only(error)]
        error = error.__cause__ or error.__context__
    return "\n".join(chain)


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind((HOST, 0))
        yield reserved.getsockname()[1]


@pytest.mark.parametrize(
    "url",
    [
        None,
        "",
        f"{HOST}:1",
        f"redis:{SECRET}",
        f"http://:{SECRET}@{HOST}:1",
        f"redis://:{SECRET}@{HOST}:0",
        f"redis://:{SECRET}@{HOST}:99999",
        f"redis://:{SECRET}@{HOST}:1/first",
        f"redis://:{SECRET}@[::1:1",
        f"redis://:{SECRET}/x@{HOST}:1",
        f"redis://:1#{SECRET}@{HOST}:1",
        f"redis://:1?{SECRET}@{HOST}:1",
        f"redis://:1?{SECRET}=x@{HOST}:1",
        f"redis://:{SECRET}%00@{HOST}:1",
        f"redis://a%20b:{SECRET}@{HOST}:1",
        f"redis://:{SECRET}@{HOST}:1?ssl_cert_reqs=required",
        f"rediss://:{SECRET}@{HOST}:1?ssl_cert_reqs=sometimes",
        f"rediss://:{SECRET}@{HOST}:1?ssl_ca_certs=/no/such/file",
        f"rediss://:{SECRET}@{HOST}:1?ssl_validate_ocsp=true",
        f"unix://:{SECRET}@",
    ],
)
def test_a_bad_url_is_refused_at_once_without_its_password(url):
    with pytest.raises(InvalidArgumentError) as caught:
        RedisSaver(url)
    assert SECRET not in all_that_shows(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        {"prefix": None},
        {"prefix": "\ud800"},
        {"ttl_seconds": 0},
        {"ttl_seconds": float("inf")},
        {"ttl_seconds": "1"},
        {"timeout": "1"},
        {"password": 7},
        {"password": f"{SECRET}\ud800"},
        {"client": object()},
    ],
)
def test_a_bad_option_is_refused(options, closed_port):
    with pytest.raises(InvalidArgumentError) as caught:
        RedisSaver(url_of(closed_port), **options)
    assert SECRET not in all_that_shows(caught.value)


def test_an_unreachable_server_is_reported_at_first_use(connect, closed_port):
    saver = connect(url_of(closed_port, f"me:{SECRET}@"), timeout=0.05)
    with pytest.raises(StorageError, match=rf"{HOST}:{closed_port}.*refused.*gave up") as caught:
        saver.get("t")
    assert SECRET not in all_that_shows(caught.value) + repr(saver)


def test_without_the_extension_the_error_says_what_to_do(closed_port):
    code = f"""
from yaab.exceptions import StorageError
from yaab.graph import RedisSaver
try:
    RedisSaver({url_of(closed_port)!r})
except StorageError as error:
    print(error)
"""
    assert "unset that variable" in run_python(code, YAAB_NO_NATIVE="1")


def test_the_url_picks_the_database_again_after_a_reconnect(connect, start):
    server = start()
    saver = connect(f"redis://{HOST}:{server.port}/3?client_name=worker&socket_timeout=1")
    saver.put("t", 1, {})
    assert ask(server, "CLIENT", "KILL", "TYPE", "normal") == 1
    assert saver.get("t") == (1, {})
    assert re.search(rb"name=worker .*db=3", ask(server, "CLIENT", "LIST"))
    assert connect(server.url).get("t") is None


@pytest.mark.parametrize(("login", "password"), [(":p%40ss%20w@", None), (":old@", "p@ss w")])
def test_a_password_comes_from_the_url_or_the_option(connect, start, login, password):
    saver = connect(url_of(start("--requirepass", "p@ss w").port, login), password=password)
    saver.put("t", 1, {})
    assert saver.get("t") == (1, {})


@pytest.mark.parametrize(
    ("arguments", "password", "message"),
    [
        (["--requirepass", "right"], SECRET, "refused the user name or the password"),
        (["--requirepass", "right"], None, "NOAUTH"),
        # This server's error quotes the arguments of the command that it does not know.
        (["--rename-command", "AUTH", "OTHER"], SECRET, "refused the user name or the password"),
    ],
)
def test_a_failed_login_is_not_retried_or_echoed(connect, start, arguments, password, message):
    with pytest.raises(StorageError, match=message) as caught:
        connect(start(*arguments).url, password=password).get("t")
    assert "gave up" not in str(caught.value)
    assert SECRET not in all_that_shows(caught.value)


def test_a_password_function_is_called_for_each_connection(connect, start):
    server, tokens = start(), ["first", "second"]
    ask(server, "ACL", "SETUSER", "app", "on", ">first", "~*", "+@all")
    saver = connect(url_of(server.port, "app@"), password=lambda: tokens.pop(0))
    saver.put("t", 1, {})
    ask(server, "ACL", "SETUSER", "app", "resetpass", ">second")
    assert ask(server, "CLIENT", "KILL", "USER", "app") == 1
    assert saver.get("t") == (1, {})
    assert tokens == []


def test_a_failing_password_function_is_the_cause_of_a_storage_error(connect, redis_server):
    def fail():
        raise Boom

    for function, cause in (fail, Boom), (lambda: None, InvalidArgumentError):
        with pytest.raises(StorageError, match="getting the password") as caught:
            connect(redis_server.url, password=function).get("t")
        assert isinstance(caught.value.__cause__, cause)


def test_a_password_function_that_exits_fails_only_its_own_call(connect, start):
    server = start("--requirepass", SECRET)
    app = chain(a=Logs("a")).compile(
        connect(url_of(server.port), password=Mock(side_effect=[SystemExit, SECRET]))
    )
    with pytest.raises(StorageError, match="SystemExit"):
        asyncio.run(app.ainvoke({}, thread_id="t"))
    assert asyncio.run(app.ainvoke({}, thread_id="t")).state == {"log": ["a"]}


def test_the_documented_acl_rules_are_enough(connect, start):
    page = (Path(__file__).parents[2] / "docs/redis.md").read_text()
    rules = re.search(r"```text\n(ACL SETUSER.*?)```", page, re.DOTALL)[1].split()
    server = start()
    ask(server, *rules)
    url = url_of(server.port, "yaab:secret@").replace("/0", "/1")
    for ttl_seconds in (100, None):
        saver = connect(url, prefix="yaab:checkpoint", ttl_seconds=ttl_seconds)
        assert counter(3).compile(saver).invoke({}, thread_id="t").state["n"] == 3
    database = database_of(connect(url, prefix="yaab:checkpoint", ttl_seconds=100))
    chains = {f"u{number}": frames(2, mark=number) for number in range(200)}
    assert all(database.commit([write(*item) for item in chains.items()]))
    name = name_of(chains["u0"][1])
    assert database.trim("u0", 2, name, seal(Kind.BASE, name, {}))
    with admin(server, db=1) as client:
        client.hset("yaab:checkpoint:old", "1", "AAAA")
    assert database.read([("old", None, False)])[0][0] == [bytes(3)]
    assert database.delete("old", 0)
    assert len(listed(database)) == 201
    assert database.commit([write("u1", frames(1, chains["u1"][1]), "running", if_lapsed=True)])[0]
    assert database.renew([("u1", "", 1000)]) == [True]
    assert ask(server, "ACL", "LOG") == []


def test_a_user_who_may_not_ask_the_time_goes_by_the_local_clock(connect, start):
    server = start()
    ask(server, "ACL", "SETUSER", "app", "on", "nopass", "~*", "+@all", "-time")
    database = database_of(connect(url_of(server.port, "app@")))
    database.commit([("t", tuple(frames(1)), "running", 0, 3_600_000, "me", None, False)])
    [row] = database_of(connect(server.url)).threads(None, None, 1)
    assert 3_500_000 < row[5] <= 3_600_000


def test_a_user_without_a_needed_command_changes_nothing(connect, start):
    server = start()
    connect(server.url).put("t", 1, {})
    ask(server, "ACL", "SETUSER", "app", "on", "nopass", "~*", "+@all", "-hset")
    with pytest.raises(StorageError, match=r"can't run|no permissions"):
        connect(url_of(server.port, "app@")).put("t", 2, {"frontier": ["a"]})
    saver = connect(server.url)
    assert saver.history("t") == [(1, {})]
    assert listed(database_of(saver), "paused") == []
    assert listed(database_of(saver), "done") == ["t"]


@pytest.mark.parametrize("library", [redis, redis.asyncio])
def test_a_client_lends_its_settings(connect, start, library, authority, identity, closed_port):
    server = start("--unixsocket", "socket", *authority.server_arguments(identity))
    ask(server, "ACL", "SETUSER", "app", "on", f">{SECRET}", "~*", "+@all")
    secure, path = tls_port(server), str(server.directory / "socket")
    ask(server, "ACL", "SETUSER", "default", "off")
    login = {"username": "app", "password": SECRET, "db": 2}
    provider = redis.UsernamePasswordCredentialProvider("app", SECRET)
    ca_text = Path(authority.certificate).read_text()
    clients = [
        library.Redis(host=HOST, port=server.port, decode_responses=True, **login),
        library.Redis(host=HOST, port=server.port, db=2, credential_provider=provider),
        library.Redis(unix_socket_path=path, **login),
        library.Redis(host=HOST, port=secure, ssl=True, ssl_ca_data=ca_text, **login),
        library.from_url(f"redis://app:{SECRET}@{HOST}:{server.port}/2"),
    ]
    for step, client in enumerate(clients):
        saver = connect(url_of(closed_port), client=client)
        saver.put("t", step, {})
        assert SECRET not in repr(saver)
    assert len(connect(f"unix://app:{SECRET}@{path}?db=2").history("t")) == len(clients)


def test_client_settings_that_cannot_be_honoured_are_refused(closed_port):
    here = {"host": HOST, "port": closed_port}
    clients = {
        "SentinelManagedConnection": redis.Sentinel([(HOST, closed_port)]).master_for("main"),
        "ssl_validate_ocsp": redis.Redis(ssl=True, ssl_validate_ocsp=True, **here),
        "redis_connect_func": redis.Redis(redis_connect_func=print, **here),
        "address_remap": redis.asyncio.RedisCluster(address_remap=tuple, **here),
    }
    for setting, client in clients.items():
        with pytest.raises(InvalidArgumentError, match=setting):
            RedisSaver(url_of(closed_port), client=client)

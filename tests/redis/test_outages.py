"""Servers that restart, stall or step down, and processes that are interrupted or forked."""

import asyncio
import ctypes
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import pytest

from benchmarks.servers import HOST
from tests.graphs import counter, states
from tests.proxy import Proxy
from tests.redis.frames import database_of, frames, stored, write
from tests.redis.servers import ask, tls_port, url_of
from tests.waiting import PATIENCE, soon, until
from yaab.exceptions import StorageError
from yaab.graph import RedisSaver


def counts_to_six_through(saver, mishap):
    """Whether each step runs once and is stored once, with `mishap()` in the fourth."""
    ran = []

    def note(state):
        ran.append(state["n"])
        if state["n"] == 3:
            mishap()

    counter(6, note).compile(saver).invoke({}, thread_id="t")
    return ran == list(range(6)) and [s["n"] for s in states(saver, "t")] == list(range(7))


def test_a_run_outlasts_a_crash_of_a_server_with_an_append_only_file(connect, start):
    server = start("--appendonly", "yes", "--appendfsync", "always")
    restart = Timer(0.1, server.start)

    def crash():
        server.stop(crash=True)
        restart.start()

    assert counts_to_six_through(connect(server.url), crash)
    restart.join()


def test_a_server_that_is_still_loading_is_waited_for(connect, start):
    server = start("--key-load-delay", "2000", "--loading-process-events-interval-bytes", "1024")
    saver = connect(server.url)
    for number in range(100):
        saver.put(str(number), 1, {"noise": os.urandom(1000)})
    ask(server, "SAVE")
    server.stop()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(server.start)
        assert saver.get("99")[0] == 1
    assert b"errorstat_LOADING" in ask(server, "INFO", "errorstats")


def test_flushed_scripts_are_sent_again(connect, start):
    server = start()
    assert counts_to_six_through(connect(server.url), lambda: ask(server, "SCRIPT", "FLUSH"))


def test_a_run_follows_its_address_to_the_new_primary(connect, start):
    old = start("--repl-diskless-sync-delay", "0")
    new = start("--replicaof", HOST, str(old.port))
    until(lambda: b"master_link_status:up" in ask(new, "INFO", "replication"))

    def fail_over():
        ask(old, "SET", "caught up", 1)
        until(lambda: ask(new, "GET", "caught up"))
        ask(new, "REPLICAOF", "NO", "ONE")
        ask(old, "REPLICAOF", HOST, new.port)
        proxy.target = new.port

    with Proxy(old.port) as proxy:
        assert counts_to_six_through(connect(url_of(proxy.port)), fail_over)
        assert proxy.connections == 2


def test_a_replica_that_lags_gives_no_verdict_on_a_write(connect, start):
    server, chain = start(), frames(3)
    database = database_of(connect(server.url))
    database.commit([write("t", chain[:1])])
    with socket.create_server((HOST, 0)) as silent_primary:
        ask(server, "REPLICAOF", *silent_primary.getsockname())
        for thread_id in "t", "unknown":
            with pytest.raises(StorageError, match="READONLY") as caught:
                database.commit([write(thread_id, chain[2:])])
            assert caught.value.transient
        assert stored(database, "t") == chain[:1]
        server.stop(crash=True)


@pytest.mark.parametrize("fault", [Proxy.lose_reply, Proxy.cut_request])
def test_a_write_in_doubt_is_stored_once(connect, proxy, fault):
    assert counts_to_six_through(connect(url_of(proxy.port)), lambda: fault(proxy, b"running"))
    assert proxy.connections == 2


def test_a_stalled_server_is_given_up_on_and_its_late_reply_ignored(connect, proxy):
    saver = connect(url_of(proxy.port), timeout=0.6)
    saver.put("a", 1, {})
    saver.put("b", 2, {})
    proxy.stall()
    with pytest.raises(StorageError, match=r"did not answer in time \(gave up after 0.6 s\)"):
        saver.get("a")
    proxy.resume()
    assert saver.get("b") == (2, {})


def test_a_server_that_stops_reading_is_given_up_on(connect, proxy):
    saver = connect(url_of(proxy.port), timeout=0.6)
    saver.put("t", 1, {})
    proxy.stall()
    with pytest.raises(StorageError, match="did not answer in time"):
        saver.put("t", 2, {"blob": bytes(30_000_000)})


def test_what_is_no_redis_server_is_reported(connect):
    with socket.create_server((HOST, 0)) as listener, ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(connect(url_of(listener.getsockname()[1])).get, "t")
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            with pytest.raises(StorageError, match="does not speak"):
                outcome.result(PATIENCE)


def read_until_interrupted(parent, url, prefix):
    with RedisSaver(url, prefix=prefix, timeout=10 * PATIENCE) as saver:
        saver.put("a", 1, {})
        saver.put("b", 2, {})
        parent.check_in()
        with pytest.raises(KeyboardInterrupt):
            saver.get("a")
        parent.check_in()
        return saver.get("b")


def test_ctrl_c_ends_a_wait_and_leaves_the_saver_usable(spawn, proxy, prefix):
    child = spawn(read_until_interrupted, url_of(proxy.port), prefix)
    child.hear()
    proxy.stall()
    child.tell()
    assert proxy.holding.wait(PATIENCE)
    child.signal(signal.SIGINT)
    child.hear()
    proxy.resume()
    child.tell()
    assert child.hear() == (2, {})


def test_a_run_that_waits_on_a_stalled_server_can_be_cancelled(connect, proxy):
    saver = connect(url_of(proxy.port), timeout=10 * PATIENCE)
    stalls = [proxy.stall]
    app = counter(6, lambda state: stalls.pop()() if stalls else None).compile(saver)

    async def cancel():
        run = asyncio.create_task(app.ainvoke({}, thread_id="t"))
        assert await asyncio.to_thread(proxy.holding.wait, PATIENCE)
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            await soon(run)

    try:
        asyncio.run(cancel())
    finally:
        proxy.resume()
    until(lambda: saver.get("t")[1]["status"] == "cancelled")
    assert app.invoke(thread_id="t").state["n"] == 6


def test_closing_during_a_write_ends_it_with_an_error(connect, proxy, redis_server):
    saver = connect(url_of(proxy.port), timeout=1.5)
    saver.put("t", 1, {})
    proxy.stall()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(saver.put, "t", 2, {})
        assert proxy.holding.wait(PATIENCE)
        saver.close()
        with pytest.raises(StorageError, match="closed"):
            writing.result(PATIENCE)
    assert connect(redis_server.url).history("t") == [(1, {})]


def write_to_a_dead_connection(parent, url):
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with RedisSaver(url) as saver:
        saver.put("t", 1, {})
        parent.check_in()
        saver.put("t", 2, {"blob": bytes(20_000_000)})
        return saver.get("t")[0]


@pytest.mark.parametrize("scheme", ["redis", "rediss"])
def test_a_dead_connection_raises_no_sigpipe(spawn, start, authority, identity, scheme):
    server = start(*authority.server_arguments(identity))
    secure = url_of(tls_port(server), scheme="rediss", ssl_ca_certs=authority.certificate)
    child = spawn(write_to_a_dead_connection, secure if scheme == "rediss" else server.url)
    child.hear()
    assert ask(server, "CLIENT", "KILL", "TYPE", "normal") == 1
    child.tell()
    assert child.hear() == 2


def fork_behind_pythons_back(parent, url, prefix):
    with RedisSaver(url, prefix=prefix) as saver:
        saver.put("parent", 1, {})
        if (pid := ctypes.PyDLL(None).fork()) == 0:
            try:
                saver.put("child", 2, {})
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        return saver.get("parent"), saver.get("child")


def test_a_child_forked_without_hooks_makes_its_own_connection(spawn, proxy, prefix):
    child = spawn(fork_behind_pythons_back, url_of(proxy.port), prefix)
    assert child.hear() == ((1, {}), (2, {}))
    assert proxy.connections == 2


def open_descriptors():
    names = os.listdir("/proc/self/fd")
    return {int(name) for name in names if os.path.exists(f"/proc/self/fd/{name}")}


def watch_descriptors(parent, url):
    before = open_descriptors()
    with RedisSaver(url) as saver:
        saver.get("t")
        inheritable = [os.get_inheritable(number) for number in open_descriptors() - before]
    return inheritable, open_descriptors() - before


def test_the_socket_is_closed_on_exec_and_by_close(spawn, redis_server):
    assert spawn(watch_descriptors, redis_server.url).hear() == ([False], set())

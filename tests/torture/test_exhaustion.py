"""A full disk, a file that cannot be written, a full server, and no descriptors left."""

import os
import resource
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from benchmarks import servers
from tests.entry_points import ainvoke
from tests.graphs import Logs, as_async, chain
from tests.postgres.servers import sql
from tests.redis.servers import ask
from tests.savers.taps import Tap
from tests.torture.orders import Orders
from tests.torture.sizes import size
from yaab.exceptions import StorageError
from yaab.graph import RedisSaver, SQLiteSaver

NOBODY = 65534


@pytest.fixture(params=[True, False], ids=["native", "reference"])
def is_native(request):
    return request.param


def open_file(path, is_native):
    with patch("yaab._storage.backends.sqlite.saver.native_is_safe", lambda: is_native):
        return SQLiteSaver(path)


@contextmanager
def limited(kind, limit):
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, before)


def fill_the_disk(parent, path, is_native, orders, room):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with open_file(path, is_native) as saver:
        app = orders.compile(saver)
        with (
            limited(resource.RLIMIT_FSIZE, room),
            pytest.raises(StorageError, match=r"SQLiteSaver.*disk"),
        ):
            orders.finish(app)
        orders.keep(saver.get("t"))
        return orders.finish(app)


def test_a_full_disk_stops_a_run_until_there_is_room(
    spawn, tmp_path, ledger, random, tally, is_native
):
    unbroken = Orders(ledger).unbroken()
    for number in range(size(2, 50)):
        orders, room = Orders.any(random, ledger), random.randrange(40_000, 300_000)
        child = spawn(fill_the_disk, tmp_path / f"{number}.db", is_native, orders, room)
        assert child.hear() == unbroken, orders
        orders.audit()
        tally["full disks"] += 1


def write_without_the_right(parent, path, is_native):
    node = Logs("a")
    with open_file(path, is_native) as saver:
        saver.put("t", 1, {"n": 1})
    path.chmod(0o444)
    if os.geteuid() == 0:  # Root may write to any file.
        os.seteuid(NOBODY)
    with open_file(path, is_native) as saver:
        for write in (
            lambda: saver.put("t", 2, {}),
            lambda: saver.delete_thread("t"),
            lambda: chain(a=node).compile(saver).invoke({}, thread_id="new"),
        ):
            with pytest.raises(StorageError, match=r"readonly database$"):
                write()
        return saver.history("t"), node.calls


def test_a_read_only_file_is_read_and_refuses_writes_at_once(spawn, is_native):
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        child = spawn(write_without_the_right, Path(name, "threads.db"), is_native)
        assert child.hear() == ([(1, {"n": 1})], 0)


def run_out_of_room(saver, ledger, random, tally, fill, empty, message):
    unbroken, calls_left = Orders(ledger).unbroken(), [0]

    def fill_when_due():
        calls_left[0] -= 1
        if calls_left[0] == 0:
            fill()

    Tap(saver, before=fill_when_due)
    for thread_id in map(str, range(size(2, 50))):
        orders, calls_left[0] = Orders.any(random, ledger), random.randrange(1, 20)
        app = orders.compile(saver)
        with pytest.raises(StorageError, match=message):
            orders.finish(app, thread_id)
        orders.keep(saver.get(thread_id))
        empty()
        assert orders.finish(app, thread_id) == unbroken, orders
        orders.audit()
        tally["refusals"] += 1


def test_redis_out_of_memory_stops_a_run_until_there_is_room(ledger, random, tally):
    with servers.redis() as server, RedisSaver(server.url) as saver:
        run_out_of_room(
            *(saver, ledger, random, tally),
            fill=lambda: ask(server, "CONFIG", "SET", "maxmemory", 1),
            empty=lambda: ask(server, "CONFIG", "SET", "maxmemory", 0),
            message="OOM",
        )


def test_a_postgres_that_reports_a_full_disk_stops_a_run_until_there_is_room(
    new_place, ledger, random, tally
):
    place = new_place("postgres")
    [dsn], table = place.arguments, place.options["table"]
    trigger = f"full_disk AFTER INSERT ON {table}_records EXECUTE FUNCTION {table}_full()"
    with place.open(timeout=5) as saver:
        sql(
            dsn,
            f"CREATE FUNCTION {table}_full() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN RAISE disk_full; END'",
        )
        run_out_of_room(
            *(saver, ledger, random, tally),
            fill=lambda: sql(dsn, f"CREATE TRIGGER {trigger}"),
            empty=lambda: sql(dsn, f"DROP TRIGGER full_disk ON {table}_records"),
            message="disk_full",
        )


def run_out_of_descriptors(parent, place):
    with place.open() as saver:
        app = chain(a=Logs("a"), b=as_async(Logs("b"))).compile(saver)
        # Not with invoke, whose event loop would be kept for the next call.
        ainvoke(app, {}, thread_id="warm-up")
        with (
            limited(resource.RLIMIT_NOFILE, 3),
            pytest.raises(OSError, match="Too many open files") as kept,
        ):
            app.invoke({}, thread_id="t")
        assert "new_event_loop" in [entry.name for entry in kept.traceback]
        return app.invoke(thread_id="t").state["log"], kept.type


def test_a_run_that_cannot_make_an_event_loop_gives_up_its_thread(spawn, new_place):
    assert spawn(run_out_of_descriptors, new_place("sqlite")).hear() == (["a", "b"], OSError)

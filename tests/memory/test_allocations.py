"""Each allocation fails in turn. A call raises or is right, and leaves nothing behind."""

import gc
import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from random import Random
from unittest.mock import patch

import pytest

from benchmarks import servers
from tests.memory import trials
from tests.memory.allocator import Allocator
from tests.redis.servers import Authority, tls_port, url_of
from tests.stores import Place
from tests.torture.sizes import SEED, size
from tests.upstream.dumps import DUMPS, restore, write_rows
from yaab.exceptions import YaabError

pytestmark = pytest.mark.timeout(size(300, 3600))

SWEEPS = 3
ALL_THE_REST = 2**31


def outcome(allocator, call, first, last):
    """The result, and whether the failure came out of a function written in Python."""
    # This empties the interpreter's free lists, which would spare the call many allocations.
    gc.collect()
    try:
        return allocator.call_refusing(call, first, last), False
    except (MemoryError, YaabError) as error:
        return trials.FAILED, getattr(error.__traceback__, "tb_next", None) is not None
    except SystemError as error:
        # CPython loses an exception if it has no memory to unwind such a function.
        if not str(error).startswith(("<function ", "error return without exception")):
            raise
        return trials.FAILED, True


def attempt(allocator, trial, first, last):
    """Whether the call failed, and whether it did so in Python."""
    steps = trial()
    try:
        result, in_python = outcome(allocator, next(steps), first, last)
        with suppress(StopIteration):
            steps.send(result)
    except Exception as error:
        error.add_note(f"in {trial}, refusing allocations {first} to {last}")
        raise
    return result is trials.FAILED, in_python


def blocks_leaked(allocator, trial, numbers):
    """A cache may fill in one sweep. A leak shows in all of them."""
    for _ in range(SWEEPS):
        before = allocator.blocks_in_use()
        for number in numbers:
            attempt(allocator, trial, number, number)
            attempt(allocator, trial, number, ALL_THE_REST)
        attempt(allocator, trial, 0, 0)
        if (leaked := allocator.blocks_in_use() - before) <= 0:
            return 0
    return leaked


def refuse_in_turn(allocator, trial, most):
    """How many allocations were refused, how many calls failed, and how many blocks leaked."""
    for _ in range(2):
        attempt(allocator, trial, 0, 0)
    numbers = range(1, allocator.counter("allocations") + 1)
    numbers = sorted(Random(SEED).sample(numbers, min(most, len(numbers))))
    failures, in_c = 0, []
    for number in numbers:
        failed, in_python = attempt(allocator, trial, number, number)
        failures += failed
        # CPython itself leaks on some of those paths, as when it has no memory for `[*items]`.
        if in_python:
            attempt(allocator, trial, number, ALL_THE_REST)
        else:
            in_c.append(number)
    return len(numbers), failures, blocks_leaked(allocator, trial, in_c)


def try_all(all_trials, most):
    allocator = Allocator()
    return [(repr(trial), *refuse_in_turn(allocator, trial, most)) for trial in all_trials]


def try_database(place, names, most):
    extension = import_module(f"yaab._native_{place.kind}")
    with patch.object(extension, "open_connector", wraps=extension.open_connector) as spy:
        place.open().close()
    on_it = trials.DatabaseTrials(place, partial(extension.open_connector, *spy.call_args.args))
    return try_all([getattr(on_it, name) for name in names], most)


def check(outcomes):
    names, refused, failures, leaked = zip(*outcomes, strict=True)
    print(f"{sum(refused)} allocations refused in {len(names)} calls")
    assert sum(failures) > sum(refused) / 4
    assert [name for name, blocks in zip(names, leaked, strict=True) if blocks] == []


def test_the_engine(watched):
    check(watched(try_all, trials.ENGINE, size(30, sys.maxsize)))


def test_the_cipher(watched):
    check(watched(try_all, [trials.encrypt_and_decrypt], sys.maxsize))


def test_the_memory_store(watched):
    check(watched(try_all, trials.MEMORY_STORE, sys.maxsize))


def test_a_database(watched, place, monkeypatch):
    # MIT Kerberos, which libpq asks for a ticket, crashes if one of its allocations fails.
    monkeypatch.setenv("PGGSSENCMODE", "disable")
    restore(place, DUMPS["upstream"])
    write_rows(place, [("old", 3, trials.UPSTREAM_BLOB)])
    names = "open", "connect", "append", "commit", "read", "list", "trim", "delete"
    names += "read_long", "finish_nonblocking", "renew"
    check(watched(try_database, place, names, size(8, sys.maxsize)))


def test_connecting_to_a_named_redis_with_tls(watched, tmp_path):
    authority = Authority(tmp_path)
    identity = authority.issue("server", "DNS:localhost")
    with servers.redis(*authority.server_arguments(identity)) as server:
        url = url_of(tls_port(server), scheme="rediss", host="localhost", ssl_cert_reqs="none")
        check(
            watched(try_database, Place("redis", "RedisSaver", (url,)), ["connect"], size(8, 200))
        )


def test_learning_a_redis_cluster(watched, redis_cluster):
    place = Place("redis", "RedisSaver", (redis_cluster.url,), {"prefix": "allocations"})
    check(watched(try_database, place, ["list_first"], size(8, sys.maxsize)))

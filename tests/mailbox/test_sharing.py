"""Mailboxes among processes, through lost replies, and as a store is copied, expires or moves."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

import pytest

from tests.cli.commands import at
from tests.mailbox.boxes import FIRST, Box, a_post, record
from tests.postgres.servers import dsn_of, open_transaction
from tests.processes import release_together
from tests.proxy import Proxy
from tests.redis.frames import database_of
from tests.redis.servers import ask, url_of
from tests.stores import SERVED
from tests.waiting import until
from yaab._storage.durable_mailbox import EXPORT
from yaab._storage.mailbox import Posted, Verdict
from yaab.cli import main

pytestmark = pytest.mark.slow

THREADS = [f"t{number}" for number in range(12)]


def post_and_serve(parent, place, name):
    """Makes each thread unless a rival has, and posts to it. In between it is a worker."""
    with place.open() as saver:
        box, created, served = Box(saver), [], []
        box.lanes()
        parent.check_in()
        for thread_id in THREADS:
            created.append(box.create(thread_id, b"first", 1, keys=[b"same"]))
            assert box.post(thread_id, name, 1).verdict is Verdict.STORED
            for taken, mail in box.take(9, count=3, hold_ms=10**9).items():
                served += [(taken, mail.version, entry.position) for entry in mail.entries]
                box.plan(taken, None, mail.version, [entry.position for entry in mail.entries])
        return created, served


def test_processes_that_race_lose_no_entry_and_no_wake_up(place, spawn):
    children = [spawn(post_and_serve, place, b"%d" % number) for number in range(3)]
    release_together(children)
    created, served = zip(*[child.hear() for child in children], strict=True)
    for outcomes in zip(*created, strict=True):
        assert sorted(outcomes) == [
            Posted(Verdict.STORED, 1),
            *[Posted(Verdict.DUPLICATE, 1, 1)] * 2,
        ]
    takes = Counter(each for one in served for each in one)
    assert set(takes.values()) == {1}
    with place.open() as saver:
        left = Box(saver).take(9).items()
    seen = {(thread_id, position) for thread_id, _, position in takes}
    seen |= {(thread_id, entry.position) for thread_id, mail in left for entry in mail.entries}
    assert seen == {(thread_id, position) for thread_id in THREADS for position in range(1, 5)}


@pytest.mark.parametrize("kind", SERVED)
def test_a_post_whose_reply_is_lost_is_stored_once(request, new_place, kind):
    place = new_place(kind)
    with Proxy(request.getfixturevalue(f"{kind}_server").port) as proxy:
        place.arguments = ((dsn_of if kind == "postgres" else url_of)(proxy.port),)
        with place.open() as saver:
            box = Box(saver)
            box.create("warm")
            is_lost = proxy.lose_reply(b"the body")
            assert box.create("t", b"the body") == Posted(Verdict.DUPLICATE, 1, 0)
            assert (is_lost.is_set(), box.bodies("t")) == (True, [b"the body"])


@contextmanager
def post_held_up_by(obstacle, box, other):
    """Posts to "t", and in the same batch to `other`, which gets through."""
    with ThreadPoolExecutor(1) as pool, obstacle:
        posts = [box.mailbox.post(a_post(each, b"late")) for each in ("t", other)]
        posted = pool.submit(lambda: box.at_once(posts)[0])
        until(lambda: b"late" in box.bodies(other))
        yield posted
        assert not posted.done()


@pytest.mark.parametrize(
    ("holding", "due"),
    [
        ("SELECT FROM {}_agenda WHERE due = 1 FOR UPDATE", 1),
        ("INSERT INTO {0}_agenda SELECT id FROM {0}_threads WHERE thread_id = ''t''", None),
    ],
)
def test_a_locked_row_holds_up_only_its_own_post(new_place, holding, due):
    place = new_place("postgres")
    statement = holding.format(place.options["table"]).replace("SELECT FROM", "PERFORM FROM")
    with place.open() as saver:
        box = Box(saver)
        saver.put("t", 0, {})
        box.plan("t", due)
        box.create("u", due=2)
        lock = open_transaction(*place.arguments, f"DO 'BEGIN {statement}; END'")
        with post_held_up_by(lock, box, "u") as posted:
            assert (box.bodies("u"), list(box.take(9))) == ([b"", b"late"], ["u"])
        assert posted.result() == Posted(Verdict.STORED, 1)


def test_a_thread_with_a_ttl_outlives_its_timer(new_place, redis_server):
    with new_place("redis").open(ttl_seconds=100) as saver:
        box, clock = Box(saver), saver.storage.clock
        clock.refresh().block(None)
        box.create("t", due=clock.now() + 10**9, is_urgent=True)
        assert saver.storage.store.append("t", record(FIRST), "waiting", 1)
        thread, index = database_of(saver).keys.of_thread("t")
        assert ask(redis_server, "PTTL", index) > ask(redis_server, "PTTL", thread) > 10**9
        ask(redis_server, "PEXPIRE", thread, 0)
        assert (box.take(2**52), box.lanes(), box.urgent()) == ({}, {}, [])


def test_mail_waits_while_a_slot_is_split(any_place, redis_cluster):
    @contextmanager
    def split():
        with redis_cluster.migrating(redis_cluster.slot_of(thread)) as move:
            move(thread)
            yield

    with any_place("clustered redis").open() as saver:
        box = Box(saver)
        box.create("t", b"a", 1)
        box.create("u")
        thread, _ = database_of(saver).keys.of_thread("t")
        with post_held_up_by(split(), box, "u") as posted:
            assert (box.bodies("t"), box.lanes(), box.take(9)) == ([b"a"], {"l": 1}, {})
        assert posted.result() == Posted(Verdict.STORED, 2)
        assert [entry.body for entry in box.take(9)["t"].entries] == [b"a", b"late"]


def copy(source, target):
    (store, *options), (to, *to_options) = at(source), at(target, "--to-")
    return main(["copy", store, to, *options, *to_options])


def contents(place):
    with place.open() as saver:
        return saver.storage.perform(EXPORT, ["t", "timer", "plain"])


def test_a_copy_carries_the_mailbox_and_overwrites_nothing(new_place, capsys):
    places = [new_place(kind) for kind in ("sqlite", "postgres", "redis", "sqlite")]
    with places[0].open() as saver:
        box = Box(saver)
        for thread_id in ("t", "timer", "plain"):
            saver.put(thread_id, 0, {})
        for body in (b"", b"\0b", b"c"):
            box.post("t", body, 5, keys=[body], lane="é", is_urgent=body == b"\0b")
        box.plan("timer", 7)
        for done_with in (3, 1):  # The second round brings the copies up to date.
            box.plan("t", None, remove=[done_with])
            for source, target in pairwise(places):
                assert copy(source, target) == 0
                assert contents(target) == contents(places[0])
        with places[1].open() as there:
            copied = Box(there)
            assert (copied.lanes(), copied.urgent()) == ({"é": 5, "l": 7}, ["t"])
            assert copied.post("t", keys=[b"c"]) == Posted(Verdict.DUPLICATE, 3, 1)
            assert copied.post("t", b"theirs") == Posted(Verdict.STORED, 4)
            assert copy(*places[:2]) == 0
            box.post("t", b"ours")
            assert copy(*places[:2]) == 1
            assert "different messages or requests" in capsys.readouterr().out
            assert copied.bodies("t") == [b"\0b", b"theirs"]

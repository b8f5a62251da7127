"""Leases in a thread's row, which go by the store's clock."""

import subprocess
import time
from pathlib import Path

import pytest

from tests.operating.leases import CHAIN, HOUR_MS, claim, hours_left
from tests.operating.threads import DATABASES
from tests.processes import run_python
from tests.redis.frames import database_of, frames, stored, write
from tests.waiting import until


@pytest.fixture(params=DATABASES)
def database(request, open_kind):
    return database_of(open_kind(request.param))


def test_only_the_owner_of_a_running_thread_renews_its_lease(database):
    owner = "a b:é"
    database.commit([claim("ours", CHAIN, 1, owner), claim("theirs", CHAIN, 1, f"{owner} c")])
    database.commit([write("paused", CHAIN, "paused", owner=owner)])
    ids = ["theirs", "ours", "unknown", "paused", "ours"]
    assert database.renew([(i, owner, HOUR_MS) for i in ids]) == [False, True, False, False, True]
    assert [hours_left(database, i) for i in ("ours", "theirs", "paused")] == [1, 0, 0]
    assert (database.renew([]), stored(database, "unknown")) == ([], None)


def test_a_renewal_changes_nothing_but_the_lease(database):
    database.commit([claim("t", CHAIN[:2], 1, graph="shop")])
    [row], [segment] = database.threads(None, None, 9), database.read([("t", None, False)])
    until(lambda: database.threads(None, None, 9)[0][5] < -5)
    for hours in 2, 2, 3:
        assert database.renew([("t", "me", hours * HOUR_MS)]) == [True]
        assert hours_left(database, "t") == hours
    [renewed] = database.threads(None, None, 9)
    assert (renewed[:5], renewed[6]) == (row[:5], "shop")
    assert database.read([("t", None, False)])[0][:3] == segment[:3]
    assert database.commit([claim("t", CHAIN[2:], HOUR_MS)]) == [True]
    assert hours_left(database, "t") == 1


@pytest.mark.parametrize("length", [1, 2])
def test_a_takeover_loses_to_a_renewal_that_came_after_its_read(database, length):
    takeover = claim("t", CHAIN[1 : 1 + length], HOUR_MS, "rival", graph="other", if_lapsed=True)
    database.commit([claim("t", CHAIN[:1], 1)])
    until(lambda: database.read([("t", None, False)])[0][3] <= 0)
    assert database.renew([("t", "me", HOUR_MS)]) == [True]
    assert database.commit([takeover]) == [False]
    [row] = database.threads(None, None, 9)
    assert (row[2], row[6], stored(database, "t")) == ("me", None, CHAIN[:1])

    database.renew([("t", "me", 1)])
    until(lambda: database.commit([takeover]) == [True])
    # Its own lease now lasts, and a repeat must still be recognised.
    assert database.commit([takeover, takeover]) == [True, True]
    assert database.commit([takeover]) == [True]
    assert stored(database, "t") == CHAIN[: 1 + length]
    assert database.renew([("t", "me", HOUR_MS), ("t", "rival", HOUR_MS)]) == [False, True]


def test_a_thread_that_is_new_or_has_stopped_has_no_lease_to_wait_for(database):
    assert database.commit([write("t", CHAIN[:1], "paused", if_lapsed=True)]) == [True]
    assert database.commit([claim("t", CHAIN[1:], HOUR_MS, if_lapsed=True)]) == [True]


def test_a_row_keeps_its_graph_until_a_write_names_another(database):
    names = [None, "shop", None, "", None, "'; 日本\0語 =?", None]
    chain, found = frames(2 * len(names)), []
    for at, name in enumerate(names):
        database.commit([write("one", chain[at : at + 1], graph=name)])
        database.commit([write("two", chain[2 * at : 2 * at + 2], graph=name)])
        found.append({row[6] for row in database.threads(None, None, 9)})
    assert found == [{name} for name in [None, "shop", "shop", None, None, names[5], names[5]]]


_SKEWED = """
import time
from tests.operating.leases import CHAIN, HOUR_MS, claim, hours_left
from tests.redis.frames import database_of
from tests.stores import Place
with {place!r}.open() as saver:
    database = database_of(saver)
    rivals = [claim(i, CHAIN[1:2], 1, "rival", if_lapsed=True) for i in ("held", "lapsed")]
    print(round((time.time() - {now}) / 86400), database.commit(rivals))
    database.commit([claim("claimed", CHAIN, HOUR_MS)])
    print(database.renew([("renewed", "me", HOUR_MS)]), hours_left(database, "held"))
"""


@pytest.mark.parametrize("days", [-1, 1])
@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_a_client_whose_clock_is_wrong_goes_by_the_servers(open_kind, tmp_path, kind, days):
    library, source = tmp_path / "skew.so", Path(__file__).with_name("skewed_clock.c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library], check=True)
    saver = open_kind(kind)
    database = database_of(saver)
    leases = {"held": HOUR_MS, "lapsed": 0, "renewed": 0}
    database.commit([claim(i, CHAIN[:1], lease_ms) for i, lease_ms in leases.items()])
    code = _SKEWED.format(place=saver.place, now=time.time())
    printed = run_python(code, LD_PRELOAD=str(library), SKEW_SECONDS=str(days * 86400))
    assert printed == f"{days} [False, True]\n[True] 1\n"
    assert [hours_left(database, i) for i in ("claimed", "renewed")] == [1, 1]


@pytest.mark.parametrize("days", [-1, 1])
@pytest.mark.parametrize("kind", ["sqlite", "reference sqlite"])
def test_sqlite_goes_by_its_own_clock_whatever_pythons_says(open_kind, monkeypatch, kind, days):
    """The store's clock is the host's, but tools such as freezegun change only Python's."""
    database = database_of(open_kind(kind))
    database.commit([claim("held", CHAIN[:1], HOUR_MS), claim("lapsed", CHAIN[:1], 0)])
    skewed = time.time() + days * 86400
    with monkeypatch.context() as patches:
        patches.setattr(time, "time", lambda: skewed)
        patches.setattr(time, "time_ns", lambda: int(skewed * 1e9))
        rivals = [claim(i, CHAIN[1:2], 1, "rival", if_lapsed=True) for i in ("held", "lapsed")]
        assert database.commit(rivals) == [False, True]
        assert database.renew([("lapsed", "rival", HOUR_MS)]) == [True]
    assert hours_left(database, "lapsed") == 1

"""The rules by which a limit's shares are dealt."""

from yaab._storage.shares.ledger import Ledger, Moment, Pool

LEASE = 10_000


def turn(pool, holder, now, held, wanted, capacity=4, cooling=0):
    at = Moment(holder, now, LEASE)
    pool.expire(at, cooling)
    return pool.deal(at, capacity, held, wanted)


def test_freed_shares_go_round_those_who_wait():
    pool = Pool()
    assert [turn(pool, holder, 0, 0, 4) for holder in "abc"] == [4, 0, 0]
    assert turn(pool, "a", 1, 3, 4) == 0
    assert turn(pool, "c", 2, 0, 4) == 0
    assert turn(pool, "b", 3, 0, 4) == 1
    assert turn(pool, "a", 4, 0, 4) == 1
    assert turn(pool, "c", 5, 0, 4) == 1


def test_a_waiter_that_does_not_come_for_its_share_loses_its_place():
    pool = Pool()
    assert [turn(pool, holder, 0, 0, 1, capacity=1) for holder in "ab"] == [1, 0]
    assert turn(pool, "a", 1, 0, 1, capacity=1) == 0
    assert turn(pool, "a", 3001, 0, 1, capacity=1) == 1


def test_after_an_outage_holders_have_time_to_renew():
    pool, later = Pool(), 100 * LEASE
    assert turn(pool, "live", 0, 0, 2) == turn(pool, "dead", 0, 0, 2) == 2
    assert turn(pool, "new", later, 0, 4) == 0
    turn(pool, "live", later + 1000, 2, 0)
    assert turn(pool, "new", later + 3000, 0, 4) == 2


def test_a_dead_holders_starts_may_have_been_used_until_its_lease_ended():
    pool, window = Pool(), 60_000
    assert turn(pool, "dead", 0, 0, 4, cooling=window) == 4
    times = [LEASE, LEASE + 3000, LEASE + window - 1, LEASE + window]
    assert [turn(pool, "new", now, 0, 4, cooling=window) for now in times] == [0, 0, 0, 4]


def test_each_holder_goes_by_its_own_numbers():
    pool = Pool()
    assert turn(pool, "old", 0, 0, 5, capacity=2) == 2
    assert turn(pool, "new", 0, 0, 5, capacity=5) == 3


def test_a_ledger_is_stored_whole_and_an_empty_one_is_not():
    ledger = Ledger.from_body(b"")
    assert ledger.body() == b""
    turn(ledger.seats, "a", 0, 0, 9)
    ledger.starts.cool(5)
    assert Ledger.from_body(ledger.body()) == ledger

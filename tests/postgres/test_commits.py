"""Batches, the fence and repeated writes, where sessions meet on the server."""

import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.postgres.frames import chained, database_of, frame, stored, write
from tests.postgres.servers import open_transaction, psql_command, sql, until_blocked
from yaab._reference.frame import Kind
from yaab.exceptions import StorageError

MIB = 1 << 20


def commit_patiently(saver, *writes):
    """Call again after a transient failure or while a thread is locked, as the saver does."""
    while True:
        try:
            if None not in (verdicts := database_of(saver).commit(writes)):
                return verdicts
        except StorageError as error:
            if not error.transient:
                raise


def test_a_batch_applies_as_if_in_order(connect):
    saver = connect()
    first, second, third = chained(3)
    batch = [
        (write("z", second), False),
        (write("z", first), True),
        (write("a", frame()), True),
        (write("z", frame()), False),
        (write("z", second, third), True),
        (write("z", frame(first)), False),
        (write("z", first), True),
    ]
    assert database_of(saver).commit([w for w, _ in batch]) == [accepted for _, accepted in batch]
    assert stored(saver, "z") == [first, second, third]


@pytest.mark.parametrize("size", [40, 20_000])
def test_a_repeated_write_is_recognised_however_far_a_rival_has_gone_since(connect, size):
    saver = connect()
    database = database_of(saver)
    frames = chained(300, size=size)
    writes = [write("t", *frames[:2]), write("t", frames[2]), write("t", *frames[3:])]
    assert database.commit(writes) == [True] * 3
    assert [database.commit([repeated]) for repeated in writes] == [[True]] * 3
    assert database.commit([write("t", frame(frames[1]))]) == [False]
    assert stored(saver, "t") == frames


def test_a_repeated_write_is_recognised_in_the_base_that_replaced_it(connect):
    database = database_of(connect())
    frames = chained(3)
    database.commit([write("t", *frames)])
    assert database.trim("t", 2, int.from_bytes(frames[1][-8:]), frame(frames[1], Kind.BASE))
    assert database.commit([write("t", frames[1])]) == [True]


@pytest.mark.parametrize(
    "isolation", ["read%5C%20committed", "repeatable%5C%20read", "serializable"]
)
@pytest.mark.parametrize("earlier", [0, 1])
def test_while_a_write_commits_its_twin_waits_to_be_accepted_and_its_rival_to_be_refused(
    dsn, name, connect, isolation, earlier
):
    savers = [
        connect(f"{dsn}?options=-cdefault_transaction_isolation%3D{isolation}") for _ in range(3)
    ]
    *before, ours = chained(earlier + 1)
    database_of(savers[0]).commit([write("t", old) for old in before])
    sql(
        dsn,
        f"CREATE TABLE {name}_gate ();"
        f"CREATE FUNCTION {name}_wait() RETURNS trigger LANGUAGE plpgsql"
        f" AS 'BEGIN PERFORM FROM {name}_gate; RETURN NULL; END';"
        f"CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON {name}_records"
        f" INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {name}_wait()",
    )
    twin, rival = write("t", ours), write("t", frame(*before))
    with ThreadPoolExecutor(1) as pool, open_transaction(dsn, f"LOCK {name}_gate"):
        first = pool.submit(commit_patiently, savers[0], write("t", ours))
        until_blocked(dsn, 1)
        assert database_of(savers[1]).commit([twin]) == [None]
        assert database_of(savers[2]).commit([rival]) == [None]
    assert first.result() == commit_patiently(savers[1], twin) == [True]
    assert commit_patiently(savers[2], rival) == [False]
    assert stored(savers[0], "t") == [*before, ours]


def test_overlapping_batches_never_deadlock_and_each_thread_has_one_winner(connect):
    savers = [connect() for _ in range(4)]
    heads = dict.fromkeys(f"thread {n}" for n in range(100))

    def race(saver):
        writes = [write(thread_id, frame(head)) for thread_id, head in heads.items()]
        random.shuffle(writes)
        accepted = commit_patiently(saver, *writes)
        return [(w[0], w[1][0]) for w, won in zip(writes, accepted, strict=True) if won]

    with ThreadPoolExecutor(len(savers)) as pool:
        for _ in range(10):
            winners = [winner for won in pool.map(race, savers) for winner in won]
            assert sorted(thread_id for thread_id, _ in winners) == sorted(heads)
            heads = dict(winners)


def test_the_largest_frame_comes_back(connect):
    saver = connect()
    frames = [frame(size=256 * MIB)]
    assert database_of(saver).commit([write("t", *frames)]) == [True]
    intact = stored(saver, "t") == frames
    assert intact


def test_a_batch_too_large_for_one_statement_is_still_all_or_nothing(dsn, name, connect):
    saver = connect()
    frames = chained(3, size=12 * MIB)
    batch = [write("a", *frames), write("b", frame(frame())), write("z", frame())]
    sql(dsn, f"ALTER TABLE {name}_threads ADD CONSTRAINT no_z CHECK (thread_id <> 'z')")
    with pytest.raises(StorageError, match="no_z"):
        database_of(saver).commit(batch)
    assert stored(saver, "a") is None
    sql(dsn, f"ALTER TABLE {name}_threads DROP CONSTRAINT no_z")
    for _ in range(2):
        assert database_of(saver).commit(batch) == [True, False, True]
    intact = stored(connect(), "a") == frames
    assert intact


def test_a_read_downloads_nothing_before_the_nearest_full_frame(connect, proxy):
    saver = connect(proxy.dsn)
    old = chained(20, size=50_000)
    full = frame(old[-1], Kind.FULL)
    recent = [full, *chained(3, full)]
    database_of(saver).commit([write("t", *old, *recent)])
    before = proxy.downloaded
    assert stored(saver, "t") == recent
    assert proxy.downloaded - before < 2000


def test_a_lease_is_timed_by_the_server(dsn, name, connect):
    database = database_of(connect())
    database.commit([write("t", frame(), lease_ms=3_600_000)])
    assert sql(dsn, f"SELECT date_trunc('minute', lease_until - now()) FROM {name}_threads") == (
        "00:59:00"
    )
    sql(dsn, f"UPDATE {name}_threads SET lease_until = now() - interval '1 minute'")
    assert database.read([("t", None, False)])[0][3] <= -60_000
    assert database.threads("running", None, 1)[0][5] <= -60_000


def test_a_renewal_passes_over_a_locked_row_and_extends_the_others(dsn, name, connect):
    database = database_of(connect(f"{dsn}?options=-clock_timeout%3D1000"))
    database.commit([write(thread_id, frame()) for thread_id in "abc"])
    lock = f"UPDATE {name}_threads SET step = 1 WHERE thread_id = 'b'"
    with open_transaction(dsn, lock):
        leases = [("a", "", 60_000), ("b", "", 60_000), ("b", "other", 60_000), ("c", "", 60_000)]
        assert database.renew(leases) == [True, False, False, True]
    assert [row[5] > 0 for row in database.threads(None, None, 9)] == [True, False, True]


def test_renewals_never_deadlock_with_batches(connect):
    committer, renewer = connect(), database_of(connect())
    heads = {f"thread {n:02}": frame() for n in range(100)}
    commit_patiently(committer, *(write(*item) for item in heads.items()))
    backwards = [(thread_id, "", 60_000) for thread_id in reversed(heads)]
    with ThreadPoolExecutor(1) as pool:
        for _ in range(20):
            heads = {thread_id: frame(head) for thread_id, head in heads.items()}
            renewed = pool.submit(renewer.renew, backwards)
            assert all(commit_patiently(committer, *(write(*item) for item in heads.items())))
            assert len(renewed.result()) == 100  # It passes over the rows that the batch holds.
    assert all(renewer.renew(backwards))


def test_a_takeover_that_waited_for_a_renewal_is_refused(dsn, name, connect):
    database, first = database_of(connect()), frame()
    database.commit([write("t", first)])
    takeover = ("t", (frame(first),), "running", 0, 0, "rival", None, True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(psql_command(dsn), **pipes) as renewal:
        extend = f"SELECT {name}_extend('{{t}}', '{{\"\"}}', '{{60000}}')"
        print(f"BEGIN; {extend};", file=renewal.stdin, flush=True)
        assert renewal.stdout.readline() == "t\n"
        assert database.commit([takeover]) == [None]
        print("COMMIT;", file=renewal.stdin, flush=True)
    assert database.commit([takeover]) == [False]


def test_a_takeover_too_large_for_one_statement_does_not_meet_its_own_lease(connect):
    saver, frames = connect(), chained(4, size=12 * MIB)
    database_of(saver).commit([write("t", frames[0])])
    takeover = ("t", tuple(frames[1:]), "running", 0, 60_000, "rival", None, True)
    assert database_of(saver).commit([takeover]) == [True]
    assert len(stored(saver, "t")) == 4

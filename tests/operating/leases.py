"""Claims threads in a database, and reads what is left of their leases."""

import pytest

from tests.redis.frames import frames, write
from tests.waiting import PATIENCE

HOUR_MS = 3_600_000
CHAIN = frames(4)


def claim(thread_id, chain, lease_ms, owner="me", **options):
    return write(thread_id, chain, "running", lease_ms=lease_ms, owner=owner, **options)


def hours_left(database, thread_id):
    """A read and the list must agree."""
    [segment] = database.read([(thread_id, None, False)])
    [row] = [row for row in database.threads(None, None, 99) if row[0] == thread_id]
    assert segment[3] == pytest.approx(row[5], abs=PATIENCE * 1000)
    return round(row[5] / HOUR_MS)

import pytest

from tests.graphs import invoke
from tests.mailbox.conftest import any_place, pooled_dsn
from tests.processes import ledger, spawn
from tests.redis.servers import redis_cluster
from tests.waiting import PATIENCE
from yaab._storage.shares import gate

__all__ = ["any_place", "invoke", "ledger", "pooled_dsn", "redis_cluster", "spawn"]


@pytest.fixture
def slow_starts(monkeypatch):
    """On a loaded machine, a node may note its start long after it was called."""
    monkeypatch.setattr(gate, "STARTING_MS", PATIENCE * 1000)

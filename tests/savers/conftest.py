import pytest

from tests.graphs import invoke
from tests.processes import ledger, spawn

__all__ = ["invoke", "ledger", "spawn"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "threads.db"

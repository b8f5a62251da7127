import pytest

from tests.langgraph_saver.helpers import checkpointer_on
from tests.processes import ledger, spawn

__all__ = ["ledger", "spawn"]


@pytest.fixture
def checkpointer(saver):
    """On each of the four savers."""
    return checkpointer_on(saver)


@pytest.fixture
def local(new_place):
    """A store for what does not depend on its kind."""
    return new_place("sqlite")


@pytest.fixture
def on_sqlite(local):
    with local.open() as saver:
        yield checkpointer_on(saver)

import pytest

from tests.langgraph_saver.helpers import checkpointer_on


@pytest.fixture
def checkpointer(saver):
    """On each of the four savers."""
    return checkpointer_on(saver)


@pytest.fixture
def local(new_place):
    """A store for what does not depend on its kind."""
    return new_place("sqlite")

import pytest

from yaab import _core


@pytest.fixture
def codec(engine):
    """The module of each engine."""
    return _core.choose_engine(engine)[1]

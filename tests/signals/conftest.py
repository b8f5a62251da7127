from contextlib import ExitStack

import pytest

from tests.processes import spawn  # noqa: F401


@pytest.fixture
def stack():
    with ExitStack() as made:
        yield made


@pytest.fixture
def signals_at(stack):
    """Opens a saver at a place, until the test ends. Each hears the others as a process would."""
    return lambda place, **options: stack.enter_context(place.open(**options)).storage.signals

from functools import partial

import pytest

from tests.graphs import invoke
from tests.operating.threads import DATABASES, open_kind
from tests.upstream import programs
from tests.upstream.dumps import DUMPS, restore

__all__ = ["invoke", "open_kind"]


@pytest.fixture
def release():
    """The releases differ only in how they write values, so few tests need both."""
    return "upstream"


@pytest.fixture(params=DATABASES)
def saver(request, open_kind, release):
    """On a store that upstream has filled."""
    return open_kind(request.param, partial(restore, dump=DUMPS[release]))


@pytest.fixture
def app(saver):
    return programs.approval().compile(saver)

from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.migrations.stores import KINDS, open_database
from tests.processes import spawn  # noqa: F401
from tests.redis.servers import redis_cluster  # noqa: F401


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def empty(request, new_place):
    """Makes a place of one of KINDS."""

    def make(kind):
        if kind != "redis cluster":
            return new_place(kind.removeprefix("reference "))
        url = request.getfixturevalue("redis_cluster").url
        return replace(new_place("redis"), arguments=(url,))

    return make


@pytest.fixture
def connect():
    """As `open_database`, and disconnects after the test."""
    with ExitStack() as stack:

        def make(*arguments):
            database = open_database(*arguments)
            stack.callback(database.disconnect)
            return database

        yield make

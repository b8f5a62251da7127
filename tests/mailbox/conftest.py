import pytest

from tests.postgres.servers import dsn_of, pgbouncer
from tests.processes import spawn  # noqa: F401
from tests.redis.servers import redis_cluster  # noqa: F401
from yaab._storage.backends.sqlite import saver as sqlite


@pytest.fixture(scope="package")
def pooled_dsn(postgres_server):
    with pgbouncer(postgres_server) as port:
        yield dsn_of(port, user="postgres:open%20sesame")


@pytest.fixture
def any_place(request, new_place, monkeypatch):
    """Makes a place of the usual kinds, or of three more."""

    def make(kind):
        if kind == "reference sqlite":
            monkeypatch.setattr(sqlite, "native_is_safe", lambda: False)
        place = new_place(kind.split()[-1])
        if kind == "pooled postgres":
            place.arguments = (request.getfixturevalue("pooled_dsn"),)
        elif kind == "clustered redis":
            place.arguments = (request.getfixturevalue("redis_cluster").url,)
        return place

    return make

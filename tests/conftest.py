import asyncio
from uuid import uuid4

import pytest

from benchmarks import servers
from tests.stores import ALL, DURABLE, Place
from yaab import _core


def pytest_sessionstart():
    if not _core.NATIVE:
        pytest.exit("the tests need the native engine; run scripts/setup dev", returncode=1)


@pytest.fixture(params=["native", "python"])
def engine(request):
    return request.param


@pytest.fixture
def waits(monkeypatch):
    """The delays that were asked of asyncio.sleep, none of which is waited out."""
    delays, sleep = [], asyncio.sleep

    async def record(delay):
        if delay:
            delays.append(delay)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", record)
    return delays


@pytest.fixture(scope="session")
def postgres_server():
    """Shared by many tests. One that stops or reconfigures a server starts its own."""
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    with servers.redis() as server:
        yield server


@pytest.fixture
def new_place(request, tmp_path):
    def make(kind):
        name = f"t{uuid4().hex}"
        if kind == "postgres":
            dsn = request.getfixturevalue("postgres_server").dsn
            return Place(kind, "PostgresSaver", (dsn,), {"table": name})
        if kind == "redis":
            url = request.getfixturevalue("redis_server").url
            return Place(kind, "RedisSaver", (url,), {"prefix": name})
        if kind == "sqlite":
            return Place(kind, "SQLiteSaver", (str(tmp_path / f"{name}.db"),))
        return Place(kind, "MemorySaver")

    return make


@pytest.fixture(params=DURABLE)
def place(request, new_place):
    """Each store that outlives a process."""
    return new_place(request.param)


@pytest.fixture(params=ALL)
def saver(request, new_place):
    with new_place(request.param).open() as opened:
        yield opened

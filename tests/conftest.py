import asyncio
import gc
from pathlib import Path
from uuid import uuid4

import pytest

from benchmarks import servers
from tests.stores import ALL, DURABLE, SERVED, Place
from yaab import _core
from yaab._values import modules

#: What `--quick` leaves out of this folder. It runs everything else, so new tests join it.
SLOW = {
    *("cli", "fuzz", "memory", "migrations", "operating", "packaging", "postgres", "redis"),
    *("langgraph_node", "retries", "safety", "savers", "signals", "torture"),
    *("test_benchmarks.py", "test_docs.py", "test_examples.py"),
}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="no slow tests and no database servers")


def pytest_configure(config):
    def refuse(*arguments, **options):
        pytest.fail("--quick starts no database server: mark this test with pytest.mark.slow")

    if config.option.quick:
        servers.postgres = servers.redis = refuse


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.disable()
    try:
        return (yield)
    finally:
        # Or modules that were collected after one that compiles a graph would count as late.
        modules.note_compile()
        # The modules and the tests live to the end, so spare every later collection the walk.
        gc.collect()
        gc.freeze()
        gc.enable()


def pytest_collectstart():
    """A module may save values as it is imported, whatever the ones before it have compiled."""
    modules._imported_at_compile = None


def pytest_ignore_collect(collection_path, config):
    is_slow = collection_path.parent == Path(__file__).parent and collection_path.name in SLOW
    return True if is_slow and config.option.quick else None


def pytest_collection_modifyitems(config, items):
    if config.option.quick:
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)
    # These wait for one long build, which would leave the other cores idle at the end.
    items.sort(key=lambda item: item.path.parent.name != "packaging")


def is_quick(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    words = [word for p in parameters if type(p) is str for word in p.split()]
    names = [*item.fixturenames, *(f"{word}_server" for word in words)]
    needs_server = any(f"{kind}_server" in names for kind in SERVED)
    return not needs_server and not item.get_closest_marker("slow")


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
def new_place(request):
    def make(kind):
        name = f"t{uuid4().hex}"
        if kind == "postgres":
            dsn = request.getfixturevalue("postgres_server").dsn
            return Place(kind, "PostgresSaver", (dsn,), {"table": name})
        if kind == "redis":
            url = request.getfixturevalue("redis_server").url
            return Place(kind, "RedisSaver", (url,), {"prefix": name})
        if kind == "sqlite":
            path = request.getfixturevalue("tmp_path") / f"{name}.db"
            return Place(kind, "SQLiteSaver", (str(path),))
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

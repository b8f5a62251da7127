"""The pytest plugin with which langgraph_suite.py runs LangGraph's tests.

It keeps the tests that take LangGraph's SQLite saver from a fixture. With --store, those fixtures
give LangGraphSaver instead, and the encrypting one gives it on a saver with keys.
"""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import pytest

from yaab.graph import Saver, open_saver
from yaab.langgraph import LangGraphSaver

_FIXTURES = ("sync_checkpointer", "async_checkpointer")

_outcomes: dict[str, str] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--store", help="the kind of store for LangGraphSaver")
    parser.addoption("--address", help="its URL, or a folder for SQLite's files")
    parser.addoption("--outcomes", type=Path, help="where to write each test's outcome, as JSON")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    config.hook.pytest_deselected(items=[item for item in items if not _takes_sqlite(item)])
    items[:] = filter(_takes_sqlite, items)


def _takes_sqlite(item: pytest.Item) -> bool:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return any(parameters.get(fixture, "").startswith("sqlite") for fixture in _FIXTURES)


@pytest.fixture(autouse=True)
def _our_saver_in_the_fixtures(
    pytestconfig: pytest.Config, monkeypatch: pytest.MonkeyPatch
) -> Iterator[None]:
    store, address = pytestconfig.option.store, pytestconfig.option.address
    if store is None:
        yield
        return
    made = []

    @contextmanager
    def ours(**options: Any) -> Iterator[Any]:
        with _new_saver(store, address, **options) as saver:
            made.append(saver)
            yield LangGraphSaver(saver)

    @asynccontextmanager
    async def ours_async() -> AsyncIterator[Any]:
        with ours() as checkpointer:
            yield checkpointer

    monkeypatch.setattr("tests.conftest._checkpointer_sqlite", ours)
    monkeypatch.setattr("tests.conftest._checkpointer_sqlite_aes", partial(ours, keys=[b"k" * 32]))
    monkeypatch.setattr("tests.conftest._checkpointer_sqlite_aio", ours_async)
    yield
    assert made, "the fixtures have changed, and this test did not get our saver"


def _new_saver(store: str, address: str, **options: Any) -> Saver:
    name = f"t{uuid4().hex}"
    if store == "postgres":
        return open_saver(address, table=name, **options)
    if store == "redis":
        return open_saver(address, prefix=name, **options)
    return open_saver("memory:" if store == "memory" else Path(address, f"{name}.db"), **options)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        _outcomes[report.nodeid] = report.outcome


def pytest_sessionfinish(session: pytest.Session) -> None:
    # An xdist worker has seen only its own share of the tests.
    if not hasattr(session.config, "workerinput"):
        session.config.option.outcomes.write_text(json.dumps(_outcomes, indent=0))

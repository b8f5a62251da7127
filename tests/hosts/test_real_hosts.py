"""Real servers and frameworks, each in a process of its own."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.graphs import chain
from tests.processes import run_python
from tests.waiting import PATIENCE

pytestmark = pytest.mark.slow


@contextmanager
def serving(folder, command):
    """`command` has a place for the descriptor that it is to listen on. Gives a client."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = subprocess.Popen(
            [sys.executable, "-m", *command.format(listener.fileno()).split()],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"STORE": str(folder / "threads.db")},
            pass_fds=[listener.fileno()],
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
            yield client
    finally:
        server.terminate()
        server.wait(PATIENCE)


@pytest.fixture(scope="module")
def fastapi(tmp_path_factory):
    command = "uvicorn --factory tests.hosts.web:asgi --fd {} --timeout-graceful-shutdown 1"
    with serving(tmp_path_factory.mktemp("uvicorn"), f"{command} --log-level error") as client:
        yield client


def five_at_once(client, prefix):
    with ThreadPoolExecutor(5) as pool:
        return list(pool.map(lambda n: client.get(f"{prefix}/{n}").json(), range(5)))


def hang_up_on(client, path):
    with client.stream("GET", path) as response:
        assert next(response.iter_lines()) == "custom"


def test_five_handlers_have_their_sync_nodes_running_at_once(fastapi):
    assert sorted(five_at_once(fastapi, "/meet")) == [0, 1, 2, 3, 4]


def test_a_client_that_hangs_up_and_comes_back_is_charged_once(fastapi):
    hang_up_on(fastapi, "/pay")
    for _ in range(5):
        assert fastapi.get("/status/pay").json() == "running"
    with fastapi.stream("GET", "/pay") as again:
        fastapi.get("/release")
        assert list(again.iter_lines())[-1] == "result"
    assert fastapi.get("/charges").json() == ["pay", "left", "left"]


def test_a_handler_can_break_out_of_a_stream_and_go_on(fastapi):
    assert fastapi.get("/break").json() == "done"


def test_a_module_level_client_works_across_calls_and_threads(fastapi):
    client = httpx.AsyncClient(base_url=fastapi.base_url, trust_env=False)

    async def fetch(state):
        return {"log": [(await client.get("/charges")).status_code]}

    app = chain(fetch=fetch).compile()
    with ThreadPoolExecutor(2) as pool:
        results = [app.invoke({}), app.invoke({}), *pool.map(app.invoke, [{}] * 4)]
    assert [result.state["log"] for result in results] == [[200]] * 6
    chain(close=lambda state: client.aclose()).compile().invoke({})


@pytest.mark.parametrize("option", ["", "--preload"], ids=["patched first", "saver first"])
def test_greenlets_of_gunicorn_run_graphs_side_by_side(tmp_path, option):
    command = f"gunicorn -k gevent {option} --log-level error -b fd://{{}} tests.hosts.web:wsgi"
    with serving(tmp_path, command) as client:
        assert five_at_once(client, "") == [[False] * 3] * 5


DJANGO = """
import asyncio, os, django
from django.conf import settings
settings.configure(
    INSTALLED_APPS=["django.contrib.contenttypes"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ["FILE"]}},
)
django.setup()
from django.contrib.contenttypes.models import ContentType as Row
from django.db import connection, transaction
from tests import entry_points
from tests.graphs import as_async, noop, siblings

with connection.schema_editor() as editor:
    editor.create_model(Row)

def write(state):
    Row.objects.create(app_label="shop", model=str(Row.objects.count()))

graph = siblings(a=as_async(noop), b=write, then=write)
app = graph.compile()
for call in entry_points.ENTRY_POINTS:
    call(app, {})
with transaction.atomic():
    app.invoke({})
    print(Row.objects.count())
    transaction.set_rollback(True)
print(Row.objects.count())
"""


def test_sync_nodes_use_djangos_orm_and_join_a_sync_callers_transaction(tmp_path):
    assert run_python(DJANGO, FILE=str(tmp_path / "shop.db")).split() == ["10", "8"]


TRIO = """
import os, trio
from tests.graphs import as_async, chain, noop
from yaab.exceptions import InvalidArgumentError
from yaab.graph import SQLiteSaver

app = chain(a=as_async(noop)).compile(SQLiteSaver(os.environ["FILE"]))

async def main():
    for call in (app.ainvoke, lambda: anext(app.astream()), lambda: app.aget_state("t")):
        try:
            await call()
        except InvalidArgumentError as error:
            print(str(error).split()[0])
    print((await trio.to_thread.run_sync(app.invoke, {})).status)

trio.run(main)
"""


def test_trio_is_refused_by_name_with_a_call_that_works(tmp_path):
    assert run_python(TRIO, FILE=str(tmp_path / "t.db")).split() == ["Trio"] * 3 + ["done"]

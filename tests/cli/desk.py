"""A graph for the commands that work with workers. Its input "does" says what its node does."""

import asyncio
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from pydantic import SecretStr

from tests.cli.commands import HOSTILE
from tests.graphs import Boom, chain
from yaab.graph import register_type

DESK = "tests.cli.desk:graph"
DAY = timedelta(days=1)

tenant = ContextVar("tenant", default=None)


@register_type
@dataclass
class Card:
    number: SecretStr


async def serve(state, ctx):
    log = []
    for deed in state.get("does", ()):
        if deed == "sleep":
            ctx.sleep(DAY)
        elif deed == "receive":
            log.append(ctx.receive("mail", timeout=DAY, default="nothing"))
        elif deed == "ask":
            log.append(ctx.interrupt("ok?", timeout=DAY, default="late"))
        elif deed == "emit":
            ctx.emit(HOSTILE)
            log.append(Card(SecretStr("hunter2")))
            ctx.emit(log[-1])
        elif deed == "use deps":
            log.append(ctx.deps() if callable(ctx.deps) else str(ctx.deps))
        elif deed == "hang":
            Path(f"{ctx.thread_id}.reached").touch()
            await asyncio.Event().wait()
        else:
            raise Boom("no redis://:hunter2@cache")
    return {"log": log}


graph = chain(serve=serve)


def named():
    return graph.compile(name="desk")


@contextmanager
def sync_deps():
    print("entered")
    yield "sync"
    print("left")


@asynccontextmanager
async def async_deps():
    loop = asyncio.get_running_loop()
    tenant.set("acme")
    print("entered")
    async with asyncio.TaskGroup():
        yield lambda: [asyncio.get_running_loop() is loop, tenant.get()]
    print("left")


class _GivesNothing:
    def __enter__(self):
        print("entered")

    def __exit__(self, *_):
        print("left")

    def __str__(self):
        return "itself"


gives_nothing = _GivesNothing()


def plain_function():
    return "called by the node"


@asynccontextmanager
async def broken_deps():
    raise Boom("no database")
    yield


@asynccontextmanager
async def deps_that_die():
    async def die():
        raise Boom("the pool died")

    async with asyncio.TaskGroup() as group:
        group.create_task(die())
        yield "alive"

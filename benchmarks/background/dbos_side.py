"""DBOS, which polls every 10 ms. Its workflows are sync in `Dbos` and async in `AsyncDbos`."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from dbos import DBOS

from benchmarks.background.side import Side
from benchmarks.libraries.dbos_workflow import config_for

_POLL_SECONDS = 0.01
_QUEUE = "runs"


def _sync_programs() -> dict[str, Callable[..., Any]]:
    add_one = DBOS.step(name="add_one")(lambda value: value + 1)
    now = DBOS.step(name="now")(lambda: time.monotonic())

    def count(value: int) -> Any:
        return add_one(add_one(add_one(value)))

    def stamp(_: None) -> Any:
        return now()

    def listen(_: None) -> float:
        DBOS.recv("go")
        return time.monotonic()

    def tokens(number_of: int, pause: float) -> None:
        for number in range(number_of):
            time.sleep(pause)
            DBOS.write_stream("tokens", [number, time.monotonic()])

    # From a step, a write is not also recorded as a step of its own.
    in_a_step = DBOS.step(name="tokens")(tokens)

    def speak(how: tuple[int, float]) -> None:
        in_a_step(*how)
        DBOS.close_stream("tokens")

    return {"count": count, "stamp": stamp, "listen": listen, "speak": speak}


def _async_programs() -> dict[str, Callable[..., Any]]:
    async def plus_one(value: int) -> int:
        return value + 1

    async def tokens(number_of: int, pause: float) -> None:
        for number in range(number_of):
            await asyncio.sleep(pause)
            await DBOS.write_stream_async("tokens", [number, time.monotonic()])

    add_one, in_a_step = DBOS.step(name="add_one")(plus_one), DBOS.step(name="tokens")(tokens)

    async def count(value: int) -> Any:
        return await add_one(await add_one(await add_one(value)))

    async def speak(how: tuple[int, float]) -> None:
        await in_a_step(*how)
        await DBOS.close_stream_async("tokens")

    return {"count": count, "speak": speak}


class Dbos(Side):
    _programs = staticmethod(_sync_programs)

    @asynccontextmanager
    async def opened(self, *, works: bool) -> AsyncIterator[None]:
        url = self.address if "://" in self.address else f"sqlite:///{self.address}"
        DBOS(config=config_for(url) | {"notification_listener_polling_interval_sec": _POLL_SECONDS})
        self._workflow = DBOS.workflow(name=self.program)(self._programs()[self.program])
        DBOS.listen_queues([_QUEUE] if works else [])
        DBOS.launch()
        await DBOS.register_queue_async(_QUEUE, polling_interval_sec=_POLL_SECONDS)
        try:
            yield
        finally:
            await asyncio.to_thread(DBOS.destroy)

    async def submit(self, argument: Any = None) -> Any:
        return await DBOS.enqueue_workflow_async(_QUEUE, self._workflow, argument)

    async def result(self, handle: Any) -> Any:
        return await handle.get_result(polling_interval_sec=_POLL_SECONDS)

    async def send(self, handle: Any) -> None:
        await DBOS.send_async(handle.workflow_id, None, "go")

    async def follow(self, handle: Any) -> AsyncIterator[Any]:
        async for value in DBOS.read_stream_async(
            handle.workflow_id, "tokens", polling_interval_sec=_POLL_SECONDS
        ):
            yield value


class AsyncDbos(Dbos):
    _programs = staticmethod(_async_programs)

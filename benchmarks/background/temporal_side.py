"""Temporal's Python SDK. Each step is an activity, so it is stored before the next starts."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from datetime import timedelta
from typing import Any
from uuid import uuid4

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.background.side import Side

_QUEUE = "runs"
_PATIENCE = timedelta(minutes=1)


async def add_one(value: int) -> int:
    return value + 1


async def now() -> float:
    return time.monotonic()


class Programs:
    def __init__(self) -> None:
        self._has_message = False

    def go(self) -> None:
        self._has_message = True

    async def run(self, program: str, value: Any) -> Any:
        if program == "stamp":
            return await workflow.execute_activity(now, start_to_close_timeout=_PATIENCE)
        if program == "listen":
            await workflow.wait_condition(lambda: self._has_message)
            return time.monotonic()  # It is never replayed here.
        for _ in range(3):
            value = await workflow.execute_activity(
                add_one, value, start_to_close_timeout=_PATIENCE
            )
        return value


# As calls, since the decorators have no types where the SDK is not installed.
_ACTIVITIES = [activity.defn(add_one), activity.defn(now)]
workflow.signal(Programs.go)
workflow.run(Programs.run)
workflow.defn(Programs)


class Temporal(Side):
    @asynccontextmanager
    async def opened(self, *, works: bool) -> AsyncIterator[None]:
        self._client = await Client.connect(self.address)
        async with self._worker() if works else nullcontext():
            yield

    def _worker(self) -> Any:
        return Worker(
            self._client,
            task_queue=_QUEUE,
            workflows=[Programs],
            activities=_ACTIVITIES,
            workflow_runner=UnsandboxedWorkflowRunner(),
        )

    async def submit(self, argument: Any = None) -> Any:
        return await self._client.start_workflow(
            Programs.run, args=[self.program, argument], id=uuid4().hex, task_queue=_QUEUE
        )

    async def result(self, handle: Any) -> Any:
        return await handle.result()

    async def send(self, handle: Any) -> None:
        await handle.signal(Programs.go)

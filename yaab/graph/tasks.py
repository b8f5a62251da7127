"""Runs one node to its outcome, through as many attempts as its policy allows."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import nullcontext
from hashlib import blake2b
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from yaab._core import Tracker
from yaab.exceptions import (
    Interrupt,
    InvalidUpdateError,
    SerializationError,
    StorageError,
    ThreadBusyError,
)
from yaab.graph.context import GraphContext
from yaab.graph.drivers import event_loop
from yaab.graph.retry import RetryPolicy
from yaab.graph.savers.journal import Journal
from yaab.graph.topology import Node

if TYPE_CHECKING:
    from yaab.graph.siblings import Siblings

Update: TypeAlias = dict[str, Any] | None

#: A task's result or question sits this many containers deep in its snapshot.
TASK_DEPTH = 2


class Attempt:
    """A call of a node that did not simply return an update."""

    __slots__ = ("context", "error", "index", "node", "result")

    def __init__(
        self,
        node: Node,
        index: int,
        context: GraphContext | None,
        result: Any,
        error: Exception | None,
    ) -> None:
        self.node = node
        self.index = index
        self.context = context
        self.result = result
        self.error = error


class Paused(NamedTuple):
    question: dict[str, Any]


class Tasks:
    """The part of a run that calls nodes. A task is one node's turn, known by its index."""

    __slots__ = (
        "answers",
        "copy",
        "deps",
        "journal",
        "on_loop",
        "siblings",
        "step",
        "thread_id",
        "tracker",
    )

    journal: Journal
    tracker: Tracker
    thread_id: str
    deps: Any
    copy: Any
    #: The step whose state the nodes see.
    step: int
    on_loop: bool
    #: By task: one list for each question answered, holding the answer if there is one to return.
    answers: dict[str, list[list[Any]]] | None
    #: None while a node runs alone.
    siblings: "Siblings | None"

    def attempt(self, node: Node, index: int) -> Update | Attempt:
        context = None
        try:
            if node.takes_context:
                context = GraphContext(self.thread_id, self.deps, self._answers_for(index))
                result = node.fn(self.tracker.state, context)
            else:
                result = node.fn(self.tracker.state)
        except Exception as error:
            return Attempt(node, index, context, None, error)
        if (type(result) is dict or result is None) and (context is None or context._pause is None):
            return result
        return Attempt(node, index, context, result, None)

    async def settle(self, attempt: Attempt, in_pool: bool = False) -> Update | Paused:
        """Wait for the attempt, and retry it, until the node has finished, paused or given up."""
        node, index = attempt.node, attempt.index
        failures = 0
        while True:
            result, error = attempt.result, attempt.error
            if isawaitable(result):
                await self._prepare_to_wait(result, in_pool)
                try:
                    result = await result
                except Exception as raised:
                    error = raised
            if attempt.context is not None and attempt.context._pause is not None:
                return self._pause(attempt, attempt.context._pause, bare=False)
            if error is None:
                return _as_update(node, result)
            if isinstance(error, Interrupt):
                return self._pause(attempt, error, bare=True)

            failures += 1
            policy = node.retry
            if policy is None or not self._should_retry(policy, error, failures):
                error.add_note(self.whereabouts(f"node {node.name!r}", self.step + 1))
                raise error
            self._undo(node)
            await self._back_off(policy, failures, in_pool)
            if self.siblings is not None and self.siblings.abandoned.is_set():
                raise error
            self._count_retry(node)
            outcome = self.attempt(node, index)
            if not isinstance(outcome, Attempt):
                return outcome
            attempt = outcome

    def whereabouts(self, culprit: str, step: int) -> str:
        return f"in {culprit} at step {step} of thread {self.thread_id!r}"

    async def enter_loop(self, awaitable: Any = None) -> None:
        """Must come before awaiting anything of the user's."""
        if not self.on_loop:
            await _enter_loop(awaitable)
            self.on_loop = True

    def _answers_for(self, index: int) -> list[Any] | None:
        if not self.answers or str(index) not in self.answers:
            return None
        # Copies, so that what one attempt does to an answer is not seen by the next.
        return [self.copy(answer) for receipt in self.answers[str(index)] for answer in receipt]

    async def _prepare_to_wait(self, awaitable: Any, in_pool: bool) -> None:
        if in_pool:
            await _enter_loop(awaitable)
            return
        if not self.on_loop:
            await self.enter_loop(awaitable)
        if self.siblings is not None:
            self.siblings.spread_out()

    def _pause(self, attempt: Attempt, interrupt: Interrupt, *, bare: bool) -> Paused:
        node = attempt.node
        self._undo(node)
        asked = len((self.answers or {}).get(str(attempt.index), ()))
        place = f"{self.step}/{attempt.index}/{asked}/{self.thread_id}"
        try:
            value = self.copy(interrupt.value, TASK_DEPTH + 1)
        except SerializationError as error:
            error.node = node.name
            error.path.insert(0, "question")
            raise
        question = {
            "id": blake2b(place.encode(), digest_size=8).hexdigest(),
            "node": node.name,
            "value": value,
        }
        return Paused(question | {"bare": True} if bare else question)

    def _undo(self, node: Node) -> None:
        if self.siblings is not None:
            self.siblings.check_untouched(node)
        elif self.tracker.changed():
            self.tracker.snapshot["state"] = self.tracker.saved()

    def _should_retry(self, policy: RetryPolicy, error: Exception, failures: int) -> bool:
        return (
            failures < policy.max_attempts
            and isinstance(error, policy.retry_on)
            and not isinstance(error, StorageError | ThreadBusyError)
        )

    async def _back_off(self, policy: RetryPolicy, failures: int, in_pool: bool) -> None:
        # Tests replace the async sleep, and expect it to be used by sync graphs too.
        is_stock = type(policy).sleep is RetryPolicy.sleep and asyncio.sleep is asyncio.tasks.sleep
        if is_stock and in_pool and self.siblings is not None:
            self.siblings.abandoned.wait(policy.backoff_for(failures))
        elif is_stock and not self.on_loop:
            time.sleep(policy.backoff_for(failures))
        else:
            await (event_loop() if in_pool else self.enter_loop())
            await policy.sleep(failures)

    def _count_retry(self, node: Node) -> None:
        with nullcontext() if self.siblings is None else self.siblings.lock:
            retries = self.tracker.snapshot["retries"]
            retries[node.name] = retries.get(node.name, 0) + 1
            if self.journal.keeps_notes:
                self.journal.note("retries", node.name, retries[node.name])


async def _enter_loop(awaitable: Any) -> None:
    try:
        await event_loop()
    except BaseException:
        # It will never be awaited, which is nothing to warn about.
        getattr(awaitable, "close", lambda: None)()
        raise


def _as_update(node: Node, result: Any) -> Update:
    if result is None or type(result) is dict:
        return result
    if isinstance(result, Mapping):
        return dict(result)
    raise InvalidUpdateError(
        f"node {node.name!r} returned a {type(result).__name__}; a node returns a dict or None"
    )

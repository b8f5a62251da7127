"""Runs one node to its outcome, through as many attempts as its policy allows."""

import asyncio
import logging
import time
from collections.abc import Mapping
from enum import Enum
from hashlib import blake2b
from inspect import isawaitable
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from .._core import Tracker
from .._program.commands import Command, Outcome, Update
from .._program.retry import AnyRetryPolicy, RetryPolicy
from .._program.topology import Node
from .._thread.ledger import TASK_DEPTH, Ledger
from ..exceptions import (
    Interrupt,
    InvalidUpdateError,
    NodeTimeoutError,
    SerializationError,
    StepLimitError,
    StorageError,
    ThreadBusyError,
)
from .context import GraphContext
from .drivers import Lane, in_thread

if TYPE_CHECKING:
    from ..graph.compiled import CompiledGraph
    from .siblings import Siblings
    from .streaming import Feed

log = logging.getLogger("yaab.graph")


class Paused(Enum):
    """The outcome of a task whose question is in the ledger."""

    PAUSED = "paused"


PAUSED: Final = Paused.PAUSED

Settled: TypeAlias = Update | Outcome | Paused


class Attempt:
    """A call of a node that did not simply return an update."""

    __slots__ = ("context", "error", "index", "is_inline", "node", "result")

    def __init__(self, node: Node, index: int, result: Any, error: Exception | None = None) -> None:
        self.node = node
        self.index = index
        self.result = result
        self.error = error
        self.context: GraphContext | None = None
        #: Awaited, but in its turn: it is no reason for siblings to start.
        self.is_inline = False


class Tasks:
    """The part of a run that calls nodes. A task is one node's turn, known by its index."""

    __slots__ = (
        "app",
        "copy",
        "deps",
        "feed",
        "lane",
        "ledger",
        "parent",
        "path",
        "root",
        "scope",
        "sends",
        "siblings",
        "step",
        "thread_id",
        "tracker",
    )

    app: "CompiledGraph"
    tracker: Tracker
    ledger: Ledger
    lane: Lane
    feed: "Feed | None"
    thread_id: str
    deps: Any
    copy: Any
    #: The step whose state the nodes see.
    step: int
    #: The frontier's entries, if any of them is a Send.
    sends: list[Any] | None
    #: None while a node runs alone.
    siblings: "Siblings | None"
    # For a subgraph: the run around it, the thread's own run, the key of the task that it is, and
    # what goes in front of its nodes' names. Otherwise None, None, "" and "".
    parent: "Tasks | None"
    root: "Tasks | None"
    path: str
    scope: str

    def key_of(self, index: int | str) -> str:
        return f"{self.path}/{self.step}/{index}" if self.path else str(index)

    def is_send(self, index: int) -> bool:
        return self.sends is not None and type(self.sends[index]) is dict

    def attempt(self, node: Node, index: int, number: int = 1) -> Update | Attempt:
        if not node.is_plain or self.sends is not None:
            return self._attempt_in_full(node, index, number)
        # Not `node.fn(...)`, which the interpreter would look up as a method each time.
        fn = node.fn
        try:
            result = fn(self.tracker.state)
        except Exception as error:
            return Attempt(node, index, None, error)
        return result if type(result) is dict or result is None else Attempt(node, index, result)

    def _attempt_in_full(self, node: Node, index: int, number: int) -> Update | Attempt:
        if node.waits_before and not self.ledger.get("answers", self.key_of(index)):
            return Attempt(node, index, None, Interrupt(None))
        if node.child is not None:
            return Attempt(node, index, node.child)
        attempt = Attempt(node, index, None)
        fn = node.bare_fn if self.is_send(index) else node.fn
        try:
            if not node.takes_context:
                attempt.result = fn(self.state_for(index))
            else:
                context = attempt.context = self._context(node, index, number)
                if self.feed is not None and not node.is_async and self.feed.would_be_blocked():
                    attempt.result = in_thread(fn, self.state_for(index), context)
                    attempt.is_inline = True
                else:
                    attempt.result = fn(self.state_for(index), context)
                if context._pause is not None:
                    return attempt
        except Exception as error:
            attempt.error = error
            return attempt
        return attempt.result if type(attempt.result) is dict or attempt.result is None else attempt

    def state_for(self, index: int) -> Any:
        # Every attempt gets its own copy of an argument, so it may do as it likes with it.
        if self.sends is not None and self.is_send(index):
            return self.copy(self.sends[index]["arg"])
        return self.tracker.state

    async def settle(self, attempt: Attempt, lane: Lane) -> Settled:
        """Wait for the attempt, and retry it, until the node has finished, paused or given up."""
        node, index = attempt.node, attempt.index
        failures = 0
        cancellations = _cancellations() if node.retry or node.on_error else 0
        while True:
            result, error, context = attempt.result, attempt.error, attempt.context
            if error is None:
                try:
                    result = await self._wait_for(attempt, lane)
                except Exception as raised:
                    error = raised
            if context is not None and context._pause is not None:
                return self._pause(node, index, context._pause.value, bare=False)
            if error is None:
                return result if type(result) is dict else self._as_outcome(node, result)
            if isinstance(error, Interrupt):
                return self._pause(node, index, error.value, bare=True)

            failures += 1
            # A client may turn a cancellation into an error of its own.
            is_final = (
                isinstance(error, StorageError | ThreadBusyError)
                or (node.child is not None and isinstance(error, StepLimitError))
                or _cancellations() > cancellations
            )
            may_retry = not is_final and not (context is not None and context._unsavable)
            policy = node.retry if may_retry else None
            if (
                policy is None
                or failures >= policy.total_attempts
                or not policy.should_retry(error)
            ):
                if node.on_error is not None and not is_final:
                    return await self._recover(node, index, error, lane)
                if node.child is None:
                    error.add_note(self.whereabouts("node", node, 1))
                raise error
            self._undo(node, index)
            await self._back_off(node, policy, failures, error, lane)
            self._count_retry(node)
            outcome = self.attempt(node, index, failures + 1)
            if not isinstance(outcome, Attempt):
                return outcome
            attempt = outcome

    def whereabouts(self, role: str, node: Node, ahead: int) -> str:
        step = self.step + ahead if self.root is None else self.ledger.step + 1
        return f"in {role} {self.scope + node.name!r} at step {step} of thread {self.thread_id!r}"

    async def prepare_to_wait(self, awaitable: Any, lane: Lane) -> None:
        if not lane.on_loop:
            await lane.enter_loop(awaitable)
        tasks: Tasks | None = self
        while tasks is not None and tasks.lane is lane:
            if tasks.siblings is not None:
                tasks.siblings.spread_out()
            tasks = tasks.parent

    def savable(self, value: Any, node: Node, place: str) -> Any:
        """A copy, which is safe from whatever runs later and is known to be fit to save."""
        try:
            return self.copy(value, TASK_DEPTH)
        except SerializationError as error:
            error.node = self.scope + node.name
            error.path.insert(0, place)
            raise

    def ask(self, key: str, node: Node, value: Any, *, bare: bool) -> None:
        """`bare` means that there is no call waiting to return the answer."""
        asked = len(self.ledger.get("answers", key) or ())
        question = {
            "id": self._digest(8, key, asked),
            "node": self.scope + node.name,
            "value": self.savable(value, node, "question"),
        }
        self.ledger.set("questions", key, question | {"bare": True} if bare else question)

    def idempotency_key(self, index: int) -> str:
        return self._digest(16, self.key_of(index))

    def _digest(self, size: int, *parts: object) -> str:
        # Supersteps, not the step's number, which also moves with every resume and every edit.
        snapshot = (self.root or self).tracker.snapshot
        supersteps = self.ledger.step - snapshot["started"] - snapshot.get("skipped", 0)
        text = " ".join(map(str, (snapshot["run"], supersteps, *parts, self.thread_id)))
        return blake2b(text.encode(), digest_size=size).hexdigest()

    def _context(self, node: Node, index: int, number: int) -> GraphContext:
        context = GraphContext(self.thread_id, self.deps)
        context.attempt, context.timeout = number, node.timeout
        context._tasks, context._node, context._index, context._step = self, node, index, self.step
        if self.ledger.sections and (receipts := self.ledger.get("answers", self.key_of(index))):
            # Copies, so that what one attempt does to an answer is not seen by the next.
            context._answers = [self.copy(answer) for receipt in receipts for answer in receipt]
        return context

    async def _wait_for(self, attempt: Attempt, lane: Lane) -> Any:
        node, result = attempt.node, attempt.result
        if node.child is not None:
            result = node.child._run_within(self, node, attempt.index, lane)
            if node.timeout is None or not node.is_async:
                return await result
        elif attempt.is_inline:
            result = await result
        if not isawaitable(result):
            return result
        if not lane.on_loop or self.siblings is not None or self.parent is not None:
            await self.prepare_to_wait(result, lane)
        if node.timeout is None:
            return await result
        limit = asyncio.timeout(node.timeout)
        try:
            async with limit:
                return await result
        except TimeoutError as error:
            if not limit.expired():
                raise
            name = self.scope + node.name
            raise NodeTimeoutError(f"node {name!r} took more than {node.timeout:g} s") from error

    async def _recover(self, node: Node, index: int, error: Exception, lane: Lane) -> Settled:
        self._undo(node, index)
        handler: Any = node.bare_on_error if self.is_send(index) else node.on_error
        try:
            result = handler(self.state_for(index), error)
            if isawaitable(result):
                await self.prepare_to_wait(result, lane)
                result = await result
        except Interrupt as interrupt:
            return self._pause(node, index, interrupt.value, bare=True)
        except Exception as raised:
            if raised is not error and raised.__context__ is None:
                raised.__context__ = error
            raised.add_note(self.whereabouts("on_error of node", node, 1))
            raise
        return self._as_outcome(node, result)

    def _as_outcome(self, node: Node, result: Any) -> Settled:
        if result is None or type(result) in (dict, Outcome, Paused):
            settled: Settled = result
            return settled
        if isinstance(result, Mapping):
            return dict(result)
        name = self.scope + node.name
        if isinstance(result, Command) and isinstance(result.update, Mapping | None):
            update = None if result.update is None else dict(result.update)
            goto = [] if result.goto is None else result.goto
            return Outcome([update], self.app._topology.entries(f"node {name!r}", goto, {}))
        kind = type(result.update if isinstance(result, Command) else result).__name__
        raise InvalidUpdateError(f"node {name!r} returned a {kind}; an update is a dict or None")

    def _pause(self, node: Node, index: int, question: Any, *, bare: bool) -> Paused:
        self.ask(self.key_of(index), node, question, bare=bare)
        self._undo(node, index)
        return PAUSED

    def _undo(self, node: Node, index: int) -> None:
        if self.siblings is not None:
            self.siblings.check_untouched(node, index)
        elif self.tracker.changed():
            self.tracker.snapshot["state"] = self.tracker.saved()

    async def _back_off(
        self, node: Node, policy: AnyRetryPolicy, failures: int, error: Exception, lane: Lane
    ) -> None:
        name, delay = self.scope + node.name, policy.delay_for(failures, error)
        log.info(
            "node %r of thread %r failed attempt %d with %s; retrying in %.3g s",
            *(name, self.thread_id, failures, type(error).__name__, delay),
        )
        if self.feed is not None:
            details = {"attempt": failures, "error": error, "delay": delay}
            self.feed.put("retry", self.ledger.step + 1, name, details)
            await self.feed.offer(lane)
        # Tests replace the async sleep, and expect it to be used by sync graphs too.
        if isinstance(policy, RetryPolicy) and type(policy).sleep is not _STOCK_SLEEP:
            await lane.enter_loop()
            await policy.sleep(failures)
        elif lane.on_loop or asyncio.sleep is not asyncio.tasks.sleep:
            await lane.enter_loop()
            if delay > 0:
                await asyncio.sleep(delay)
        elif lane.abandoned is not None:
            lane.abandoned.wait(delay)
        elif delay > 0:
            time.sleep(delay)
        lane.check()

    def _count_retry(self, node: Node) -> None:
        name = self.scope + node.name
        with self.ledger.lock:
            retries = (self.root or self).tracker.snapshot["retries"]
            retries[name] = retries.get(name, 0) + 1
            self.ledger.note("retries", name, retries[name])


_STOCK_SLEEP = RetryPolicy.sleep


def _cancellations() -> int:
    task = asyncio._get_running_loop() and asyncio.current_task()
    return task.cancelling() if task else 0

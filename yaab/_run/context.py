"""What a node can know about its run, and what it can ask of it."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from inspect import isawaitable
from typing import Any, Generic, cast, overload
from uuid import uuid4

from typing_extensions import TypeVar

from .._thread.waits import UNSET, check_topic
from ..exceptions import Interrupt, WaitTimeoutError
from .durations import When, term_of
from .expecting import checked_answer

T = TypeVar("T")
Deps = TypeVar("Deps", covariant=True, default=Any)


class GraphContext(Generic[Deps]):
    """What a node can know about its run, and what it can ask of it.

    A node gets one if it has a second required parameter, or one named `ctx`:

        def approve(state, ctx):
            return {"approved": ctx.interrupt(f"Pay {state['amount']}?")}

    `GraphContext[Deps]` tells a type checker what `deps` is.

    One made by hand, to test a node, has no run: `emit` does nothing, `once` just calls, and
    `sleep` returns at once. `interrupt` and `receive` give the `answers` in order.

    Attributes:
        thread_id: The id of the thread that is being run.
        deps: Whatever the caller passed as `deps`. It is never saved.
        attempt: Which try of the node this is, counting from 1.
        timeout: The seconds that this attempt may take, or None.
    """

    __slots__ = ("_answers", "attempt", "deps", "thread_id", "timeout")

    def __init__(
        self, thread_id: str = "default", deps: Deps | None = None, answers: Iterable[Any] = ()
    ) -> None:
        self._answers = deque(answers)
        self.thread_id = thread_id
        self.deps = cast("Deps", deps)
        self.attempt = 1
        self.timeout: float | None = None

    @property
    def idempotency_key(self) -> str:
        """The same for every try of this task, across pauses and crashes, and for no other task."""
        return uuid4().hex

    def interrupt(
        self,
        value: Any = None,
        *,
        key: str | None = None,
        expects: Any = None,
        timeout: When | None = None,
        default: Any = UNSET,
    ) -> Any:
        """Pause the run with `value` as the question.

        On resume the node runs again from its start, and this call returns the answer. An answer
        belongs to the question that was shown: if `value` has changed by then, this asks again.
        A question with a `key` is known by that instead, so its value may vary.

        `expects` is a type that pydantic can validate, and the answer is returned as that type. A
        caller who gives a bad answer gets InvalidAnswerError, and the question stays open.

        After `timeout` the question takes no answer. This then returns `default`, or raises
        WaitTimeoutError if there is none.
        """
        if not self._answers:
            raise Interrupt(value)
        answer = self._answers.popleft()
        return answer if expects is None else checked_answer(expects, answer, "the question")

    def sleep(self, duration: When) -> None:
        """Stop for some seconds or a timedelta, or until an aware datetime.

        The node holds no worker meanwhile. When the time is over it runs again from its start, and
        this call returns. The call that was running the thread returns with the status "waiting".
        """
        term_of("the duration of a sleep", duration)

    def receive(self, topic: str, *, timeout: When | None = None, default: Any = UNSET) -> Any:
        """Take the oldest message that `app.send` has sent to this thread on `topic`.

        If there is none yet, the node stops, and runs again from its start when one has come.
        After `timeout` this returns `default`, or raises WaitTimeoutError if there is none. With
        `timeout=0` the node never stops.
        """
        if self._answers or timeout is None:
            return self.interrupt(check_topic(topic))
        return after_timeout(default, f"the receive on topic {topic!r}")

    async def areceive(
        self, topic: str, *, timeout: When | None = None, default: Any = UNSET
    ) -> Any:
        """`receive` for async nodes. It does not block the event loop to look in the store."""
        return self.receive(topic, timeout=timeout, default=default)

    def emit(self, data: Any) -> None:
        """Send a "custom" event to whoever streams this run. It is not saved."""

    def once(self, name: str, fn: Callable[[], T]) -> T:
        """Call `fn` and store its result, or return the result that this task stored before.

        An attempt may use each name only once, so in a loop put the item in the name.

        A crash between the call and the write can still repeat it, so pass `idempotency_key` to
        the service that `fn` calls.
        """
        return fn()

    @overload
    async def aonce(self, name: str, fn: Callable[[], Awaitable[T]]) -> T: ...
    @overload
    async def aonce(self, name: str, fn: Callable[[], T]) -> T: ...
    async def aonce(self, name: str, fn: Callable[[], Any]) -> Any:
        """`once` for async nodes. `fn` may be sync or async."""
        result = fn()
        return await result if isawaitable(result) else result


def after_timeout(default: Any, what: str) -> Any:
    if default is UNSET:
        raise WaitTimeoutError(f"{what} has timed out, and has no default")
    return default


def interrupt(ctx: GraphContext[Any], value: Any = None, **options: Any) -> Any:
    """Pause the run with `value` as the question, and on resume return the answer.

    It is the same as `ctx.interrupt(value, **options)`.
    """
    return ctx.interrupt(value, **options)

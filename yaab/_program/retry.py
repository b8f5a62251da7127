"""When a node that failed is tried again, and after how long."""

import asyncio
import random
from enum import StrEnum
from math import inf
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from . import http_errors

MAX_RETRY_AFTER = 30.0

# Not the module's shared generator: a program that seeds it would retry in step with its copies.
_random = random.SystemRandom()


class RetryJitter(StrEnum):
    """How a wait is spread at random around its base, so that clients do not retry in step.

    Attributes:
        FULL: The wait is uniform from 0 to the base.
        EQUAL: The wait is uniform from half the base to the base.
        FULL_AND_EQUAL_FOR_THROTTLE: EQUAL after an HTTP 4xx, and FULL after anything else.
        DECORRELATED: The wait is the base plus up to one second, within the policy's cap.
    """

    FULL = "full"
    EQUAL = "equal"
    FULL_AND_EQUAL_FOR_THROTTLE = "full_and_equal_for_throttle"
    DECORRELATED = "decorrelated"


def _exponential(first: float, factor: float, retries: int, cap: float) -> float:
    try:
        return first and min(first * factor**retries, cap)
    except OverflowError:
        return cap if factor > 1 else min(first, cap) if factor == 1 else 0.0


def _spread(base: float, cap: float, jitter: object, error: Exception | None) -> float:
    base = min(base, cap)
    if jitter == RetryJitter.FULL_AND_EQUAL_FOR_THROTTLE:
        reply = http_errors.reply_of(error)
        jitter = RetryJitter.EQUAL if reply and 400 <= reply.status < 500 else RetryJitter.FULL
    match jitter:
        case RetryJitter.FULL:
            return _random.uniform(0, base)
        case RetryJitter.EQUAL:
            return min(base / 2 + _random.uniform(0, base / 2), cap)
        case RetryJitter.DECORRELATED:
            return min(base + _random.random(), cap)
    return base


def _one_or_many(value: Any) -> Any:
    return (value,) if isinstance(value, type) else value


def _number_as_text(value: Any) -> Any:
    return str(int(value)) if isinstance(value, int) else value


if TYPE_CHECKING:  # A checker has to be told what may be given, rather than what that becomes.
    _Status = Any
    _Code = Any
    _Errors = type[BaseException] | tuple[type[BaseException], ...]
else:
    _Status = Annotated[str, Field(pattern=r"^[1-5][0-9][0-9]$"), BeforeValidator(_number_as_text)]
    _Code = Annotated[str, Field(min_length=1), BeforeValidator(_number_as_text)]
    _Errors = Annotated[tuple[type[BaseException], ...], BeforeValidator(_one_or_many)]


class RetryPolicy(BaseModel):
    """Tries a node again when it raises, with a longer wait after each failure.

        graph.add_node("fetch", fetch, retry=RetryPolicy(max_attempts=5, retry_on=OSError))

    A subclass may override `should_retry`, `backoff_for` or `sleep`.

    Attributes:
        max_attempts: How often the node may run, the first try included.
        backoff: The seconds to wait after the first failure.
        backoff_multiplier: Each wait is this many times the one before.
        retry_on: The exception class, or classes, to retry.
        max_backoff: The longest wait in seconds, jitter included. None is no limit.
        jitter: How each wait is spread at random. None leaves it exact.
    """

    model_config = ConfigDict(defer_build=True, extra="forbid", arbitrary_types_allowed=True)

    max_attempts: int = Field(default=3, ge=1)
    backoff: float = Field(default=0.5, ge=0)
    backoff_multiplier: float = Field(default=2.0, ge=1)
    retry_on: _Errors = (Exception,)
    max_backoff: float | None = Field(default=None, ge=0)
    jitter: RetryJitter | None = None

    @property
    def total_attempts(self) -> int:
        """How often the node may run, the first try included. Here that is `max_attempts`."""
        return self.max_attempts

    def should_retry(self, error: Exception) -> bool:
        """Whether `error` is worth another attempt: it is if it is one of `retry_on`."""
        return isinstance(error, self.retry_on)

    def backoff_for(self, attempt: int) -> float:
        """The seconds to wait after failure number `attempt`, counting from 1, before jitter."""
        return _exponential(self.backoff, self.backoff_multiplier, attempt - 1, self._cap())

    def delay_for(self, attempt: int, error: Exception | None = None) -> float:
        """The seconds to wait after failure number `attempt`, with jitter applied."""
        return _spread(self.backoff_for(attempt), self._cap(), self.jitter, error)

    async def sleep(self, attempt: int) -> None:
        """Wait after failure number `attempt`. Override it to wait in another way."""
        if (seconds := self.delay_for(attempt)) > 0:
            await asyncio.sleep(seconds)

    def _cap(self) -> float:
        return inf if self.max_backoff is None else self.max_backoff


class RemoteRetryPolicy(BaseModel):
    """For nodes that call services. It retries only what may succeed next time.

    That is a connection error, a timeout, or an HTTP error with a status that the fields below
    allow. An error inside a stream counts as the status that its code stands for, and a server's
    x-should-retry header overrules the fields. It understands the errors of the common HTTP
    clients. Turn off the client's own retries, or the two multiply.

    Attributes:
        max_attempts: The retries after the first try, from 0 to 20. RetryPolicy's field of this
            name counts the first try too.
        request_timeout: The seconds that each attempt may take. It is enforced on async nodes, and
            every node gets it as `ctx.timeout`.
        initial_retry_delay: The seconds to wait after the first failure.
        backoff_factor: Each wait is this many times the one before.
        max_retry_delay: The longest wait in seconds, unless the service asks for a longer one.
        jitter: How each wait is spread at random. None leaves it exact.
        service_error_retry_on_any_5xx: Whether to retry every 5xx status but 501.
        recoverable_statuses: Other statuses to retry, each with a list of codes. If the list is not
            empty, one of its codes must be in the error's body, in any case. That holds for a 5xx
            too.
    """

    model_config = ConfigDict(defer_build=True, extra="forbid", allow_inf_nan=False)

    max_attempts: int = Field(default=2, ge=0, le=20)
    request_timeout: float = Field(default=600.0, gt=0)
    initial_retry_delay: float = Field(default=1.0, ge=0)
    backoff_factor: float = Field(default=2.0, gt=0)
    max_retry_delay: float = Field(default=8.0, ge=0)
    jitter: RetryJitter | None = RetryJitter.FULL_AND_EQUAL_FOR_THROTTLE
    service_error_retry_on_any_5xx: bool = True
    recoverable_statuses: dict[_Status, list[_Code]] = {"409": [], "429": []}

    @model_validator(mode="before")
    @classmethod
    def _from_saved_config(cls, given: Any) -> Any:
        """WayFlow saves its own bookkeeping beside the fields, and None for an unset timeout."""
        if not isinstance(given, dict):
            return given
        return {
            name: value
            for name, value in given.items()
            if not (name == "id" or str(name).startswith("_"))
            and not (name == "request_timeout" and value is None)
        }

    @property
    def total_attempts(self) -> int:
        """How often the node may run, the first try included. Here that is `max_attempts + 1`."""
        return self.max_attempts + 1

    def should_retry(self, error: Exception) -> bool:
        """Whether `error`, or its cause, is network trouble or an HTTP error that may pass."""
        reply = http_errors.reply_of(error)
        if reply is None:
            return http_errors.is_network_trouble(error)
        if (advice := reply.advises_retry()) is not None:
            return advice
        if (codes := self.recoverable_statuses.get(str(reply.status))) is not None:
            return not codes or any(map(reply.mentions, codes))
        return self.service_error_retry_on_any_5xx and reply.status >= 500 and reply.status != 501

    def backoff_for(self, attempt: int) -> float:
        """The seconds to wait after failure number `attempt`, counting from 1, before jitter."""
        first, factor = self.initial_retry_delay, self.backoff_factor
        return _exponential(first, factor, attempt - 1, self.max_retry_delay)

    def delay_for(self, attempt: int, error: Exception | None = None) -> float:
        """The seconds to wait after failure number `attempt`, with jitter applied.

        A retry-after-ms or Retry-After header in `error` replaces that wait, up to 30 seconds.
        """
        reply = http_errors.reply_of(error)
        if reply and (asked := reply.retry_after()) is not None:
            return min(asked, MAX_RETRY_AFTER)
        return _spread(self.backoff_for(attempt), self.max_retry_delay, self.jitter, error)


AnyRetryPolicy = RetryPolicy | RemoteRetryPolicy

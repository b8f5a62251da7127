"""The arguments of one call, checked."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Final

from .._program.states import State, set_fields_of
from .._storage.loading import Checkpoint, ThreadId, check_count, check_thread_id
from .._thread.lifecycle import Call
from .._thread.waits import UNSET
from ..exceptions import InvalidArgumentError, ThreadStateError

if TYPE_CHECKING:
    from .delivery import Delivery
    from .event_log import EventLog

DEFAULT_THREAD: Final = "default"

# An attribute of an Enum is slow to get.
_START, _UNNAMED, _CONTINUE, _RESUME = Call.START, Call.UNNAMED, Call.CONTINUE, Call.RESUME


class Request:
    __slots__ = (
        "answers",
        "call",
        "delivery",
        "deps",
        "given",
        "head",
        "inputs",
        "is_guess",
        "is_named",
        "is_read",
        "labels",
        "log",
        "max_concurrency",
        "max_supersteps",
        "resume",
        "stored",
        "thread_id",
        "used_steps",
    )

    def __init__(
        self,
        inputs: Any = None,
        thread_id: ThreadId | None = None,
        resume: Any = UNSET,
        answers: Mapping[str, Any] | None = None,
        restart: bool = False,
        deps: Any = None,
        max_supersteps: int | None = None,
        max_concurrency: int | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        #: The inputs as the caller gave them, which may be a model.
        self.given = inputs
        self.inputs = (
            inputs if inputs is None or type(inputs) is dict else as_dict("inputs", inputs)
        )
        #: False for a call that starts the thread "default" afresh.
        self.is_named = thread_id is not None
        self.thread_id = DEFAULT_THREAD if thread_id is None else check_thread_id(thread_id)
        self.resume = resume
        self.answers = None if answers is None else as_dict("answers", answers)
        self.deps = deps
        self.labels = None if labels is None else _checked_labels(labels)
        #: The inbox and the clock, once the call has need of them.
        self.delivery: Delivery | None = None
        #: From a worker, what is to store the events.
        self.log: EventLog[Any] | None = None
        #: The thread, if the caller has just read it.
        self.stored: Checkpoint | None = None
        #: Whether `stored` counts even if it is None, and whether it is only a guess. See warm.py.
        self.is_read = self.is_guess = False
        #: For a stream that goes on: the head that it left the thread with.
        self.head: int | None = None
        #: A limit that is None here is filled in when the call is admitted.
        self.max_supersteps: Any = max_supersteps
        self.max_concurrency = max_concurrency
        #: For a recovery: by graph, how much of `max_supersteps` is used up already.
        self.used_steps: dict[str, int] | None = None
        if max_supersteps is not None:
            check_count("max_supersteps", max_supersteps)
        if max_concurrency is not None:
            check_count("max_concurrency", max_concurrency)

        if resume is not UNSET or answers is not None:
            self._check_answer(restart)
            self.call, self.is_named = Call.ANSWER if self.answers else _RESUME, True
        elif restart:
            self.call = Call.RESTART
        elif thread_id is None:
            self.call = _UNNAMED
        else:
            self.call = _CONTINUE if inputs is None else _START

    def continuing(self, head: int | None) -> "Request":
        """The rest of this call, provided that nobody else has written to the thread."""
        rest = Request(thread_id=self.thread_id, deps=self.deps)
        rest.max_supersteps, rest.max_concurrency = self.max_supersteps, self.max_concurrency
        rest.head, rest.labels = head, self.labels
        return rest

    def _check_answer(self, restart: bool) -> None:
        if self.resume is not UNSET and self.answers is not None:
            raise ThreadStateError("give either resume= or answers=, not both")
        if restart:
            raise ThreadStateError("restart=True drops the open questions, so it takes no answer")


def _checked_labels(labels: object) -> dict[str, str] | None:
    from .._thread.labels import check_labels

    return check_labels(labels) or None


def as_dict(name: str, value: Any) -> State:
    fields = set_fields_of(value)
    if fields is None:
        raise InvalidArgumentError(f"{name} must be a dict, not {type(value).__name__}")
    return fields

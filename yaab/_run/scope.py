"""What the parts of a step share: the run as a whole, and each graph that is under way in it."""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from time import monotonic, time_ns
from typing import Any, Final, Literal, Protocol, TypeAlias

from .._core import Tracker
from .._needs import TIME_SLICE, Need, Work
from .._program.commands import Entry, Handoff, Outcome, Update
from .._program.nodes import Node
from .._program.program import Program
from .._program.topology import Frontier
from .._storage.owner import unique_word
from .._storage.storage import Storage
from .._thread.snapshot import TASK_DEPTH, InboxMarks, TaskProgress, Wait, supersteps_at, task_key
from .._thread.writes import Writes
from ..exceptions import InvalidAnswerError, SerializationError
from .event_log import EventLog
from .events import EventQueue
from .recorder import Recorder
from .request import Request
from .threads import Stop, Stopped

_NO_PROGRESS: Final[TaskProgress] = {}


Save: TypeAlias = Callable[[int, str], Need | None]


class Tracing(Protocol):
    """Observes tasks and saves. It is None for a graph that is not traced."""

    def task(
        self, scope: "Scope", key: str, name: str, work: Work[Any], attempts: Callable[[], int]
    ) -> Work[Any]:
        """Wraps all attempts of a task."""

    def attempt(self, key: str, fn: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps the function that one attempt calls."""

    def saving(self, save: Save) -> Save:
        """Wraps a function that saves a step with a status, and what that has to wait for."""


class Run:
    """One call on a thread, from its claim on."""

    #: What `stop` was first given.
    stop_reason: Exception | None = None
    #: If that was for a cancel in the inbox, the marks that pass it.
    cancel_marks: InboxMarks | None = None
    #: What sharing.py keeps, once the run has met a limit.
    shares: Any = None

    def __init__(
        self,
        engine: Any,
        request: Request,
        storage: Storage,
        recorder: Recorder,
        events: EventQueue | None,
        tracing: Tracing | None,
        run_subgraph: Callable[["Scope", Node, int, str], Work[Outcome | None]],
    ) -> None:
        self.engine = engine
        self.request = request
        self.storage = storage
        self.recorder = recorder
        self.events = events
        self.tracing = tracing
        #: Given here, because a step runs tasks, and this task runs steps.
        self.run_subgraph = run_subgraph
        self.stopper = Stop()
        #: What the call raises once it has paused, if a node has refused an answer.
        self.invalid_answer: InvalidAnswerError | None = None
        #: For a worker's run, what stores its events.
        self.log: EventLog[Scope] | None = None

    def stop(self, reason: Exception) -> None:
        """Have the call raise `reason`. Any OS thread may call this, and it does not wait.

        Async nodes are cancelled, sync ones finish, and no more start.
        """
        if vars(self).setdefault("stop_reason", reason) is reason:
            self.stopper.set(Stopped())


class Scope:
    """A graph that is under way: the thread's own, or a subgraph that is one task of `outer`."""

    # For a subgraph: what goes in front of its nodes' names, what it has written, and whether its
    # task has no siblings.
    prefix = ""
    writes: Writes | None = None
    is_lone = False
    #: Whether its steps go to a store in memory at once, only so that `get_state` can show them.
    is_on_show = False
    #: What last ran its tasks side by side.
    workers: Sequence[Work[None]] = ()
    #: While siblings run, the keys that are checked for changes in place only after the last.
    bulky: Sequence[str] = ()

    #: What the superstep's tasks have returned, in order.
    updates: list[Update]
    # The rest of what they returned, which is None for plain updates: which task each update came
    # from, where their Commands lead, and the other fields of a subgraph's Outcome.
    authors: list[int] | None = None
    goto: list[Entry] | None = None
    deleted: list[str] | None = None
    handoffs: dict[int, Handoff] | None = None
    shown: list[Update] | None = None

    def __init__(
        self, run: Run, program: Program, tracker: Tracker, step: int, frontier: Frontier
    ) -> None:
        self.run = run
        #: For a subgraph: the scope around it, and its task's key.
        self.outer: Scope | None = None
        self.key = ""
        self.program = program
        self.tracker = tracker
        #: The step whose state the nodes see. It moves on with each fold.
        self.step = step
        self.frontier = frontier
        self.is_inline = program.is_inline
        self.is_traced = run.tracing is not None
        self.updates = []
        self.max_supersteps = allowed = run.request.max_supersteps
        self.max_concurrency = run.request.max_concurrency
        #: The step at which `max_supersteps` are used up.
        self.last_step = step + allowed
        #: When the event loop's other tasks are due a turn, by `time.monotonic`.
        self.turn_at = monotonic() + TIME_SLICE

    def enter(self, outer: "Scope", key: str, prefix: str) -> None:
        """Make this the subgraph of the task `key`. Limits that it was compiled with hold."""
        self.outer, self.key, self.prefix = outer, key, prefix
        self.max_supersteps = self.program.max_supersteps or outer.max_supersteps
        self.max_concurrency = self.program.max_concurrency or outer.max_concurrency
        used = self.run.request.used_steps
        # A subgraph that is just starting has used none, whatever had its key in an earlier step.
        spent = min(used.pop(key, 0), self.step) if used else 0
        self.last_step = self.step + self.max_supersteps - spent

    @property
    def thread_step(self) -> int:
        """The thread's own step, whichever graph this is."""
        return self.step if self.outer is None else self.outer.thread_step

    def key_of(self, index: int | str) -> str:
        return task_key(self.key, self.step, index) if self.key else str(index)

    def progress_of(self, key: str) -> TaskProgress:
        progress = self.run.recorder.progress
        return _NO_PROGRESS if progress is None else progress.tasks.get(key, _NO_PROGRESS)

    def is_send(self, index: int) -> bool:
        return self.frontier.has_sends and type(self.frontier.entries[index]) is dict

    def input_for(self, index: int) -> Any:
        """Every attempt gets its own copy of a Send's argument, to do with as it likes."""
        if self.frontier.has_sends and type(self.frontier.entries[index]) is dict:
            entries = self.tracker.snapshot["frontier"]
            if "same" in entries[index]:
                return self.run.engine.copy_value(self.frontier.arguments.whole(entries, index))
            return self.run.engine.copy_value(entries[index]["arg"])
        return self.tracker.state

    def savable(self, value: Any, node: Node, place: str) -> Any:
        """A copy, which is safe from whatever runs later and is known to be fit to save."""
        try:
            return self.run.engine.copy_value(value, TASK_DEPTH)
        except SerializationError as error:
            error.node = self.prefix + node.name
            error.path.insert(0, place)
            raise

    def new_wait(self, kind: Literal["question", "breakpoint"], node: Node, value: Any) -> Wait:
        """`value` is savable. The id is unique, so that it never stands for another question."""
        name, now = self.prefix + node.name, time_ns() // 1_000_000
        return {"kind": kind, "id": unique_word(), "asked": now, "node": name, "value": value}

    def open_breakpoint(self, key: str, node: Node, value: Any = None) -> None:
        """Have the task `key` wait. That is stored when the run pauses or fails."""
        wait = self.new_wait("breakpoint", node, self.savable(value, node, "question"))
        recorder = self.run.recorder
        with recorder.lock:
            recorder.changing().has_run(key)
            recorder.changing().open_wait(key, wait)

    def idempotency_key(self, key: str) -> str:
        """The same in every call that works on the task `key`, and for no other task."""
        snapshot = self.run.recorder.tracker.snapshot
        supersteps = supersteps_at(snapshot, self.thread_step)
        text = f"{snapshot['run']} {supersteps} {key} {self.run.request.thread_id}"
        return blake2b(text.encode(), digest_size=16).hexdigest()

    def whereabouts(self, role: str, node: Node, *, is_folded: bool = False) -> str:
        step = self.step if is_folded and self.outer is None else self.thread_step + 1
        thread_id = self.run.request.thread_id
        return f"in {role} {self.prefix + node.name!r} at step {step} of thread {thread_id!r}"

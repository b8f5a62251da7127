"""A thread's statuses, the calls that can be made on it, and what each call does in each status.

Theory of operation
-------------------

A thread is at rest, or it has one runner. A call reads the thread, finds its row in `TABLE`, and
gets an action or a refusal. A refusal changes nothing. An action that runs the thread starts with
a claim: a write that succeeds only if nobody has written since the read. The runner then leaves
the thread in one of three ways, or dies:

                                   +--> done       the graph reached its end
    at rest --claim--> running ----+--> paused     a task has to wait
                          |        +--> failed     an exception, or a cancellation
                          +-----------> abandoned  the runner is gone, and its lease has lapsed

A snapshot stores "running", "paused", "failed" or "done". Nobody is left to write "abandoned", so
that is a running thread whose lease is no longer held. `situation_of` also tells three kinds of
pause apart, because they take different calls.

Only the functions in this file write a status. None of them reads or writes a store.
"""

from enum import Enum, auto
from typing import Any, Final, NamedTuple, TypeAlias

from ..exceptions import ThreadBusyError, ThreadStateError, YaabError
from .format2 import tasks_in
from .snapshot import Recoveries, Snapshot, supersteps_at
from .waits import is_waiting

#: The statuses that are stored.
STATUSES: Final = ("running", "paused", "failed", "done")

#: A thread that has lost this many more workers at one and the same point is likely the cause.
MAX_RECOVERIES: Final = 3


class _Key(Enum):
    # An Enum hashes its name in Python, which would cost a short call a tenth of its time.
    __hash__ = object.__hash__


class Situation(_Key):
    UNKNOWN = auto()
    RUNNING = auto()
    ABANDONED = auto()
    #: Paused, with an open question.
    ASKING = auto()
    #: Paused by upstream, which does not store the question.
    ASKING_UNSEEN = auto()
    #: Paused with no question, as a fork from the middle of a run is.
    STOPPED = auto()
    FAILED = auto()
    DONE = auto()


class Call(_Key):
    #: With inputs.
    START = auto()
    #: With `restart=True`, or with no thread id and no answer.
    RESTART = auto()
    #: With no inputs and no answer.
    CONTINUE = auto()
    #: With `resume=` or `answers=`.
    ANSWER = auto()
    #: A worker's.
    RECOVER = auto()
    #: `update_state`.
    EDIT = auto()


class Action(Enum):
    NEW_RUN = auto()
    GO_ON = auto()
    #: End the waits that the call answers, and go on.
    TAKE_ANSWERS = auto()
    #: Give the stored result or the open questions, and write nothing.
    REPORT = auto()
    EDIT = auto()


class Refusal(NamedTuple):
    error: type[YaabError]
    #: Follows "thread 'id' ", and names a call that would work.
    reason: str


def _no_inputs(reason: str) -> Refusal:
    return Refusal(ThreadStateError, f"{reason}, or abandon that run with restart=True")


def _no_answer(reason: str) -> Refusal:
    return Refusal(ThreadStateError, reason)


_BUSY = Refusal(ThreadBusyError, "is being run by someone else; call again when it is done")
_RECOVERED = Refusal(ThreadBusyError, "was recovered by someone else")
_ANSWER_FIRST = _no_inputs("is paused, so it takes no inputs; answer it with resume= or answers=")
_CONTINUE_IT = "call with no inputs to continue it"

_Row: TypeAlias = dict[Call, Action | Refusal]
_AT_REST: Final[_Row] = {
    Call.START: Action.NEW_RUN,
    Call.RESTART: Action.NEW_RUN,
    Call.CONTINUE: Action.GO_ON,
    Call.RECOVER: _RECOVERED,
    Call.EDIT: Action.EDIT,
}

TABLE: Final[dict[Situation, _Row]] = {
    Situation.UNKNOWN: {
        **_AT_REST,
        Call.CONTINUE: Action.NEW_RUN,
        Call.ANSWER: _no_answer(
            "is unknown, so it has no question to answer; start it by calling with inputs"
        ),
        Call.EDIT: Refusal(ThreadStateError, "is unknown; start it by calling with inputs"),
    },
    Situation.RUNNING: dict.fromkeys(Call, _BUSY),
    Situation.ABANDONED: {
        **_AT_REST,
        Call.START: _no_inputs(f"crashed while running, so it takes no inputs; {_CONTINUE_IT}"),
        Call.ANSWER: _no_answer(f"crashed, and is not waiting for an answer; {_CONTINUE_IT}"),
        Call.RECOVER: Action.GO_ON,
    },
    Situation.ASKING: {
        **_AT_REST,
        Call.START: _ANSWER_FIRST,
        Call.CONTINUE: Action.REPORT,
        Call.ANSWER: Action.TAKE_ANSWERS,
    },
    Situation.ASKING_UNSEEN: {
        **_AT_REST,
        Call.START: _ANSWER_FIRST,
        Call.ANSWER: Action.TAKE_ANSWERS,
    },
    Situation.STOPPED: {
        **_AT_REST,
        Call.START: _no_inputs(
            "is in the middle of a run, so it takes no inputs; call with none to continue it"
        ),
        Call.ANSWER: _no_answer(f"has no open question; {_CONTINUE_IT}"),
    },
    Situation.FAILED: {
        **_AT_REST,
        Call.ANSWER: _no_answer(f"failed, and is not waiting for an answer; {_CONTINUE_IT}"),
    },
    Situation.DONE: {
        **_AT_REST,
        Call.CONTINUE: Action.REPORT,
        Call.ANSWER: _no_answer(
            "is done, so it has no question to answer; call with inputs to start a new run"
        ),
    },
}


_BY_STATUS: Final = {situation.name.lower(): situation for situation in Situation}


def decide(thread_id: str, situation: Situation, call: Call) -> Action:
    """Raises the table's refusal, if it has one."""
    verdict = TABLE[situation][call]
    if isinstance(verdict, Refusal):
        raise verdict.error(f"thread {thread_id!r} {verdict.reason}")
    return verdict


def status_of(snapshot: Any) -> str:
    """The status that a snapshot states, or the one that its frontier implies.

    `put` stores any dict, so nothing is taken for granted.
    """
    status = snapshot.get("status")
    if type(status) is str and status in STATUSES and "started" in snapshot:
        return status
    frontier = snapshot.get("frontier")
    waiting = type(frontier) is list and any(name != "__end__" for name in map(str, frontier))
    return "paused" if waiting else "done"


def has_open_wait(snapshot: Any) -> bool:
    return any(map(is_waiting, tasks_in(snapshot).values()))


def situation_of(snapshot: Snapshot, status: str) -> Situation:
    """`status` is the snapshot's, or "abandoned"."""
    if status != "paused":
        return _BY_STATUS[status]
    if has_open_wait(snapshot):
        return Situation.ASKING
    is_upstreams = "started" not in snapshot or snapshot.get("imported")
    return Situation.ASKING_UNSEEN if is_upstreams else Situation.STOPPED


# The transitions.


def begin(snapshot: Snapshot, step: int) -> None:
    """A new run starts at `step`."""
    snapshot["retries"] = {}
    snapshot["started"] = step


def go_on(snapshot: Snapshot, step: int, recoveries: Recoveries | None) -> int:
    """A run that stopped at `step` goes on, perhaps on a worker. Returns the step of its claim."""
    if recoveries is not None:
        snapshot["recoveries"] = recoveries
    snapshot.pop("error", None)
    snapshot.pop("imported", None)
    return _skip(snapshot, step)


def claim(snapshot: Snapshot, owner: str) -> None:
    snapshot.setdefault("run", owner)
    snapshot["status"] = "running"
    snapshot["owner"] = owner


def leave(snapshot: Snapshot, status: str) -> None:
    """The runner leaves the thread "done" or "paused"."""
    snapshot["status"] = status
    del snapshot["owner"]


def failure(error: str) -> dict[str, Any]:
    """The note that makes a thread failed. A note needs no snapshot, which may be unfit to save."""
    return {"status": "failed", "owner": None, "error": error}


def edit(snapshot: Snapshot, step: int, editor: str) -> int:
    """An edit keeps the status. `editor` is unique to it. Returns its step."""
    status = snapshot["status"] = status_of(snapshot)
    if "started" not in snapshot and status == "paused":
        snapshot["imported"] = True
    # A store would take a second edit with the very same bytes for a repeat of the first.
    snapshot["owner"] = editor
    return _skip(snapshot, step)


def fork(snapshot: Snapshot) -> None:
    """Nobody runs a fork, and no worker should take it for abandoned."""
    if status_of(snapshot) == "running":
        snapshot["status"] = "paused"
    snapshot.pop("owner", None)
    snapshot.pop("run", None)
    snapshot.pop("recoveries", None)


def next_recovery(snapshot: Snapshot, step: int) -> Recoveries:
    """Counts how often in a row the thread is recovered without having got any further."""
    tasks = tasks_in(snapshot).values()
    subgraph_steps = sum(task["graph"]["steps"] + 1 for task in tasks if "graph" in task)
    finished = sum("updates" in task for task in tasks)
    at = [supersteps_at(snapshot, step) + snapshot.get("started", 0), finished, subgraph_steps]
    earlier = snapshot.get("recoveries", {})
    return {"at": at, "count": earlier["count"] + 1 if earlier.get("at") == at else 1}


def give_up() -> dict[str, Any]:
    """The note for a thread that has used up its recoveries."""
    error = f"abandoned {MAX_RECOVERIES + 1} times at one point; it may be killing its workers"
    return failure(error) | {"recoveries": {"at": None}}


def _skip(snapshot: Snapshot, step: int) -> int:
    """History is never rewritten, so a record that is no superstep takes the next number too."""
    snapshot.setdefault("started", 0)
    snapshot["skipped"] = snapshot.get("skipped", 0) + 1
    return step + 1

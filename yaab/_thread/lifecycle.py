"""A thread's statuses, the calls that can be made on it, and what each call does in each status.

Theory of operation
-------------------

A thread is at rest, or it has one runner. A call reads the thread, finds its row in `TABLE`, and
gets an action or a refusal. A refusal changes nothing. An action that runs the thread starts with
a claim: a write that succeeds only if nobody has written since the read. The runner then leaves
the thread in one of six ways, or dies:

                                   +--> done       the graph reached its end
                                   +--> paused     a question is open
                                   +--> waiting    only timers and messages are awaited
    at rest --claim--> running ----+--> failed     an exception
                          |        +--> cancelled  its caller stopped it
                          |        +--> abandoned  its process is going away, and hands it over
                          +-----------> abandoned  the runner is gone, and its lease has lapsed

A runner that dies writes nothing, so a thread is also abandoned if it is stored as running and its
lease is no longer held. A thread at rest is "queued" if a worker is to start its next run.
Workers also continue abandoned threads, and those whose waits are over.

A situation is a status together with whatever else decides a call. Above all, that is an open
wait, which only `cancel` and `restart=True` drop.

Only the functions in this file write a status. None of them reads or writes a store.
"""

from enum import Enum, auto
from os import urandom
from typing import Any, Final, NamedTuple, TypeAlias

from .._stores import FILTERS
from ..exceptions import ThreadBusyError, ThreadStateError, YaabError
from .format2 import tasks_in
from .snapshot import Recoveries, Snapshot, supersteps_at

#: The statuses that are stored.
STATUSES: Final = FILTERS

#: The field that marks the snapshot of a thread which `LangGraphSaver` keeps.
LANGGRAPH: Final = "__langgraph__"

#: A thread that has lost this many more workers at one and the same point is likely the cause.
MAX_RECOVERIES: Final = 3


class _Key(Enum):
    # An Enum hashes its name in Python, which would cost a short call a tenth of its time.
    __hash__ = object.__hash__


class Situation(_Key):
    UNKNOWN = auto()
    QUEUED = auto()
    RUNNING = auto()
    WAITING = auto()
    ABANDONED = auto()
    #: Abandoned, with an open wait.
    ABANDONED_ASKING = auto()
    #: Paused, with an open question.
    ASKING = auto()
    #: Paused by upstream, which does not store the question.
    ASKING_UNSEEN = auto()
    #: Paused with no question, as a fork from the middle of a run is.
    STOPPED = auto()
    #: Failed or cancelled.
    BROKEN_OFF = auto()
    #: The same, with an open wait.
    BROKEN_OFF_ASKING = auto()
    DONE = auto()


class Call(_Key):
    #: With inputs, other than those of the thread's unfinished run.
    START = auto()
    #: The same, on a graph with `multi_turn`.
    NEXT_TURN = auto()
    #: With `restart=True`.
    RESTART = auto()
    #: With no thread id and no answer.
    UNNAMED = auto()
    #: With no answer, and with no inputs or those of the unfinished run.
    CONTINUE = auto()
    #: With `resume=`.
    RESUME = auto()
    #: With `answers=`.
    ANSWER = auto()
    #: A worker's: for an abandoned thread, for a wait that is over, and for submitted inputs.
    RECOVER = auto()
    WAKE = auto()
    DEQUEUE = auto()
    #: `update_state`.
    EDIT = auto()


class Action(Enum):
    NEW_RUN = auto()
    GO_ON = auto()
    #: End the waits that the call answers, and go on.
    TAKE_ANSWERS = auto()
    #: Go on if a wait is over. If not, give the stored result or the open questions.
    REPORT = auto()
    EDIT = auto()


class Refusal(NamedTuple):
    error: type[YaabError]
    #: Follows "thread 'id' ", and names a call that would work. It may have "{status}" in it.
    reason: str


def _refuse(reason: str) -> Refusal:
    return Refusal(ThreadStateError, reason)


_Row: TypeAlias = dict[Call, Action | Refusal]


def _no_inputs(why: str, advice: str) -> _Row:
    reason = f"{why}, so it takes no new inputs; {advice}, or abandon that run with restart=True"
    return dict.fromkeys((Call.START, Call.NEXT_TURN, Call.DEQUEUE), _refuse(reason))


def _no_answer(reason: str) -> _Row:
    return dict.fromkeys((Call.RESUME, Call.ANSWER), _refuse(reason))


_CONTINUE_IT = "call with no inputs to continue it"
_QUEUE_OR_DROP = "add to its queue with submit, or empty that with cancel"
_START_IT = "start it by calling with inputs"
_NEEDS_AN_ID = _refuse(
    "has an open question or wait, which a call with no thread_id would drop; pass thread_id= to "
    "give each run a thread of its own, or answer with resume=, or drop it with restart=True"
)

_MOVED_ON = Refusal(ThreadBusyError, "was continued by someone else")

_AT_REST: Final[_Row] = {
    **dict.fromkeys((Call.START, Call.NEXT_TURN, Call.RESTART, Call.UNNAMED), Action.NEW_RUN),
    Call.CONTINUE: Action.GO_ON,
    Call.DEQUEUE: Action.NEW_RUN,
    Call.RECOVER: _MOVED_ON,
    Call.WAKE: _MOVED_ON,
    Call.EDIT: Action.EDIT,
}
_PAUSED: Final[_Row] = {
    **_AT_REST,
    **_no_inputs("is paused", "answer it with resume= or answers="),
    Call.UNNAMED: _NEEDS_AN_ID,
    Call.RESUME: Action.TAKE_ANSWERS,
    Call.ANSWER: Action.TAKE_ANSWERS,
}
_WAKES: Final[_Row] = {Call.CONTINUE: Action.REPORT, Call.WAKE: Action.REPORT}
# An answer by id may repeat or correct one that was taken. Without an id it could land on a
# question that nobody has seen, as no call has returned that.
_UNFINISHED: Final[_Row] = {
    **_AT_REST,
    Call.RESUME: _refuse(f"{{status}}, and is not waiting for an answer; {_CONTINUE_IT}"),
    Call.ANSWER: Action.TAKE_ANSWERS,
}
_UNFINISHED_ASKING: Final[_Row] = {
    **_UNFINISHED,
    **_no_inputs(
        "{status} with an open question or wait", f"answer it with answers=, or {_CONTINUE_IT}"
    ),
    Call.UNNAMED: _NEEDS_AN_ID,
    Call.RESUME: _refuse(
        f"{{status}}, so it takes answers only by id; use answers=, or {_CONTINUE_IT}"
    ),
}

TABLE: Final[dict[Situation, _Row]] = {
    Situation.UNKNOWN: {
        **_AT_REST,
        **_no_answer(f"is unknown, so it has no question to answer; {_START_IT}"),
        Call.CONTINUE: Action.NEW_RUN,
        Call.EDIT: _refuse(f"is unknown; {_START_IT}"),
    },
    Situation.RUNNING: dict.fromkeys(
        Call, Refusal(ThreadBusyError, "is being run by someone else; call again when it is done")
    ),
    Situation.QUEUED: {
        **dict.fromkeys(
            Call, Refusal(ThreadBusyError, f"is queued for a worker; {_QUEUE_OR_DROP}")
        ),
        Call.DEQUEUE: Action.NEW_RUN,
    },
    Situation.WAITING: {
        **_PAUSED,
        **_no_inputs("is waiting for a timer or a message", "queue them with submit"),
        **_no_answer(f"is waiting for a timer or a message, and has no question; {_CONTINUE_IT}"),
        **_WAKES,
    },
    Situation.ABANDONED: {
        **_UNFINISHED,
        **_no_inputs("{status}", _CONTINUE_IT),
        Call.NEXT_TURN: Action.NEW_RUN,
        Call.RECOVER: Action.GO_ON,
    },
    Situation.ABANDONED_ASKING: {**_UNFINISHED_ASKING, Call.RECOVER: Action.GO_ON},
    Situation.ASKING: {**_PAUSED, **_WAKES},
    Situation.ASKING_UNSEEN: _PAUSED,
    Situation.STOPPED: {
        **_AT_REST,
        **_no_inputs("is in the middle of a run", _CONTINUE_IT),
        **_no_answer(f"has no open question; {_CONTINUE_IT}"),
    },
    Situation.BROKEN_OFF: _UNFINISHED,
    Situation.BROKEN_OFF_ASKING: _UNFINISHED_ASKING,
    Situation.DONE: {
        **_AT_REST,
        **_no_answer(
            "is done, so it has no question to answer; call with inputs to start a new run"
        ),
        Call.CONTINUE: Action.REPORT,
    },
}

# Without an open wait, and with one.
_BY_STATUS: Final = {
    "queued": (Situation.QUEUED, Situation.QUEUED),
    "waiting": (Situation.STOPPED, Situation.WAITING),
    "running": (Situation.RUNNING, Situation.RUNNING),
    "paused": (Situation.STOPPED, Situation.ASKING),
    "done": (Situation.DONE, Situation.DONE),
    "failed": (Situation.BROKEN_OFF, Situation.BROKEN_OFF_ASKING),
    "cancelled": (Situation.BROKEN_OFF, Situation.BROKEN_OFF_ASKING),
    "abandoned": (Situation.ABANDONED, Situation.ABANDONED_ASKING),
}


def decide(thread_id: str, situation: Situation, call: Call, status: str = "") -> Action:
    """Raises the table's refusal, if it has one."""
    verdict = TABLE[situation][call]
    if isinstance(verdict, Refusal):
        what = status if status == "failed" else f"was {status}"
        raise verdict.error(f"thread {thread_id!r} {verdict.reason.replace('{status}', what)}")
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
    tasks = tasks_in(snapshot).values()
    return any("answer" not in wait for task in tasks for wait in task.get("waits", ()))


def situation_of(snapshot: Snapshot, status: str) -> Situation:
    """`status` is the snapshot's, or "abandoned"."""
    if status == "paused" and ("started" not in snapshot or snapshot.get("imported")):
        return Situation.ASKING_UNSEEN
    if "is_unborn" in snapshot and status != "queued":
        return Situation.UNKNOWN
    return _BY_STATUS[status][status != "done" and has_open_wait(snapshot)]


def status_of_run(snapshot: Snapshot) -> str:
    """That of the thread's last run, also while its next is queued."""
    status = status_of(snapshot)
    return snapshot.get("was", status) if status == "queued" else status


def is_free(snapshot: Snapshot, status: str) -> bool:
    """Whether submitted inputs may start a run."""
    return TABLE[situation_of(snapshot, status)][Call.DEQUEUE] is Action.NEW_RUN


def next_start(snapshot: Snapshot, step: int) -> int:
    """The step at which the thread's next run begins, if that is what happens to it next."""
    return step if "is_unborn" in snapshot else step + 1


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
    snapshot.pop("given_up", None)
    snapshot.pop("is_closed", None)
    return _skip(snapshot, step)


def claim(snapshot: Snapshot, owner: str) -> None:
    snapshot.setdefault("run", owner)
    snapshot["status"] = "running"
    snapshot["owner"] = owner


def leave(snapshot: Snapshot, status: str) -> None:
    """The runner leaves the thread "done", "paused" or "waiting"."""
    snapshot["status"] = status
    del snapshot["owner"]


def ending(status: str, error: str | None = None) -> dict[str, Any]:
    """The note that leaves a thread "failed", "cancelled" or "abandoned".

    A note needs no snapshot, which may be unfit to save.
    """
    note = {"status": status, "owner": None}
    return note if error is None else note | {"error": error}


def closing() -> dict[str, Any]:
    """The note that leaves a thread cancelled, with its open waits closed."""
    return ending("cancelled") | {"is_closed": True, "error": None}


def unborn(graph: str) -> Snapshot:
    """A new thread that only has a request."""
    empty: Snapshot = {"state": {}, "frontier": [], "retries": {}, "started": 0, "graph": graph}
    return empty | {"status": "queued", "is_unborn": True, "posted": urandom(8).hex()}


def posted(snapshot: Snapshot, status: str, *, starts_a_run: bool) -> dict[str, Any]:
    """The note that says that the inbox has a request. No two are alike, as a store would think."""
    note = {"posted": urandom(8).hex()}
    if starts_a_run and is_free(snapshot, status):
        return note | {"status": "queued", "was": status_of_run(snapshot)}
    return note


def cancel(snapshot: Snapshot, *, stops: bool, is_followed: bool) -> dict[str, Any]:
    """The note for a cancel that `stops` the run, unless that is done, or only drops requests."""
    status, note = status_of_run(snapshot), {}
    if status == "queued" or (stops and status != "done"):
        status, note = "cancelled", closing()
    is_queued = is_followed and (bool(note) or status_of(snapshot) == "queued" or status == "done")
    return note | ({"status": "queued", "was": status} if is_queued else {"status": status})


def refuse(snapshot: Snapshot, error: str) -> dict[str, Any]:
    """The note for a request that cannot even be started. The last run stays as it ended."""
    if "is_unborn" in snapshot:
        return ending("failed", error)
    return {"status": status_of_run(snapshot)}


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
    if (status := status_of_run(snapshot)) in ("running", "abandoned"):
        snapshot["status"] = "paused"
    elif status != status_of(snapshot) or status == "queued":
        snapshot["status"] = "cancelled" if status == "queued" else status
    for field in "inbox", "request", "posted", "refused", "taken", "returned":  # It has no letters.
        snapshot.pop(field, None)  # type: ignore[misc]
    snapshot.pop("owner", None)
    snapshot.pop("run", None)
    snapshot.pop("outbox", None)
    snapshot.pop("recoveries", None)


def next_recovery(snapshot: Snapshot, step: int) -> Recoveries:
    """Counts how often in a row the thread is recovered without having got any further."""
    tasks = tasks_in(snapshot).values()
    subgraph_steps = sum(task["graph"]["steps"] + 1 for task in tasks if "graph" in task)
    results = sum(("updates" in task) + len(task.get("once", ())) for task in tasks)
    at = [supersteps_at(snapshot, step) + snapshot.get("started", 0), results, subgraph_steps]
    earlier = snapshot.get("recoveries", {})
    if earlier.get("at") != at:
        return {"at": at, "count": 1}
    was_handed_over = snapshot.get("status") == "abandoned" and snapshot.get("owner") is None
    return {"at": at, "count": earlier["count"] + (not was_handed_over)}


def missed_recovery(recoveries: Recoveries, worker: str) -> dict[str, Any]:
    """The note for a recovery that could not even claim the thread. `worker` is unique to it."""
    return {"status": "abandoned", "owner": worker, "recoveries": recoveries}


def give_up(cause: str | None = None) -> dict[str, Any]:
    """The note for a thread that has used up its recoveries. `cause` kept it from being claimed."""
    error = cause or (
        f"abandoned {MAX_RECOVERIES + 1} times at one point; it may be killing its workers"
    )
    return ending("failed", error) | {"recoveries": {"at": None}, "given_up": True}


def _skip(snapshot: Snapshot, step: int) -> int:
    """History is never rewritten, so a record that is no superstep takes the next number too."""
    snapshot.setdefault("started", 0)
    snapshot["skipped"] = snapshot.get("skipped", 0) + 1
    return step + 1

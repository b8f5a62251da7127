"""The fields of a thread's snapshot: all that is stored of it at one step.

A snapshot is a plain dict, so that the engine can store just what changed in it. The classes here
give its fields their types. Any of them may be missing, except where a comment says otherwise.
"""

from collections.abc import Collection
from itertools import takewhile
from typing import Any, Final, Literal, TypeAlias, TypedDict

from .._program.commands import Entry, Handoff, Update

#: How many containers a snapshot has around a task's update, answer or `once` result.
TASK_DEPTH: Final = 5
#: How many it has around a subgraph's snapshot.
SUBGRAPH_DEPTH: Final = 3
#: The task that holds the outbox within a superstep. Every superstep has this one.
OUTBOX_TASK: Final = "0"

#: What a subgraph has written to one of its parent's keys. See writes.py.
Mark: TypeAlias = Literal["last", "whole"] | int | list[Any]


class GraphSnapshot(TypedDict, total=False):
    """What a graph has, whether it runs by itself or inside another."""

    #: As of the last fold. Always there.
    state: dict[str, Any]
    #: The tasks of the next superstep.
    frontier: list[Entry]
    #: Instead of a frontier: the nodes whose updates are folded, but whose routers have yet to run.
    routing: list[str]
    #: Where those nodes' Commands lead.
    goto: list[Entry]
    #: For each join that is half met, the sources that have arrived.
    joins: dict[str, list[str]]
    #: Tasks that wait until nothing else is left to run.
    deferred: list[Entry]
    #: The keys that the schema has lost, each with its value and then the writes that wait for it.
    set_aside: dict[str, list[Any]]


class SubgraphSnapshot(GraphSnapshot, total=False):
    #: The supersteps that it has finished. Always there.
    steps: int
    writes: dict[str, Mark]
    #: By key, how far its writes have been through the validators that its parent has too.
    converted: dict[str, bool | None]
    #: The parent's keys that it has deleted.
    deleted: list[str]
    #: There once it has folded a superstep in which a node handed off. That was its last.
    handoff: Handoff
    #: Only of a guest (_run/hosting.py): what it keeps for itself, the names of the questions that
    #: its current step has asked, and the keys of the tasks that it has stopped for.
    guest: dict[str, Any]
    asked: list[str]
    waiting: list[str]


class Wait(TypedDict, total=False):
    """Something that a task stopped for. See waits.py."""

    kind: Literal["question", "breakpoint", "sleep", "message", "share"]
    #: Of a question or a breakpoint. A question keeps it when it is opened again.
    id: str
    #: Stands for this opening of the question, where `id` does not.
    ticket: str
    topic: str
    #: The limit whose share it waits for.
    limit: list[Any]
    #: In milliseconds since the epoch, by the store's clock.
    deadline: int
    #: When a question or a breakpoint came up, in milliseconds since the epoch.
    asked: int
    node: str
    #: Missing where the answer was stored without its question.
    value: Any
    key: str
    #: How many of its kind, or on its topic, the attempt had come to before this one.
    position: int
    #: Shared by the questions that one attempt left open together.
    round: int
    #: The node checks the answer's type.
    is_typed: bool
    #: The state was edited while this was the task's only open question.
    is_edited: bool
    #: There once the wait is over.
    answer: Any
    is_timed_out: bool
    #: The position of the letter that its answer came in, and why the node refused that answer.
    letter: int
    refusal: str
    #: An effect may have happened since the answer, which can thus no longer be corrected.
    is_final: bool


class TaskProgress(TypedDict, total=False):
    """What one task has done so far."""

    #: There once the task has finished, unless `graph` says what it wrote.
    updates: list[Update]
    goto: list[Entry]
    handoff: Handoff
    #: Of a finished subgraph that an edit has replaced by its writes.
    deleted: list[str]
    waits: list[Wait]
    #: The task runs although it has open waits, since another of them is over.
    runs_anyway: bool
    #: The key of the last task inside this one that may have had an effect.
    acted: str
    #: The results of `ctx.once`, by name.
    once: dict[str, Any]
    graph: SubgraphSnapshot
    #: Some answers or `once` results of this subgraph's earlier steps are no longer kept.
    forgetful: bool
    #: The steps of a subgraph that was stored in format 2, until its thread is claimed or edited.
    replay: list[dict[str, Any]]
    #: What the steps of subgraphs have added to the Outbox, each as [log, first, events].
    outbox: dict[str, list[Any]]


class Recoveries(TypedDict, total=False):
    #: How far the thread had got.
    at: list[int] | None
    count: int


class Limits(TypedDict, total=False):
    """What a worker needs to carry on as the last caller asked."""

    max_supersteps: int
    max_concurrency: int
    #: How many supersteps each graph had finished when that call began. The key is a subgraph's
    #: task, or "" for the thread's own graph.
    since: dict[str, int]
    has_deps: bool


class InboxMarks(TypedDict, total=False):
    """Positions in the thread's inbox, up to which letters were acted on. See letters.py."""

    started: int
    answered: int
    #: The last few answers that `answered` has passed although their questions were not open.
    missed: list[int]
    cancelled: int
    #: Requests before this one were dropped by a cancel.
    dropped: int
    #: What `started` and `answered` were when this run began.
    before: list[int]


class Outbox(TypedDict, total=False):
    """What a run that a worker has run knows of its events. See _worker/following."""

    #: The number of its log, which is the step at which a worker first claimed it.
    log: int
    #: How many chunks the log had when the superstep began.
    chunks: int
    #: The events that the log may lack, and the number of the first.
    first: int
    events: list[list[Any]]
    #: For how many milliseconds they are kept, and from when, by the store's clock.
    keep: int
    ended: int


class Snapshot(GraphSnapshot, total=False):
    """A thread's. One of upstream's, or one that was put by hand, lacks `started`."""

    status: str
    error: str
    #: The retries that each node has used in this run.
    retries: dict[str, int]
    #: The `name` of the graph.
    graph: str
    #: The thread's, which every later run keeps. Its row may have more. See _run/labelling.py.
    labels: dict[str, str]
    #: `Program.versions` and `Program.renames` of the code that the thread fits.
    versions: dict[str, int]
    renamed: int
    #: The run began before a migration, so its inputs may have another form by now.
    is_migrated: bool
    #: The run's first step, and how many steps since then were not supersteps.
    started: int
    skipped: int
    #: The digest of the run's inputs, as they were given.
    inputs: int
    #: Left out while they are the defaults, and the run is in its first call.
    limits: Limits
    #: For a graph with no name: eight hex digits for each node, from its name and its function's.
    nodes: str
    #: Unique names of the run, and of whoever is running it now.
    run: str
    owner: str | None
    #: How often the thread was recovered without getting any further.
    recoveries: Recoveries
    #: It failed because it was given up, so its last runner may have done more than is stored.
    given_up: bool
    #: It was paused by upstream, so its question is not known, and has been edited since.
    imported: bool
    inbox: InboxMarks
    outbox: Outbox
    #: Of a submitted run: the position of its letter, and its lane on the agenda.
    request: int
    lane: str
    #: The name, concurrency, rate and window of the limit that the run was submitted with.
    limit: list[Any]
    #: There while the inbox has requests. A note gives it a random value.
    posted: str
    #: By their positions, why requests could not even be started.
    refused: dict[str, str]
    #: While the thread is "queued", the status of its last run.
    was: str
    #: The thread was made by a request, and has had no run yet.
    is_unborn: bool
    #: A cancel has closed the waits that are still open in `tasks`.
    is_closed: bool
    #: The run has had a wait with a deadline or for a message, so calls consult the clock.
    is_timed: bool
    #: By topic, the position of the last message that was taken.
    taken: dict[str, int]
    #: The [position, topic, frame] of messages whose tasks a chat's next turn dropped.
    returned: list[list[Any]]
    #: By key, the [id, value] of questions that have timed out and were not answered since.
    expired: dict[str, list[Any]]
    #: The progress within the superstep, by task key.
    tasks: dict[str, TaskProgress]


def supersteps_at(snapshot: Snapshot, step: int) -> int:
    """How many the run has finished. Resumes and edits take step numbers too."""
    return step - snapshot.get("started", 0) - snapshot.get("skipped", 0)


def has_ended(graph: GraphSnapshot) -> bool:
    return not graph.get("frontier") and "routing" not in graph


# A task's key is its index in the frontier, such as "2". In a subgraph it is the subgraph's own
# key, the subgraph's step and the index: "2/7/0". The pause after a node has "after NAME" for an
# index. Question ids and idempotency keys are derived from these keys, so they must not change.


def task_key(subgraph: str, step: int, index: int | str) -> str:
    """`subgraph` is the key of the task's subgraph, or "" if it is in none."""
    return f"{subgraph}/{step}/{index}" if subgraph else str(index)


def place_of(key: str) -> tuple[str, int]:
    """The `subgraph` and the `step` that made this key, or "" and 0."""
    numbers = list(takewhile(str.isdecimal, key.split("/")))
    if len(numbers) % 2:
        del numbers[-1]
    return ("/".join(numbers[:-1]), int(numbers[-1])) if numbers else ("", 0)


def in_scheduled_order(keys: Collection[str]) -> list[str]:
    if all(map(str.isdecimal, keys)):  # None is in a subgraph, and this is far quicker.
        return sorted(keys, key=int)
    return sorted(keys, key=schedule_of)


def schedule_of(key: str) -> list[int]:
    return [int(part) if part.isdecimal() else -1 for part in key.split("/")]

"""What a thread's tasks wait for, and how those waits end, as plain data and in words."""

from collections.abc import Hashable, Iterable, Iterator
from datetime import datetime
from typing import Any

from .._storage.langgraph_threads.layout import is_langgraphs
from .._storage.loading import moment_at
from .._thread.format2 import tasks_in
from .._thread.snapshot import Wait
from .._thread.waits import open_questions, open_waits, ticket_of
from .changes import Render
from .terminal import clock

Described = dict[str, Any]


def moment_of(milliseconds: int) -> datetime:
    return moment_at(milliseconds * 1000)


def questions_of(fields: dict[str, Any], render: Render) -> list[Described]:
    if is_langgraphs(fields):
        return [each | {"value": render(each["value"])} for each in fields["interrupts"]]
    return [
        {"id": wait["id"], "node": wait["node"], "value": render(wait["value"]), **_deadline(wait)}
        for _, _, wait in open_questions(tasks_in(fields))
    ]


def waits_of(fields: dict[str, Any]) -> list[Described]:
    """The open waits that are no questions."""
    waits = (wait for _, _, wait in open_waits(tasks_in(fields)) if "id" not in wait)
    return [_named(wait) | _deadline(wait) for wait in waits]


def _named(wait: Wait) -> Described:
    if wait["kind"] == "share":
        return {"kind": "limit", "node": wait["node"], "limit": wait["limit"][0]}
    return {key: value for key, value in wait.items() if key in ("kind", "node", "id", "topic")}


def _deadline(wait: Wait) -> Described:
    has_one = "deadline" in wait and wait["kind"] != "share"
    return {"deadline": moment_of(wait["deadline"])} if has_one else {}


def until(wait: Described) -> str:
    return f" until {clock(wait['deadline'])}" if "deadline" in wait else ""


def wait_text(wait: Described) -> str:
    """It follows the node's name."""
    if wait["kind"] == "limit":
        return f"waits for the limit {wait['limit']!r}"
    what = "sleeps" if wait["kind"] == "sleep" else f"waits for a message on {wait['topic']!r}"
    return what + until(wait)


def ending_text(ending: Described) -> str:
    """It follows the node's name."""
    outcome, topic = ending["outcome"], f" on {ending['topic']!r}" if "topic" in ending else ""
    if outcome == "received":
        return f"received {ending.get('value', 'a message')}{topic}"
    if outcome == "slept":
        return f"slept{until(ending)}"
    if outcome == "timed_out":
        return f"timed out{topic}"
    what = {"sleep": "sleep", "message": "wait", "limit": "wait"}.get(ending["kind"], "question")
    return f"had its {what}{topic} closed"


class WaitWatcher:
    """Follows a thread's records, and collects the answers and other endings of its waits.

    A wait may end without a stop, as when its message came first. Only progress then shows it, and
    that is gone when the superstep is over.
    """

    def __init__(self, render: Render) -> None:
        self._render = render
        self._answers: list[Described] = []
        self._endings: list[Described] = []
        self._open: dict[Hashable, Described] = {}
        self._questions: dict[Hashable, Described] = {}
        self._over: set[Hashable] = set()
        self._taken: dict[str, int] = {}

    def start_from(self, fields: dict[str, Any]) -> None:
        """What is over by now is no news."""
        tasks = tasks_in(fields)
        self._answers, self._endings = [], []
        self._open = {_name_of(*placed): _named(placed.wait) for placed in open_waits(tasks)}
        self._questions = {
            name: {"id": wait["id"], "node": wait["node"]}
            for key, at, wait in open_questions(tasks)
            for name in (ticket_of(wait), (key, at))
        }
        self._over = {name for name, _ in _ended(tasks, tasks)}
        self._taken = dict(fields.get("taken", {}))

    def look_at(self, tasks: dict[str, Any], keys: Iterable[str]) -> None:
        for name, wait in _ended(tasks, keys):
            if name not in self._over:
                self._over.add(name)
                self._take(name, wait)

    def news(self, fields: dict[str, Any]) -> tuple[list[Described], list[Described]]:
        """The answers and the other endings since `start_from`."""
        self.look_at(tasks := tasks_in(fields), tasks)
        told = {ending.get("topic") for ending in self._endings if "value" in ending}
        for mark, position in fields.get("taken", {}).items():
            # Only "sync" durability is sure to store progress, which has the message itself.
            if position != self._taken.get(mark) and (topic := mark.rstrip("\0")) not in told:
                self._endings.append({"kind": "message", "topic": topic, "outcome": "received"})
        return self._answers, self._endings

    def closed(self) -> list[Described]:
        """The endings that a cancel gives the waits that were open."""
        still_open = (wait for name, wait in self._open.items() if name not in self._over)
        return [wait | {"outcome": "closed"} for wait in still_open]

    def _take(self, name: Hashable, wait: Wait) -> None:
        if (kind := wait["kind"]) == "share":  # It is over at once, and its task asks again.
            return
        if "deadline" in wait and ("is_timed_out" in wait or kind == "sleep"):
            outcome = "slept" if kind == "sleep" else "timed_out"
            self._endings.append(_named(wait) | _deadline(wait) | {"outcome": outcome})
        elif kind == "message" and "is_timed_out" not in wait:
            value = self._render(wait["answer"])
            self._endings.append(_named(wait) | {"outcome": "received", "value": value})
        elif kind == "question" and name in self._questions:
            self._answers.append(self._questions[name] | {"value": self._render(wait["answer"])})


def _ended(tasks: dict[str, Any], keys: Iterable[str]) -> Iterator[tuple[Hashable, Wait]]:
    for key in keys:
        for at, wait in enumerate(tasks.get(key, {}).get("waits", ())):
            if "answer" in wait:
                yield _name_of(key, at, wait), wait


def _name_of(key: str, at: int, wait: Wait) -> Hashable:
    """A wait's index can change, so that is only for format 2, whose answers have nothing else."""
    if "id" in wait:
        return ticket_of(wait)
    return (
        (key, wait["kind"], wait.get("topic"), wait.get("position"))
        if "node" in wait
        else (key, at)
    )

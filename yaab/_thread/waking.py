"""Works out which open waits are over, given the inbox and the time. It changes nothing."""

from typing import Any, NamedTuple

from .letters import ANSWERS, MESSAGE, Letter, is_for_this_run, of_kind
from .snapshot import Snapshot, Wait
from .waits import PlacedWait, ticket_of


class Message(NamedTuple):
    position: int
    #: The key in the snapshot's "taken" that passes it.
    mark: str
    data: bytes


class Ending(NamedTuple):
    """With neither an answer nor a message, the wait's time is up."""

    placed: PlacedWait
    #: The position of the letter that has the answer, and the answer as a frame.
    answer: tuple[int, bytes] | None = None
    message: Message | None = None


def endings_of(
    snapshot: Snapshot, waits: list[PlacedWait], letters: list[Letter], now: int
) -> list[Ending]:
    """`letters` are the live ones. An answer was checked against its deadline when it came."""
    answers = {
        ticket: (letter.position, answer)
        for letter in of_kind(letters, ANSWERS)
        for ticket, answer in letter.body["answers"].items()
    }
    taken, endings = dict(snapshot.get("taken", {})), []
    for placed in waits:
        wait = placed.wait
        if wait["kind"] == "message" and (message := next_message(snapshot, taken, letters, wait)):
            taken[message.mark] = message.position
            endings.append(Ending(placed, message=message))
        elif answers and "id" in wait and ticket_of(wait) in answers:
            endings.append(Ending(placed, answer=answers[ticket_of(wait)]))
        elif wait.get("deadline", now + 1) <= now:
            endings.append(Ending(placed))
    return endings


def next_message(
    snapshot: Snapshot, taken: dict[str, int], letters: list[Letter], wait: Wait
) -> Message | None:
    """The oldest on the wait's topic that is not `taken`, unless that came after the deadline."""
    topic = wait["topic"]
    for position, of_topic, data in snapshot.get("returned", ()):
        if of_topic == topic and position > taken.get(returned_mark(topic), 0):
            return Message(position, returned_mark(topic), data)
    passed = taken.get(topic, 0)
    for position, kind, time, body in letters:
        is_candidate = kind == MESSAGE and position > passed and body["topic"] == topic
        if is_candidate and is_for_this_run(snapshot, body):
            is_in_time = time <= wait.get("deadline", time)
            return Message(position, topic, body["data"]) if is_in_time else None
    return None


def returned_mark(topic: str) -> str:
    """No topic has a NUL."""
    return f"{topic}\0"


def carry_messages(earlier: Snapshot, given_back: list[list[Any]], snapshot: Snapshot) -> None:
    """Into a chat's next turn. `given_back` are those of the tasks that the turn drops."""
    taken = earlier.get("taken", {})
    left = [
        message
        for message in earlier.get("returned", ())
        if message[0] > taken.get(returned_mark(message[1]), 0)
    ]
    if taken:
        snapshot["taken"] = {mark: at for mark, at in taken.items() if "\0" not in mark}
    if left or given_back:
        snapshot["returned"] = sorted([*left, *given_back])

"""Gets a worker the shares that threads need, before it takes them or runs them."""

from collections.abc import Callable, Container, Iterable
from typing import Any, Final

from .._needs import Work
from .._program.limit import Limit, limit_from
from .._run.delivery import Delivery
from .._storage.shares.gate import Ticket
from .._storage.signals import Alarm
from .._storage.storage import Storage
from .._thread.format2 import tasks_in
from .._thread.letters import Letter
from .._thread.lifecycle import Call
from .._thread.waits import open_waits
from .._thread.waking import endings_of

#: How many shares are asked for at first. It doubles while a lane has threads for them all.
_FIRST_REQUEST: Final = 2


class Reservations:
    """A worker's tickets for the limits whose lanes have threads that are due."""

    def __init__(self, storage: Storage, ring: Callable[[], None]) -> None:
        self._broker, self._ring = storage.shares, ring
        self._tickets: dict[Limit, list[Ticket]] = {}
        self._widths: dict[Limit, int] = {}

    def __bool__(self) -> bool:
        return bool(self._tickets)

    def ask(self, limit: Limit, room: int) -> int:
        """Returns how many shares may be about to come, for which room should be kept."""
        tickets = self._tickets.setdefault(limit, [])
        most = min(room, limit.concurrency or room, limit.rate or room)
        while len(tickets) < min(most, self._widths.get(limit, _FIRST_REQUEST)):
            tickets.append(self._broker.request(Ticket(limit, self._ring)))
        return sum(ticket.is_granted or not ticket.is_refused for ticket in tickets)

    def granted(self, limit: Limit) -> int:
        tickets = self._tickets.get(limit, [])
        for ticket in tickets:
            if ticket.error is not None:
                self.drop(limit)
                raise ticket.error
        return sum(ticket.is_granted for ticket in tickets)

    def pop(self, limit: Limit) -> Ticket:
        """One that is granted, for the caller to release."""
        tickets = self._tickets[limit]
        return tickets.pop(next(at for at, ticket in enumerate(tickets) if ticket.is_granted))

    def widen(self, limit: Limit, used: int) -> None:
        self._widths[limit] = self._widths.get(limit, _FIRST_REQUEST) + used

    def drop(self, limit: Limit) -> None:
        self._widths.pop(limit, None)
        for ticket in reversed(self._tickets.pop(limit, [])):
            self._broker.release(ticket)

    def keep_only(self, limits: Iterable[Limit | None]) -> None:
        for limit in self._tickets.keys() - set(limits):
            self.drop(limit)

    def give_back(self, but: Container[Limit] = ()) -> None:
        """Shares that have no thread or no room go to others. Places in line are kept."""
        for limit, tickets in list(self._tickets.items()):
            if limit not in but and any(ticket.is_granted for ticket in tickets):
                self.drop(limit)


def reserve(
    delivery: Delivery, fields: Any, call: Call, letter: Letter | None
) -> Work[tuple[Limit, int] | None]:
    """Gives the delivery what the call needs. If it cannot, the limit to wait for, and since when.

    A parked run's first need is the share that it was parked for, which only its lane gives.
    """
    stored, since = fields.get("limit"), 1 if call is Call.RECOVER else delivery.now
    if call is Call.DEQUEUE and letter is not None:
        stored, since = letter.body.get("limit"), letter.body["due"]
    elif call is Call.WAKE:
        waits, letters = open_waits(tasks_in(fields)), delivery.live(fields)
        over = [each.placed.wait for each in endings_of(fields, waits, letters, delivery.now)]
        if all(wait["kind"] == "share" for wait in over):
            delivery.awaited, since = limit_from(over[0]["limit"]), over[0]["deadline"]
            if not delivery.shares:
                return delivery.awaited, since
    if stored is None or (limit := limit_from(stored)) in delivery.shares:
        return None
    alarm = Alarm(delivery.storage.signals)
    lender = next((t for held, t in delivery.shares.items() if held.name == limit.name), None)
    ticket = delivery.shares[limit] = Ticket(limit, alarm.ring, lender)
    delivery.storage.shares.request(ticket)
    while not (ticket.is_granted or ticket.is_refused):
        if ticket.error is not None:
            raise ticket.error
        yield alarm.wait()
    return None if ticket.is_granted else (limit, since)

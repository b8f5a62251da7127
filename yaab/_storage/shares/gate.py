"""One limit's shares in one process: who has them, who is next, and what to tell the store.

A ticket first gets a seat and then a start, as far as its limit has those. A seat that is given up
goes straight to the next ticket here, unless another process is waiting. The broker's lock guards
all of this.
"""

from collections.abc import Callable
from itertools import islice
from math import ceil, inf
from os import urandom
from time import monotonic
from typing import Final, NamedTuple

from ..._program.limit import Limit
from ..cells import Cell, Swap, family_named
from ..clock import Clock
from .ledger import Ledger, Moment

LIMITS: Final = family_named("limits")

#: What is given up is kept for this long if nobody waits, in case more work comes.
_LINGER_SECONDS: Final = 0.02
#: Seats are passed on for this long, before the store is asked whether somebody else waits.
_TRUST_SECONDS: Final = 0.05
#: Work is taken to have started within this long of being called, or by its end.
STARTING_MS: Final = 50
#: Times of cooling are rounded up to this part of the window, which bounds the ledger's size.
_WINDOW_PARTS: Final = 200


class Ticket:
    """A request for a share, and then that share. `ring` hears of each change, and must not wait.

    `lender` is a granted ticket of the same name. Its seat serves one borrower at a time, and its
    start serves the first.
    """

    def __init__(
        self, limit: Limit, ring: Callable[[], None], lender: "Ticket | None" = None
    ) -> None:
        self.limit, self.ring, self.lender = limit, ring, lender
        #: There from its request until its release.
        self.gate: Gate | None = None
        self.is_granted = False
        #: The limit was found to be full, so the ticket has to wait. It keeps its place.
        self.is_refused = False
        #: Why the store could not be asked.
        self.error: Exception | None = None
        self.seat: Seat | None = None
        #: Tickets that wait for a seat, and could do with this one's.
        self.borrowers: dict[Ticket, None] = {}
        self.has_begun = False
        #: When the start that it holds leaves the window, once that has been used.
        self.cool_at: int | None = None


class Seat(NamedTuple):
    gate: "Gate"
    #: Each has lent it to the next.
    users: list[Ticket]


class Proposal(NamedTuple):
    ledger: Ledger
    #: None if the ledger is as it was last seen, which a read has to confirm.
    swap: Swap | None
    seats: int
    starts: int
    cooled: int
    #: How many of the gate's unjudged tickets it speaks for.
    judged: int
    made_at: float


class Gate:
    def __init__(self, limit: Limit, clock: Clock, lease_seconds: float) -> None:
        self.limit, self._clock, self._lease_seconds = limit, clock, lease_seconds
        self._holder = urandom(6).hex()
        self._window_ms = ceil(limit.per * 1000) if limit.rate else 0
        #: As it was last seen.
        self.cell = Cell(LIMITS, limit.name.encode())
        #: When it next needs the store, by `time.monotonic`.
        self.due = inf
        #: Those that are not yet released.
        self.tickets: set[Ticket] = set()
        self._seats_in_use = self._spare_seats = 0
        self._for_seats: dict[Ticket, None] = {}
        self._for_starts: dict[Ticket, None] = {}
        self._with_starts: dict[Ticket, None] = {}
        self._cooling: list[int] = []
        self._unjudged: list[Ticket] = []
        self._has_rivals = False
        self._trusted_until = 0.0

    @property
    def is_in_use(self) -> bool:
        return bool(self.tickets or self._seats_in_use)

    @property
    def is_waiting(self) -> bool:
        return bool(self._for_seats or self._for_starts)

    def stir(self, seconds: float = 0.0) -> None:
        self.due = min(self.due, monotonic() + seconds)

    def enter(self, ticket: Ticket) -> None:
        ticket.gate, lender = self, ticket.lender
        self.tickets.add(ticket)
        if self.limit.concurrency is None:
            self._seated(ticket)
        elif lender and lender.seat and lender.seat.users[-1] is lender:
            self.sit(ticket, lender.seat)
        else:
            if lender:
                lender.borrowers[ticket] = None
            self._for_seats[ticket] = None
            self._pass_seats_on()
            if ticket in self._for_seats:
                self._judge(ticket, self._for_seats)

    def begin(self, ticket: Ticket) -> None:
        if ticket in self._with_starts and not ticket.has_begun:
            ms = self._window_ms + STARTING_MS
            ticket.has_begun, ticket.cool_at = True, self._clock.latest() + ms
            self.stir(ms / 1000 + 0.002)

    def leave(self, ticket: Ticket) -> "list[Gate]":
        """Returns the gates that this has changed. A seat may be of a limit with other numbers."""
        changed, ticket.gate = [self], None
        self.tickets.discard(ticket)
        ticket.is_granted, was_waiting = False, self.is_waiting
        self._withdraw(ticket)
        if ticket in self._with_starts:
            del self._with_starts[ticket]
            if ticket.cool_at is not None:
                self._cooling.append(min(ticket.cool_at, self._clock.latest() + self._window_ms))
            is_unused = ticket.cool_at is None
            self.stir(0 if is_unused and self.is_waiting else _LINGER_SECONDS)
        if (seat := ticket.seat) is not None:
            ticket.seat = None
            seat.users.remove(ticket)
            if not seat.users:
                seat.gate.vacate()
                changed.append(seat.gate)
            elif (borrower := next(iter(seat.users[-1].borrowers), None)) is not None:
                assert borrower.gate is not None
                borrower.gate.sit(borrower, seat)
                changed.append(borrower.gate)
        if not self.tickets or (was_waiting and not self.is_waiting):
            self.stir(0 if self._has_rivals else _LINGER_SECONDS)
        return changed

    def vacate(self) -> None:
        self._seats_in_use -= 1
        self._spare_seats += 1
        self._pass_seats_on()
        if self._spare_seats:
            self.stir(0 if self._has_rivals or self._for_seats else _LINGER_SECONDS)

    def fail(self, error: Exception, retry_seconds: float) -> None:
        """Those that hold shares go on, and their leases are tried again."""
        for ticket in [*self._for_seats, *self._for_starts]:
            self._withdraw(ticket)
            ticket.error = error
            ticket.ring()
        self.due = monotonic() + retry_seconds if self.is_in_use else inf

    def propose(self) -> Proposal:
        """What the ledger should become. `conclude` or `fail` follows."""
        self.due, self._spare_seats = inf, 0
        limit, ledger = self.limit, Ledger.from_body(self.cell.body)
        at = Moment(self._holder, self._clock.now(), ceil(self._lease_seconds * 1000))
        seats = starts = 0
        if capacity := limit.concurrency:
            ledger.seats.expire(at, 0)
            wanted = min(len(self._for_seats), capacity)
            seats = ledger.seats.deal(at, capacity, self._seats_in_use, wanted)
        if capacity := limit.rate:
            grain = max(1, self._window_ms // _WINDOW_PARTS)
            for until in self._cooling:
                ledger.starts.cool(-(-until // grain) * grain)
            ledger.starts.expire(at, self._window_ms)
            self._with_starts = {
                ticket: None
                for ticket in self._with_starts
                if not ticket.has_begun or (ticket.cool_at or 0) > at.now
            }
            wanted = min(len(self._for_starts) + seats, capacity)
            starts = ledger.starts.deal(at, capacity, len(self._with_starts), wanted)
        swap = None
        if (body := ledger.body()) != self.cell.body:
            swap = self.cell.becoming(body, max(ledger.times(), default=0) + self._window_ms)
        counts = len(self._cooling), len(self._unjudged)
        return Proposal(ledger, swap, seats, starts, *counts, monotonic())

    def conclude(self, proposal: Proposal, found: Cell, poll_seconds: float) -> bool:
        """`found` is what the store has now. Returns whether other processes should look."""
        expected, self.cell = self.cell if proposal.swap is None else proposal.swap.new, found
        if found.version != expected.version:
            self.stir()
            return False
        ledger, lease = proposal.ledger, self._lease_seconds
        self._has_rivals = ledger.has_others_waiting(self._holder)
        self._trusted_until = proposal.made_at + min(_TRUST_SECONDS, lease / 4)
        del self._cooling[: proposal.cooled]
        judged, self._unjudged = (
            self._unjudged[: proposal.judged],
            self._unjudged[proposal.judged :],
        )
        if monotonic() > proposal.made_at + lease * 3 / 4 and (proposal.seats or proposal.starts):
            self._unjudged += judged  # The answer took so long that the grant may have lapsed.
            self.stir()
            return False
        if not self._hand_out(proposal.seats, proposal.starts):
            self.stir(0 if self._has_rivals else _LINGER_SECONDS)
        for ticket in judged:
            if ticket in self._for_seats or ticket in self._for_starts:
                ticket.is_refused = True
                ticket.ring()

        now = self._clock.now()
        if self.is_in_use:
            self.stir(lease / 3)
        if cool_at := [t.cool_at or 0 for t in self._with_starts if t.has_begun]:
            self.stir((min(cool_at) - now + 1) / 1000)
        if self.is_waiting:
            self.stir((ledger.next_change() - now + 1) / 1000)
            if self._has_rivals or ledger.has_other_holders(self._holder):
                self.stir(poll_seconds)
        return self._has_rivals and proposal.swap is not None

    def _hand_out(self, seats: int, starts: int) -> bool:
        """Returns whether all were still wanted."""
        known, due = len(self._unjudged), self.due
        self._spare_seats += seats
        self._fill_seats(seats)
        del self._unjudged[known:]  # The proposal has asked for their starts already.
        self.due = due
        takers = list(islice(self._for_starts, starts))
        for ticket in takers:
            del self._for_starts[ticket]
            self._with_starts[ticket] = None
            self._grant(ticket)
        return len(takers) == starts and not self._spare_seats

    def _pass_seats_on(self) -> None:
        if not self._has_rivals and monotonic() < self._trusted_until:
            self._fill_seats(self._spare_seats)

    def _fill_seats(self, count: int) -> None:
        for ticket in list(islice(self._for_seats, count)):
            self._spare_seats -= 1
            self._seats_in_use += 1
            self.sit(ticket, Seat(self, []))

    def sit(self, ticket: Ticket, seat: Seat) -> None:
        self._withdraw(ticket)
        ticket.seat = seat
        seat.users.append(ticket)
        self._seated(ticket)

    def _seated(self, ticket: Ticket) -> None:
        if self.limit.rate is None:
            self._grant(ticket)
        elif (lender := ticket.lender) in self._with_starts and lender is not None:
            del self._with_starts[lender]
            self._with_starts[ticket], ticket.cool_at = None, lender.cool_at
            self._grant(ticket)
        else:
            self._for_starts[ticket] = None
            self._judge(ticket, self._for_starts)

    def _judge(self, ticket: Ticket, queue: dict[Ticket, None]) -> None:
        """Behind a ticket that was refused, there is no need to ask the store."""
        if (first := next(iter(queue))) is not ticket and first.is_refused:
            ticket.is_refused = True
            ticket.ring()
        else:
            self._unjudged.append(ticket)
            self.stir()

    def _grant(self, ticket: Ticket) -> None:
        ticket.is_granted = True
        ticket.ring()

    def _withdraw(self, ticket: Ticket) -> None:
        self._for_seats.pop(ticket, None)
        self._for_starts.pop(ticket, None)
        if ticket.lender is not None:
            ticket.lender.borrowers.pop(ticket, None)

"""Who holds a limit's shares and who waits for them, as its cell stores that. It does no I/O.

A limit has two pools. Its seats bound concurrency. Its starts bound the rate: one is held from its
grant until the work has begun, and then cools for the length of the window. So however late the
work begins after its grant, no window sees too many.

A holder is one process's gate. Times are the store's, in milliseconds.
"""

import json
from dataclasses import dataclass, field
from math import inf
from typing import Final, NamedTuple

#: How long a holder has to speak up once its lease has lapsed, or once it is offered a share.
_GRACE_MS: Final = 3000


class Holding(NamedTuple):
    shares: int
    until: int
    #: When its lease lapsed, once somebody has noticed. It is dropped only after a grace period,
    #: since after an outage of the store all leases have lapsed.
    lapsed: int = 0


class Place(NamedTuple):
    wanted: int
    #: Limits of one name may have different numbers, as during a deploy.
    capacity: int
    until: int


class Moment(NamedTuple):
    holder: str
    now: int
    lease_ms: int

    @property
    def lease_end(self) -> int:
        return self.now + self.lease_ms

    @property
    def grace_end(self) -> int:
        return self.now + min(self.lease_ms, _GRACE_MS)

    def renewed(self, until: int) -> int:
        """A young lease is left as it is, which may spare a write."""
        return until if until - self.now > self.lease_ms * 3 // 4 else self.lease_end


@dataclass(slots=True)
class Pool:
    holdings: dict[str, Holding] = field(default_factory=dict)
    #: Those who wait, in order. Whoever gets a share goes to the back.
    line: dict[str, Place] = field(default_factory=dict)
    #: By the time at which they are free again, how many shares are cooling.
    cooling: dict[int, int] = field(default_factory=dict)

    def cool(self, until: int, count: int = 1) -> None:
        self.cooling[until] = self.cooling.get(until, 0) + count

    def expire(self, at: Moment, cooling_ms: int) -> None:
        for holder, (count, until, lapsed) in list(self.holdings.items()):
            if until > at.now or holder == at.holder:
                continue
            if lapsed:
                del self.holdings[holder]
                self.cool(lapsed + cooling_ms, count)
            else:
                self.holdings[holder] = Holding(count, at.grace_end, until)
        self.line = {holder: place for holder, place in self.line.items() if place.until > at.now}
        self.cooling = {until: count for until, count in self.cooling.items() if until > at.now}

    def deal(self, at: Moment, capacity: int, held: int, wanted: int) -> int:
        """The holder has `held` shares, whatever is stored. Returns how many more it gets."""
        me, line = at.holder, self.line
        others = sum(each.shares for holder, each in self.holdings.items() if holder != me)
        place = line.get(me) or Place(wanted, capacity, 0)
        line[me] = Place(wanted, capacity, place.until)
        portions = _portions(line, held + others + sum(self.cooling.values()))
        granted = portions.pop(me, 0)
        for holder in portions:  # One that has died must not hold the line up for long.
            line[holder] = line[holder]._replace(until=min(line[holder].until, at.grace_end))
        if granted or not wanted:
            del line[me]
            place = Place(wanted - granted, capacity, 0)
        if granted < wanted:
            line[me] = place._replace(until=at.renewed(place.until))

        before = self.holdings.get(me)
        if held + granted:
            until = at.lease_end if before is None or before.lapsed else at.renewed(before.until)
            self.holdings[me] = Holding(held + granted, until)
        elif before:
            del self.holdings[me]
        return granted

    def times(self) -> list[int]:
        """When something in it runs out."""
        leases: list[Holding | Place] = [*self.holdings.values(), *self.line.values()]
        return [*self.cooling, *(lease.until for lease in leases)]


def _portions(line: dict[str, Place], used: int) -> dict[str, int]:
    """Deals the free shares round the line."""
    portions: dict[str, int] = {}
    hungry = list(line.items())
    while hungry := [
        (holder, place)
        for holder, place in hungry
        if portions.get(holder, 0) < place.wanted and used < place.capacity
    ]:
        each = max(1, (min(place.capacity for _, place in hungry) - used) // len(hungry))
        for holder, place in hungry:
            if used < place.capacity:
                count = min(each, place.wanted - portions.get(holder, 0))
                portions[holder] = portions.get(holder, 0) + count
                used += count
    return portions


class Ledger(NamedTuple):
    seats: Pool
    starts: Pool

    @classmethod
    def from_body(cls, body: bytes) -> "Ledger":
        pools = [
            Pool(
                {holder: Holding(*each) for holder, each in holdings.items()},
                {holder: Place(*each) for holder, each in line.items()},
                dict(cooling),
            )
            for holdings, line, cooling in (json.loads(body) if body else [[{}, {}, []]] * 2)
        ]
        return cls(*pools)

    def body(self) -> bytes:
        """Empty if there is nothing to remember."""
        pools = [[pool.holdings, pool.line, sorted(pool.cooling.items())] for pool in self]
        return json.dumps(pools, separators=(",", ":")).encode() if any(map(any, pools)) else b""

    def times(self) -> list[int]:
        return self.seats.times() + self.starts.times()

    def next_change(self) -> float:
        return min(self.times(), default=inf)

    def has_others_waiting(self, me: str) -> bool:
        return any(holder != me for pool in self for holder in pool.line)

    def has_other_holders(self, me: str) -> bool:
        return any(holder != me for pool in self for holder in pool.holdings)

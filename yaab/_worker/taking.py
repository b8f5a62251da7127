"""Takes a worker's next threads from the lanes that are due, the most urgent lanes first.

A limit's lane gives only as many threads as there are shares in hand. Their coming wakes the
worker, so a lane whose limit is full costs nothing.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Final, NamedTuple

from .._needs import Work
from .._program.limit import Limit
from .._run.drivers import FOR_ASYNC_CALLERS
from .._storage.mailbox import Mail, Mailbox
from .._storage.shares.gate import Ticket
from .lanes import lane_named
from .reserving import Reservations

#: A thread that was taken and not claimed, as its worker died, is due again after this long.
_HOLD_MS: Final = 5000
_MAX_TAKEN: Final = 200


class _Take(NamedTuple):
    lane: str
    limit: Limit | None
    most: int
    #: The room that is kept for shares which are on their way.
    kept: int


class Taker:
    """`start` is given each thread that is taken, with its share."""

    def __init__(
        self,
        mailbox: Mailbox,
        graph: str,
        reserved: Reservations,
        start: Callable[[str, Mail, dict[Limit, Ticket]], None],
    ) -> None:
        self._mailbox, self._graph, self._reserved, self._start = mailbox, graph, reserved, start

    def take(self, lanes: list[str], now: int, room: int) -> Work[int | None]:
        """Returns how many threads it has started, or None if there was none to ask for."""
        reserved, left, started = self._reserved, deque(lanes), None
        reserved.keep_only(lane_named(lane).limit for lane in lanes)
        #: The limits whose shares all have threads waiting for them.
        in_demand: set[Limit] = set()
        while takes := self._next_takes(left, room, in_demand):
            asked = [take for take in takes if take.most]
            found = dict(zip(asked, (yield from self._ask(asked, now)), strict=True))
            for take in takes:
                taken, limit = found.get(take, []), take.limit
                for thread_id, mail in taken:
                    shares = {} if limit is None else {limit: reserved.pop(limit)}
                    self._start(thread_id, mail, shares)
                room -= len(taken)
                if take.most:
                    started = (started or 0) + len(taken)
                if len(taken) < take.most:
                    continue
                # It may have more, which go ahead of the lanes below.
                if limit is None:
                    room = 0
                else:
                    in_demand.add(limit)
                    reserved.widen(limit, take.most)
                    room -= take.kept
        reserved.give_back(in_demand)
        return started

    def _next_takes(self, lanes: deque[str], room: int, in_demand: set[Limit]) -> list[_Take]:
        """Those that can go in one trip, as none depends on what another finds."""
        takes: dict[Limit | None, _Take] = {}
        room = min(room, _MAX_TAKEN)
        while lanes and room > 0 and (limit := lane_named(lanes[0]).limit) not in takes:
            if limit is None:
                # What the limits' lanes leave of their room is for this one.
                return list(takes.values()) or [_Take(lanes.popleft(), None, room, 0)]
            lane = lanes.popleft()
            if limit not in in_demand:
                coming = min(room, self._reserved.ask(limit, room))
                granted = min(coming, self._reserved.granted(limit))
                takes[limit] = _Take(lane, limit, granted, coming - granted)
                room -= coming
        return list(takes.values())

    def _ask(self, takes: list[_Take], now: int) -> Work[list[list[tuple[str, Mail]]]]:
        needs = [
            self._mailbox.take(self._graph, take.lane, now, take.most, _HOLD_MS) for take in takes
        ]
        if len(needs) > 1:
            return list((yield asyncio.gather(*(n.suspend(FOR_ASYNC_CALLERS) for n in needs))))
        return [(yield needs[0])] if needs else []

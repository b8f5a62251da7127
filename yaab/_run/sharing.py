"""Takes the shares of limits for a run and for its tasks.

A task waits for its share where it is. But a worker's run in which nothing else is at work is
parked: it opens one wait of the kind "share", and leaves its worker. The thread goes into the
limit's lane of the agenda, and a worker takes it from there once it has a share to bring along.
"""

from collections import defaultdict
from collections.abc import Iterator
from inspect import GEN_CLOSED, getgeneratorstate
from time import monotonic
from typing import Any, Final

from .._needs import Need, T, Waiter, Work
from .._program.limit import Limit, limit_from, stored_form
from .._program.nodes import Node
from .._storage.shares.broker import Broker
from .._storage.shares.gate import Ticket
from .._storage.signals import Alarm, Signals
from .._thread.snapshot import Wait
from .current import RUNNING, SCOPE
from .drivers import DRIVER
from .scope import Run, Scope

#: How often a run that could be parked looks whether its other tasks are still at work.
_LOOK_SECONDS: Final = 0.02
#: A fan-out that has had a share within this long stays, since it is dear to load again.
_FAN_OUT_PATIENCE_SECONDS: Final = 1.5
#: So does a parked run that came back with another limit's share than the one that it waits for.
#: This doubles each time, or between two full limits it could go back and forth for ever.
_RETURN_PATIENCE_SECONDS: Final = 0.1
_MAX_DOUBLINGS: Final = 12


class _Unpolled(Signals):
    """The broker does the polling for all tickets."""

    poll_seconds = 5.0


_UNPOLLED: Final = _Unpolled()


class _Alone(Need):
    """A wait during which no sibling is started."""

    def __init__(self, need: Need) -> None:
        self._need = need

    def block(self, driver: Waiter) -> None:
        self._need.block(driver)

    async def suspend(self, driver: Waiter) -> None:
        await self._need.suspend(driver)


def shares_of(run: Run) -> "Shares":
    with run.recorder.lock:
        if run.shares is None:
            run.shares = Shares(run)
        shares: Shares = run.shares
        return shares


class Shares:
    """Those of one run."""

    def __init__(self, run: Run) -> None:
        self._run, self._delivery = run, run.request.delivery
        #: The task whose node has called this run's graph, if there is one.
        self._caller: tuple[Scope, str] | None = None
        if (running := RUNNING.get()) and (scope := running[SCOPE]):
            self._caller = scope, scope.key_of(running[SCOPE + 2])
        # A graph that a node calls with no thread of its own has its limits where the node has.
        home = run if self._caller is None or run.request.is_named else self._caller[0].run
        self.broker: Broker = run.storage.shares if home is run else shares_of(home).broker
        #: By task key, and "" for the run's own.
        self._held: dict[str, Ticket] = {}
        #: The tasks that would let the run be parked. The first keeps watch for all.
        self._waiting: dict[str, tuple[Scope, Alarm]] = {}
        self._is_parked = False
        self._made_at, self._last_share_at = monotonic(), 0.0
        self._awaited = self._delivery and self._delivery.awaited

    def around_run(self, stored_limit: list[Any], work: Work[T]) -> Work[T]:
        alarm = Alarm(_UNPOLLED)
        ticket = self._ticket_for(limit_from(stored_limit), alarm, self._caller)
        try:
            self._request(ticket)
            while self._must_wait(ticket):
                yield from self._wait(alarm.wait(), alarm)
            self._held[""] = ticket
            self.broker.begin(ticket)
            return (yield from work)
        finally:
            self._held.pop("", None)
            self.broker.release(ticket)

    def around_attempt(
        self, scope: Scope, node: Node, key: str, work: Work[T], *, is_retry: bool
    ) -> Work[T | None]:
        """None if the run is parked instead. A retry waits where it is, to keep its count."""
        assert node.limit is not None
        may_park = not is_retry and self._may_park(scope)
        if may_park and self._is_parked:
            return None
        alarm = Alarm(_UNPOLLED)
        ticket = self._ticket_for(node.limit, alarm, (scope, key))
        try:
            self._request(ticket)
            if not (yield from self._wait_for(ticket, alarm, scope, node, key, may_park)):
                return None
            self._held[key], self._last_share_at = ticket, monotonic()
            if node.limit == self._awaited:
                self._awaited = None
            if node.is_subgraph:
                self.broker.begin(ticket)
            return (yield from work)
        finally:
            self._held.pop(key, None)
            self.broker.release(ticket)

    def begin(self, key: str) -> None:
        """The task's function is about to be called."""
        self.broker.begin(self._held[key])

    def lender_for(self, name: str, scope: Scope | None, key: str) -> Ticket | None:
        """The nearest share of that name, from the task `key` outwards."""
        for each in [*(key for _, key in _outwards(scope, key)), ""]:
            if (ticket := self._held.get(each)) and ticket.limit.name == name:
                return ticket
        return self._lender_in(name, self._caller)

    def _lender_in(self, name: str, task: tuple[Scope, str] | None) -> Ticket | None:
        if task is None or task[0].run.shares is None:
            return None
        shares = shares_of(task[0].run)
        return shares.lender_for(name, *task) if shares.broker is self.broker else None

    def _ticket_for(self, limit: Limit, alarm: Alarm, task: tuple[Scope, str] | None) -> Ticket:
        if self._delivery is not None and (ticket := self._delivery.shares.pop(limit, None)):
            return ticket
        return Ticket(limit, alarm.ring, self._lender_in(limit.name, task))

    def _request(self, ticket: Ticket) -> None:
        if not ticket.is_granted:
            self.broker.request(ticket)

    def _must_wait(self, ticket: Ticket) -> bool:
        self._run.stopper.check()
        if ticket.error is not None:
            raise ticket.error
        return not ticket.is_granted

    def _wait(self, need: Need, alarm: Alarm) -> Work[None]:
        listeners = self._run.stopper.listeners
        listeners[alarm.ring] = None
        try:
            self._run.stopper.check()
            yield need
            DRIVER.get().check()
        finally:
            del listeners[alarm.ring]

    def _wait_for(
        self, ticket: Ticket, alarm: Alarm, scope: Scope, node: Node, key: str, may_park: bool
    ) -> Work[bool]:
        """False if the run is parked."""
        is_lone = all(each.frontier.lone for each, _ in _outwards(scope, key))
        # Sync siblings take turns, so all but one would hold their shares idly.
        is_serial = not (node.is_async or node.is_subgraph)
        refused_at = None
        try:
            while self._must_wait(ticket):
                if may_park and self._is_parked:
                    return False
                keeps_watch = False
                if may_park and ticket.is_refused:
                    refused_at = refused_at or monotonic()
                    with self._run.recorder.lock:
                        self._waiting[key] = scope, alarm
                        keeps_watch = next(iter(self._waiting)) == key
                    has_looked = is_lone or monotonic() >= refused_at + _LOOK_SECONDS
                    if keeps_watch and has_looked and self._is_stalled(scope, key, is_lone):
                        yield from self._park(scope, node, key)
                        return False
                need = alarm.wait(_LOOK_SECONDS if keeps_watch else None)
                if is_serial and not (ticket.is_refused and len(set(scope.frontier.nodes)) > 1):
                    need = _Alone(need)
                yield from self._wait(need, alarm)
            return True
        finally:
            with self._run.recorder.lock:
                if self._waiting.pop(key, None) and self._waiting:
                    next(iter(self._waiting.values()))[1].ring()

    def _may_park(self, scope: Scope) -> bool:
        """A subgraph's timeout and its count of attempts would not outlast that."""
        if self._delivery is None or not self._delivery.is_attended:
            return False
        for outer, key in _outwards(scope.outer, scope.key):
            node = outer.frontier.nodes[int(key.rpartition("/")[2])]
            if node.timeout is not None or node.retry is not None:
                return False
        return True

    def _is_stalled(self, watcher: Scope, key: str, is_lone: bool) -> bool:
        now = monotonic()
        if self._awaited:
            earlier = sum(w["kind"] == "share" for w in watcher.progress_of(key).get("waits", ()))
            if now < self._made_at + _RETURN_PATIENCE_SECONDS * 2 ** min(earlier, _MAX_DOUBLINGS):
                return False
        if is_lone:
            return True
        if now < self._last_share_at + _FAN_OUT_PATIENCE_SECONDS:
            return False
        waiting: defaultdict[Scope, set[str]] = defaultdict(set)
        for innermost, (scope, _) in self._waiting.copy().items():
            for each, task in _outwards(scope, innermost):
                waiting[each].add(task)
        return all(
            len(keys) >= sum(getgeneratorstate(work) != GEN_CLOSED for work in scope.workers)
            for scope, keys in waiting.items()
        )

    def _park(self, scope: Scope, node: Node, key: str) -> Work[None]:
        """The other tasks that wait need no wait of their own. They have not finished."""
        assert self._delivery is not None
        assert node.limit is not None
        now, recorder = (yield from self._delivery.read_clock()), self._run.recorder
        name, limit = scope.prefix + node.name, stored_form(node.limit)
        wait: Wait = {"kind": "share", "node": name, "limit": limit, "deadline": now}
        with recorder.lock:
            recorder.changing().open_wait(key, wait)
            recorder.set_mark("is_timed", True)
            self._is_parked = True


def _outwards(scope: Scope | None, key: str) -> Iterator[tuple[Scope, str]]:
    """A task, and then the tasks of the subgraphs that it is in."""
    while scope is not None:
        yield scope, key
        key = scope.key
        scope = scope.outer

"""The run loop: run a superstep's tasks, fold, route and save, until the graph ends or pauses."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from time import monotonic
from typing import Any

from .._program.commands import Entry, Outcome, Update, name_of, updates_in
from .._program.joins import hold_back
from .._program.schema import Schema, SchemaViolation
from .._program.topology import Frontier, Node
from .._storage.journal import Journal
from .._thread.admission import UNSET
from .._turns import TIME_SLICE, event_loop
from ..exceptions import InvalidUpdateError, SerializationError, StepLimitError
from .siblings import Siblings
from .tasks import PAUSED, Attempt, Tasks


class Run(Tasks):
    """What a thread's own run and a subgraph's have in common."""

    __slots__ = ("_authors", "_goto", "journal", "max_concurrency", "max_supersteps")

    #: A traced run needs every call of a node to go through `attempt`.
    is_traced = False

    journal: Journal
    max_supersteps: int
    max_concurrency: int | None
    #: Which task each of a superstep's updates came from, unless there is one for each.
    _authors: list[int] | None
    #: Where the superstep's Commands lead.
    _goto: list[Entry] | None

    async def advance(self, frontier: Frontier) -> bool:
        """True if the graph ended, and False if it has questions, which are not saved yet.

        A lone node that returns a dict takes the shortest way through. What other steps need is
        behind flags, so that a graph pays only for what it uses.
        """
        tracker, journal, lane, ledger = self.tracker, self.journal, self.lane, self.ledger
        reducers, has_memory = self.app._reducers, self.app._topology.has_memory
        is_root, in_background = self.root is None, journal.has_background
        has_extras = self.app._has_extras or not is_root
        is_traced = self.is_traced
        is_watched = self.feed is not None or lane.abandoned is not None
        last_step, yield_at = self.step + self.max_supersteps, 0.0
        updates: list[Update] = []
        # Whether the stored step has the frontier's updates in it, but not where they lead.
        unrouted = "routing" in tracker.snapshot or not frontier.nodes
        self._forget_step(frontier)
        self._goto = tracker.snapshot.get("goto")
        if self._is_held(frontier) if unrouted else ledger.sections and self._is_asking(frontier):
            return False

        while True:
            is_simple = False
            if not unrouted:
                if self.step >= last_step:
                    raise self._step_limit()
                result: Any
                if (fn := frontier.plain_fn) is None or is_traced:
                    result = UNSET if frontier.lone is None else self.attempt(frontier.lone, 0)
                else:
                    try:
                        result = fn(tracker.state)
                    except Exception as error:
                        result = Attempt(frontier.nodes[0], 0, None, error)
                if is_simple := type(result) is dict or result is None:
                    updates = [result]
                elif (settled := await self._finish_tasks(frontier, result)) is None:
                    return False
                else:
                    updates = settled
                try:
                    if has_extras:
                        self._fold_with_extras(frontier, updates)
                    else:
                        tracker.fold(reducers, updates)
                except InvalidUpdateError as error:
                    self._blame_reducer(error, frontier)
                    raise
                self.step += 1
                if has_extras and frontier.waits_after:
                    return await self._hold(frontier, updates)

            following: Any = frontier.following
            if following is None or self._goto:
                try:
                    if in_background and frontier.has_routers:
                        journal.save_if_slow(self.step, partial(self._mark_unrouted, frontier))
                    choice: Any = UNSET
                    if (router := frontier.router) is not None:
                        try:
                            choice = router(tracker.state)
                        except Exception as error:
                            self._blame_router(error, frontier.nodes[0])
                            raise
                    is_known = type(choice) is str and not self._goto
                    if not is_known or (following := frontier.routes.get(choice)) is None:
                        following, is_simple = await self._route(frontier, choice), False
                    if in_background and frontier.has_routers and not journal.was_quick():
                        unrouted = True
                    if has_memory:
                        following = self._hold_back(frontier, following)
                except BaseException:
                    self._save_unrouted(frontier)
                    raise

            status = "running"
            if following is not frontier or unrouted:
                status = self._move_to(following, unrouted)
            try:
                waiting = journal.save(self.step, status)
            except SerializationError as error:
                self._blame_value(error, frontier, updates)
                raise
            if not is_simple:
                self._forget_step(following)
            if is_root:
                ledger.step = self.step
                if ledger.sections:
                    ledger.sections = {}

            if waiting is not None:
                await waiting
            elif lane.on_loop and monotonic() > yield_at:
                if yield_at:
                    await event_loop()
                yield_at = monotonic() + TIME_SLICE
            if is_watched:
                await self._report(frontier, None if unrouted and not updates else updates)
            if status == "done":
                return True
            frontier, unrouted = following, False

    def _forget_step(self, following: Frontier) -> None:
        self.siblings = self._authors = self._goto = None
        self.sends = self.tracker.snapshot["frontier"] if following.has_sends else None

    def _is_asking(self, frontier: Frontier) -> bool:
        return frontier.lone is not None and bool(self.ledger.get("questions", self.key_of(0)))

    async def _finish_tasks(self, frontier: Frontier, attempt: Any) -> list[Update] | None:
        """The superstep's updates in order, or None if it has questions."""
        if frontier.lone is not None:
            if type(attempt) is not Attempt:
                attempt = Attempt(frontier.lone, 0, attempt)
            result = await self.settle(attempt, self.lane)
            if result is PAUSED:
                return None
            return self._unpack([result]) if isinstance(result, Outcome) else [result]
        siblings = self.siblings = Siblings(self, frontier.nodes, self.max_concurrency)
        await siblings.run()
        if siblings.is_paused:
            return None
        if siblings.timings and self.root is None:
            self.journal.annotate({"timings": siblings.timings})
        return siblings.results if siblings.are_plain else self._unpack(siblings.results)

    def _move_to(self, following: Frontier, was_unrouted: bool) -> str:
        """Returns the status that goes with it."""
        snapshot = self.tracker.snapshot
        snapshot["frontier"] = following.entries
        if was_unrouted:
            snapshot.pop("routing", None)
            snapshot.pop("goto", None)
        if following.nodes:
            return "running"
        snapshot["status"] = "done"
        del snapshot["owner"]
        return "done"

    def before_fold(self, frontier: Frontier, updates: list[Update]) -> None:
        """For a subgraph, which keeps its writes."""

    def check_folded(self, schema: Schema, keys: Iterable[str]) -> None:
        schema.check(self.tracker.state, keys)

    def _unpack(self, results: list[Any]) -> list[Update]:
        updates: list[Update] = []
        goto: list[Entry] = []
        self._authors = []
        for index, result in enumerate(results):
            own = updates_in(result)
            updates += own
            self._authors += [index] * len(own)
            if isinstance(result, list | Outcome):
                goto += result[1]
        self._goto = goto or None
        return updates

    def _fold_with_extras(self, frontier: Frontier, updates: list[Update]) -> None:
        schema, tracker, reducers = self.app._schema, self.tracker, self.app._reducers
        if schema is None:
            self.before_fold(frontier, updates)
            tracker.fold(reducers, updates)
            return
        unchecked = {} if frontier.lone is None else schema.suspects(tracker)
        converted: list[Update] = []
        try:
            for update in updates:
                converted.append(update and schema.convert(update, reducers, unchecked))
        except SchemaViolation as violation:
            culprit = self._blame(frontier, len(converted))
            raise violation.blaming(f"node {culprit!r}") from violation.__cause__
        self.before_fold(frontier, converted)
        tracker.fold(reducers, converted)
        try:
            if unchecked or any(updates):
                self.check_folded(schema, unchecked)
        except SchemaViolation as violation:
            suspects = [i for i, u in enumerate(updates) if u and violation.key in (None, *u)]
            if not suspects:
                suspects = [i for i, update in enumerate(updates) if update] or [0]
            # The folded value does not say whose part of it is wrong, so all its writers run again.
            names = dict.fromkeys(repr(self._blame(frontier, suspect)) for suspect in suspects)
            raise violation.blaming(f"node {' or '.join(names)}") from violation.__cause__

    async def _report(self, frontier: Frontier, updates: list[Update] | None) -> None:
        """Tell the stream about a step that is saved, and wait until it has been heard."""
        feed, is_root = self.feed, self.root is None
        if feed is not None:
            step = self.ledger.step if is_root else self.ledger.step + 1
            if updates is not None and frontier.lone is not None:
                feed.put_updates(self, step, frontier.lone, updates)
            if updates is not None and is_root and "values" in feed.kinds:
                feed.put("values", step, None, self.tracker.saved())
            if not is_root:
                await feed.offer(self.lane)
            elif self.tracker.snapshot["status"] == "running":
                await feed.barrier(self.lane)
        if self.tracker.snapshot["status"] == "running":
            self.lane.check()

    async def _route(self, frontier: Frontier, lone_choice: Any) -> Frontier:
        topology = self.app._topology
        entries: list[Entry] = []
        for node in dict.fromkeys(frontier.nodes):
            if node.branch is None:
                entries += node.successors
                continue
            try:
                choice = lone_choice if frontier.router else node.branch.router(self.tracker.state)
                if isawaitable(choice):
                    await self.lane.enter_loop(choice)
                    choice = await choice
            except Exception as error:
                self._blame_router(error, node)
                raise
            chooser = f"the router of {self.scope + node.name!r}"
            chosen = topology.entries(chooser, choice, node.branch.mapping)
            entries += self._with_savable_arguments(chosen, node)
        following = topology.frontier([*entries, *(self._goto or ())])
        if not self._goto and not topology.has_memory:
            if not frontier.has_routers:
                frontier.following = following
            elif type(lone_choice) is str:
                frontier.routes[lone_choice] = following
        return following

    def _with_savable_arguments(self, entries: list[Entry], node: Node) -> list[Entry]:
        """An unsavable Send is the router's failure, and must not cost the node's work."""
        if all(type(entry) is str for entry in entries):
            return entries
        copies: list[Entry] = self.savable(entries, node, "Send")
        return copies

    def _hold_back(self, ran: Frontier, following: Frontier) -> Frontier:
        topology, nodes = self.app._topology, dict.fromkeys(ran.nodes)
        return topology.frontier(
            hold_back(topology, self.tracker.snapshot, nodes, following.entries)
        )

    def _mark_unrouted(self, frontier: Frontier) -> None:
        names = list(dict.fromkeys(map(name_of, frontier.entries)))
        self.tracker.snapshot.update(frontier=[], routing=names)
        if self._goto:
            self.tracker.snapshot["goto"] = self._goto

    def _save_unrouted(self, frontier: Frontier) -> None:
        """Keep the nodes' work, so that only the routers run again."""
        self.journal.was_quick()
        with suppress(Exception):
            self._mark_unrouted(frontier)
            self.journal.save_without_waiting(self.step)
            self.siblings = None

    def _is_held(self, frontier: Frontier) -> bool:
        """Ask for each node that has to be waited after, unless that has been answered."""
        is_held = False
        for node in dict.fromkeys(frontier.nodes):
            key = self.key_of(f"after {node.name}")
            if node.waits_after and not self.ledger.get("answers", key):
                if not self.ledger.get("questions", key):
                    self.ask(key, node, None, bare=True)
                is_held = True
        return is_held

    async def _hold(self, frontier: Frontier, updates: list[Update]) -> bool:
        """Pause between the fold and the routers, so that they see any edit made meanwhile."""
        self._mark_unrouted(frontier)
        before = self.ledger.step, self.ledger.sections
        if self.root is None:
            self.ledger.step, self.ledger.sections = self.step, {}
        self._is_held(frontier)
        try:
            await self.save_held()
        except SerializationError as error:
            self.ledger.step, self.ledger.sections = before
            self._blame_value(error, frontier, updates)
            raise
        self.siblings = None
        if self.feed is not None:
            await self._report(frontier, updates)
        return False

    async def save_held(self) -> None:
        raise NotImplementedError

    def _step_limit(self) -> StepLimitError:
        where = f"subgraph {self.scope[:-1]!r} of " if self.scope else ""
        return StepLimitError(
            f"{where}thread {self.thread_id!r} is not done after max_supersteps="
            f"{self.max_supersteps}; call with no inputs to continue it, or raise the limit"
        )

    def _blame(self, frontier: Frontier, update_index: int) -> str:
        """The name of a node whose update cannot be used. It runs again when the thread goes on."""
        index = self._authors[update_index] if self._authors else update_index
        if self.siblings is not None:
            self.siblings.discard(index)
        self.discard(index)
        return self.scope + frontier.nodes[index].name

    def discard(self, index: int) -> None:
        self.ledger.discard(str(index))

    def _blame_reducer(self, error: InvalidUpdateError, frontier: Frontier) -> None:
        if error.update_index is not None:
            error.args = (f"node {self._blame(frontier, error.update_index)!r} {error}",)
            error.update_index = None

    def _blame_value(
        self, error: SerializationError, frontier: Frontier, updates: list[Update]
    ) -> None:
        key = error.path[1] if len(error.path) > 1 else UNSET
        writers = [index for index, update in enumerate(updates) if update and key in update]
        if writers or (updates and frontier.lone is not None):
            error.node = self._blame(frontier, writers[-1] if writers else 0)

    def _blame_router(self, error: Exception, node: Node) -> None:
        error.add_note(self.whereabouts("the router of", node, 0))

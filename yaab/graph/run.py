"""The run loop: claim the thread, then run, fold, route and save until it ends or pauses."""

from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from time import monotonic
from traceback import format_exception_only
from typing import TYPE_CHECKING, Any, Final

from yaab.exceptions import InvalidUpdateError, SerializationError, StepLimitError
from yaab.graph.admission import UNSET, Request, admit
from yaab.graph.drivers import event_loop
from yaab.graph.result import GraphResult, Question
from yaab.graph.savers.journal import Journal
from yaab.graph.savers.loading import newest
from yaab.graph.siblings import Siblings
from yaab.graph.tasks import Attempt, Paused, Tasks, Update
from yaab.graph.topology import Frontier, Node

if TYPE_CHECKING:
    from yaab.graph.compiled import CompiledGraph

# Sync nodes on a store that never waits would otherwise keep the event loop to themselves.
_TIME_SLICE: Final = 0.002
_LONGEST_ERROR: Final = 2000


class Run(Tasks):
    """One call of `invoke` or `ainvoke`."""

    __slots__ = ("_app", "_max_concurrency", "_max_supersteps")

    def __init__(
        self,
        app: "CompiledGraph",
        journal: Journal,
        deps: Any,
        max_supersteps: int,
        max_concurrency: int | None,
        on_loop: bool,
    ) -> None:
        self.journal = journal
        self.thread_id = journal.thread_id
        self.deps = deps
        self.copy = app._engine.copy_value
        self.on_loop = on_loop
        self.siblings = None
        self._app = app
        self._max_supersteps = max_supersteps
        self._max_concurrency = max_concurrency

    async def execute(self, request: Request) -> GraphResult:
        journal = self.journal
        tracker, self.step, frontier, runs = admit(
            self._app, request, newest(self.thread_id, await journal.read())
        )
        self.tracker = tracker
        if not runs:
            return self._result()

        owner = journal.begin(tracker)
        try:
            tracker.snapshot["status"] = "running"
            tracker.snapshot["owner"] = owner
            if waiting := journal.save(self.step, "running"):
                await waiting
            await self._advance(frontier)
        except GeneratorExit:
            raise
        except BaseException as error:
            await self._fail(error)
            raise
        finally:
            journal.close()
        return self._result()

    async def _advance(self, frontier: Frontier) -> None:
        tracker, journal, reducers = self.tracker, self.journal, self._app._reducers
        in_background = journal.has_background
        last_step = self.step + self._max_supersteps
        yield_at = monotonic() + _TIME_SLICE
        updates: list[Update] = []
        # Whether the stored step has the frontier's updates in it, but not where they lead.
        unrouted = "routing" in tracker.snapshot or not frontier.nodes
        self.answers = tracker.snapshot.pop("answers", None)
        if frontier.lone is not None:
            tracker.snapshot.pop("questions", None)

        while True:
            if not unrouted:
                if self.step >= last_step:
                    raise self._step_limit()
                if frontier.lone is not None:
                    outcome: Any = self.attempt(frontier.lone, 0)
                    if type(outcome) is Attempt:
                        outcome = await self.settle(outcome)
                        if type(outcome) is Paused:
                            return await self._pause_run({"0": outcome.question}, {})
                    updates = [outcome]
                else:
                    siblings = self.siblings = Siblings(self, frontier.nodes, self._max_concurrency)
                    await siblings.run()
                    if siblings.questions:
                        return await self._pause_run(siblings.questions, siblings.finished())
                    updates = siblings.updates
                try:
                    tracker.fold(reducers, updates)
                except InvalidUpdateError as error:
                    culprit = self._blame(frontier, error.update_index or 0)
                    raise InvalidUpdateError(f"node {culprit!r} {error}") from error.__cause__
                self.step += 1
                self.answers = None

            following: Any = frontier.following
            if following is None:
                try:
                    if in_background and frontier.has_routers:
                        journal.save_if_slow(self.step, partial(self._mark_unrouted, frontier))
                    following = self._route(frontier)
                    if type(following) is not Frontier:
                        following = await following
                except BaseException:
                    self._save_unrouted(frontier)
                    raise
                if in_background and frontier.has_routers and not journal.was_quick():
                    unrouted = True

            status = "running"
            if following is not frontier or unrouted:
                snapshot = tracker.snapshot
                snapshot["frontier"] = following.names
                if unrouted:
                    snapshot.pop("routing", None)
                    unrouted = False
                if not following.nodes:
                    status = snapshot["status"] = "done"
                    del snapshot["owner"]
            try:
                waiting = journal.save(self.step, status)
            except SerializationError as error:
                self._blame_value(error, frontier, updates)
                raise
            self.siblings = None
            if waiting is not None:
                await waiting
            elif self.on_loop and monotonic() > yield_at:
                await event_loop()
                yield_at = monotonic() + _TIME_SLICE
            if status == "done":
                return None
            frontier = following

    def _route(self, frontier: Frontier) -> Frontier | Coroutine[Any, Any, Frontier]:
        if frontier.router is None:
            return self._route_each(frontier, UNSET)
        try:
            choice = frontier.router(self.tracker.state)
        except Exception as error:
            self._blame_router(error, frontier.nodes[0])
            raise
        known = frontier.routes.get(choice) if type(choice) is str else None
        return known or self._route_each(frontier, choice)

    async def _route_each(self, frontier: Frontier, lone_choice: Any) -> Frontier:
        topology = self._app._topology
        nodes: list[Node] = []
        for node in frontier.nodes:
            if node.branch is None:
                nodes += node.successors
                continue
            try:
                choice = lone_choice if frontier.router else node.branch.router(self.tracker.state)
                if isawaitable(choice):
                    await self.enter_loop(choice)
                    choice = await choice
            except Exception as error:
                self._blame_router(error, node)
                raise
            nodes += topology.chosen(node, choice)
        following = topology.frontier(nodes)
        if not frontier.has_routers:
            frontier.following = following
        elif type(lone_choice) is str:
            frontier.routes[lone_choice] = following
        return following

    def _mark_unrouted(self, frontier: Frontier) -> None:
        self.tracker.snapshot.update(frontier=[], routing=frontier.names)

    def _save_unrouted(self, frontier: Frontier) -> None:
        """Keep the nodes' work, so that only the routers run again."""
        self.journal.was_quick()
        with suppress(Exception):
            self._mark_unrouted(frontier)
            self.journal.save_without_waiting(self.step)

    async def _pause_run(self, questions: dict[str, Any], finished: dict[str, Any]) -> None:
        snapshot = self.tracker.snapshot
        snapshot["status"] = "paused"
        del snapshot["owner"]
        snapshot["questions"] = {task: questions[task] for task in sorted(questions, key=int)}
        if finished:
            snapshot["finished"] = finished
        if self.answers:
            snapshot["answers"] = self.answers
        if waiting := self.journal.save(self.step, "paused"):
            await waiting

    async def _fail(self, error: BaseException) -> None:
        note = {
            "status": "failed",
            "owner": None,
            "error": "".join(format_exception_only(error)).strip()[:_LONGEST_ERROR],
            "retries": self.tracker.snapshot["retries"],
        }
        if self.siblings is not None and self.siblings.step == self.journal.saved_step():
            note |= self.siblings.progress()
        try:
            await self.journal.fail(note, hurry=not isinstance(error, Exception))
        except Exception as second:
            if type(second) is not type(error):
                error.add_note(f"the thread could not be marked as failed: {second}")

    def _step_limit(self) -> StepLimitError:
        return StepLimitError(
            f"thread {self.thread_id!r} is not done after max_supersteps={self._max_supersteps}; "
            "call with no inputs to continue it, or raise the limit"
        )

    def _blame(self, frontier: Frontier, index: int) -> str:
        """The name of a node whose update cannot be used. It runs again when the thread goes on."""
        if self.siblings is not None:
            self.siblings.discard(index)
        return frontier.nodes[index].name

    def _blame_value(
        self, error: SerializationError, frontier: Frontier, updates: list[Update]
    ) -> None:
        key = error.path[1] if len(error.path) > 1 else UNSET
        writers = [index for index, update in enumerate(updates) if update and key in update]
        if writers or len(updates) == 1:
            error.node = self._blame(frontier, writers[-1] if writers else 0)

    def _blame_router(self, error: Exception, node: Node) -> None:
        error.add_note(self.whereabouts(f"the router of {node.name!r}", self.step))

    def _result(self) -> GraphResult:
        snapshot = self.tracker.snapshot
        state, steps = snapshot["state"], self.step - snapshot["started"]
        if "questions" not in snapshot:
            return GraphResult(state=state, steps=steps, retries=snapshot["retries"])
        if finished := snapshot.get("finished"):
            # Only a preview: an update that cannot be folded is reported when the step ends.
            with suppress(InvalidUpdateError):
                updates = [finished[task] for task in sorted(finished, key=int)]
                state = self._app._engine.advance_superstep(state, self._app._reducers, updates)
        questions = [Question(**question) for question in snapshot["questions"].values()]
        return GraphResult(
            state=state,
            interrupted=True,
            interrupt_value=questions[0].value if questions else None,
            steps=steps,
            retries=snapshot["retries"],
            interrupts=questions,
        )

"""One call on a thread: claim it, advance it, and leave it done, paused or failed."""

from traceback import format_exception_only
from typing import TYPE_CHECKING, Any, ClassVar, Final

from .._storage.journal import Journal
from .._storage.loading import newest
from .._thread.admission import Request, admit
from .._thread.ledger import Ledger
from .._thread.result import GraphResult, result_of
from .drivers import Lane
from .run import Run
from .subgraph import ChildRun

if TYPE_CHECKING:
    from ..graph.compiled import CompiledGraph
    from .streaming import Feed

_LONGEST_ERROR: Final = 2000


class ThreadRun(Run):
    __slots__ = ()

    child_class: ClassVar[type[ChildRun]] = ChildRun

    def __init__(
        self, app: "CompiledGraph", journal: Journal, lane: Lane, feed: "Feed | None"
    ) -> None:
        self.app = app
        self.journal = journal
        self.lane = lane
        self.feed = feed
        self.thread_id = journal.thread_id
        self.copy = app._engine.copy_value
        self.siblings = self.parent = self.root = None
        self.path = self.scope = ""

    async def execute(self, request: Request) -> GraphResult:
        app, journal = self.app, self.journal
        self.deps = request.deps
        self.max_supersteps, self.max_concurrency = request.max_supersteps, request.max_concurrency
        segment = await journal.read()
        tracker, self.step, frontier, runs = admit(
            app, request, segment and newest(self.thread_id, segment)
        )
        del segment
        if runs:
            self.tracker = tracker
            self.ledger = Ledger(journal, self.step)
            owner = journal.begin(tracker)
            try:
                snapshot = tracker.snapshot
                snapshot.setdefault("run", owner)
                snapshot["status"], snapshot["owner"] = "running", owner
                if waiting := journal.save(self.step, "running"):
                    await waiting
                if "skipped" in tracker.snapshot:
                    self.ledger.take_from(tracker.snapshot)
                if not await self.advance(frontier) and tracker.snapshot["status"] == "running":
                    await self.save_held()
            except GeneratorExit:
                raise
            except BaseException as error:
                await self._fail(error)
                raise
            finally:
                try:
                    journal.close()
                except BaseException:
                    # A run that Ctrl-C left open would have its lease renewed for ever.
                    journal.close()
                    raise
        result = result_of(app, self.step, tracker.snapshot)
        if self.feed is not None:
            self.feed.put_result(self.step, result)
        return result

    async def save_held(self) -> None:
        if self.siblings is not None and self.siblings.is_paused:
            self.siblings.publish()
        snapshot = self.tracker.snapshot
        snapshot["status"] = "paused"
        del snapshot["owner"]
        snapshot |= self.ledger.for_pause()
        if waiting := self.journal.save(self.step, "paused"):
            await waiting

    async def _fail(self, error: BaseException) -> None:
        note: dict[str, Any] = {
            "status": "failed",
            "owner": None,
            "error": "".join(format_exception_only(error)).strip()[:_LONGEST_ERROR],
            "retries": self.tracker.snapshot["retries"],
        }
        # If a later step was saved, the ledger's tasks are in it already.
        if self.ledger.step == self.journal.saved_step():
            if self.siblings is not None:
                self.siblings.publish()
            note |= self.ledger.sections
        try:
            await self.journal.fail(note, hurry=not isinstance(error, Exception))
        except Exception as second:
            if type(second) is not type(error):
                error.add_note(f"the thread could not be marked as failed: {second}")

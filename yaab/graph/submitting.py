"""The methods of a compiled graph for runs that need no caller."""

from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, Unpack

from typing_extensions import TypeVar

from .._needs import Work
from .._program.limit import Limit
from .._run.drivers import FOR_ASYNC_CALLERS, drive
from .._run.durations import When, seconds_of, term_of
from .._run.events import Event
from .._run.request import Request
from .._run.runtime import Runtime
from .._storage.loading import ThreadId, check_count, check_thread_id
from .._thread.waits import UNSET, check_topic
from ..exceptions import InvalidArgumentError

# What these methods use is imported by each, so that other programs start no slower.
if TYPE_CHECKING:
    from .._worker.following.reading import Follower
    from .._worker.schedules import Schedule
    from .background import RunHandle, Worker

Deps = TypeVar("Deps", default=Any)

IfBusy = Literal["enqueue", "reject", "interrupt"]


class SubmitOptions(TypedDict, total=False):
    """The keyword arguments of `submit`."""

    thread_id: ThreadId | None
    resume: Any
    answers: Mapping[str, Any] | None
    if_busy: IfBusy
    delay: When | None
    key: str | None
    priority: int
    limit: Limit | None
    max_supersteps: int | None
    max_concurrency: int | None
    labels: Mapping[str, str] | None


class BackgroundRuns(Generic[Deps]):
    """The part of CompiledGraph that hands work to workers, and that makes one."""

    runtime: Runtime

    def submit(self, inputs: Any = None, **options: Unpack[SubmitOptions]) -> "RunHandle":
        """Ask the workers for a run, or give them an answer. It returns once that is stored.

            run = app.submit({"amount": 100}, key="order-7")
            print(run.result().state)

        A thread's requests run in order. Without `thread_id` the thread is new, and its id is
        derived from `key` if there is one. A request whose `key` the thread has seen before adds
        nothing, and gives the first one's handle. With neither inputs nor an answer, it continues a
        run that failed or was cancelled.

        If the thread has an unfinished run, `if_busy` says what to do with new inputs: "enqueue"
        them behind it, "reject" them with ThreadBusyError, or "interrupt" it as `cancel` does.
        `delay` holds the start back. Of threads that are due, a higher `priority` goes first. The
        run is at work only while it has a share of its `limit`.

        `resume` and `answers` are checked against the open questions now, and go ahead of queued
        inputs. `max_supersteps`, `max_concurrency` and `labels` are as for `invoke`.
        """
        return drive(self._submit(inputs, **options))

    async def asubmit(self, inputs: Any = None, **options: Unpack[SubmitOptions]) -> "RunHandle":
        """Store a request as `submit` does, without blocking the event loop."""
        return await FOR_ASYNC_CALLERS.finish(self._submit(inputs, **options))

    def send(self, thread_id: ThreadId, topic: str, data: Any, *, key: str | None = None) -> bool:
        """Store a message for the thread's `ctx.receive(topic)`. It may come before that.

        A message whose `key` the thread has seen before is ignored, and gives False. Raises
        ThreadStateError if the thread is unknown, if no run would take the message, or if the inbox
        is full.
        """
        return drive(self._send(thread_id, topic, data, key))

    async def asend(
        self, thread_id: ThreadId, topic: str, data: Any, *, key: str | None = None
    ) -> bool:
        """Store a message as `send` does, without blocking the event loop."""
        return await FOR_ASYNC_CALLERS.finish(self._send(thread_id, topic, data, key))

    def cancel(self, thread_id: ThreadId) -> None:
        """Stop the thread's run in whichever process it is, and drop its queued requests.

        Async nodes are cancelled, sync ones finish, and finished work is kept. Open questions and
        waits are closed. When this returns no further node starts, but one may still be running.
        A thread that is done stays done.
        """
        drive(self._cancel(thread_id))

    async def acancel(self, thread_id: ThreadId) -> None:
        """Stop the thread's run as `cancel` does, without blocking the event loop."""
        await FOR_ASYNC_CALLERS.finish(self._cancel(thread_id))

    def schedule(
        self,
        name: str,
        cron: str,
        inputs: Any = None,
        *,
        tz: str = "UTC",
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """Have the workers start a run with `inputs` at each tick of a cron line, in the zone `tz`.

            app.schedule("digest", "0 9 * * 1-5", {"team": "support"}, tz="Europe/Paris")

        Each tick starts once, on a thread of its own. After a time with no worker, only the last
        missed tick starts. The schedule is stored until `unschedule`, and replaces any other of
        that name. Giving the same one again changes nothing, so a program can do so at each start.
        Each tick's thread gets `labels`.
        """
        drive(self._schedule(name, cron, inputs, tz, labels))

    async def aschedule(
        self,
        name: str,
        cron: str,
        inputs: Any = None,
        *,
        tz: str = "UTC",
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """Store a schedule as `schedule` does, without blocking the event loop."""
        await FOR_ASYNC_CALLERS.finish(self._schedule(name, cron, inputs, tz, labels))

    def unschedule(self, name: str) -> bool:
        """Remove a schedule, and return whether there was one. Runs that it has started go on."""
        return drive(self._unschedule(name))

    async def aunschedule(self, name: str) -> bool:
        """Remove a schedule as `unschedule` does, without blocking the event loop."""
        return await FOR_ASYNC_CALLERS.finish(self._unschedule(name))

    def schedules(self) -> "list[Schedule]":
        """List this graph's stored schedules, in the order of their names."""
        return drive(self._schedules())

    async def aschedules(self) -> "list[Schedule]":
        """List the schedules as `schedules` does, without blocking the event loop."""
        return await FOR_ASYNC_CALLERS.finish(self._schedules())

    def follow(
        self, thread_id: ThreadId, *, after: str | None = None, kinds: Iterable[str] | None = None
    ) -> Generator[Event, None, None]:
        """Iterate over the events of a run that the workers have, from any process.

            for event in app.follow(run.thread_id, after=last_cursor):
                last_cursor = event.cursor

        It starts behind the cursor `after`, or else at the start of the thread's current or queued
        run. It waits through sleeps and receives, and ends when the run ends or opens a question.
        To stop iterating does not stop the run.

        The `kinds` are those of `stream` without "values", and "reset": a task has begun again, so
        what came from `event.task` as "custom" is void.

        Raises RunFailedError or RunCancelledError after the last event, if that is how the run
        ended. A cursor that is malformed, unknown or expired raises InvalidArgumentError.
        """
        return self._follower(thread_id, after, kinds).events()

    def afollow(
        self, thread_id: ThreadId, *, after: str | None = None, kinds: Iterable[str] | None = None
    ) -> AsyncGenerator[Event, None]:
        """Iterate over a run's events as `follow` does, with `async for`."""
        return self._follower(thread_id, after, kinds).async_events()

    def worker(
        self,
        deps: Deps | None = None,
        *,
        concurrency: int = 100,
        grace: float | timedelta = 10,
        keep_events: float | timedelta = timedelta(days=1),
    ) -> "Worker":
        """Make a worker, which runs this graph's threads that are queued, due or abandoned.

        Start it with `with`, `async with` or its `run`. It runs up to `concurrency` threads at a
        time, and their nodes get `deps`. When it stops, its runs have `grace` seconds to end.
        A run can be followed until `keep_events` after its end.
        """
        from .._worker.dispatch import Dispatcher
        from .._worker.recovery import Recovery
        from .background import Worker

        self._check_named("a worker")
        check_count("concurrency", concurrency)
        runtime = self.runtime.for_async_callers()
        recovery = Recovery(runtime, deps, None, needs_deps=True)
        grace, keep = seconds_of("grace", grace), seconds_of("keep_events", keep_events)
        return Worker(Dispatcher(runtime, recovery, concurrency, grace, keep_events=keep))

    def _follower(
        self, thread_id: ThreadId, after: str | None, kinds: Iterable[str] | None
    ) -> "Follower":
        from .._worker.following.reading import Follower

        self._check_named("follow")
        return Follower(self.runtime, check_thread_id(thread_id), after, kinds)

    def _check_named(self, what: str) -> str:
        self.runtime.storage.mailbox  # noqa: B018  It raises for a checkpointer that has none.
        if (name := self.runtime.program.name) is None:
            raise InvalidArgumentError(
                f"{what} needs a graph with a name, by which workers know their threads; give it "
                "one with compile(name=)"
            )
        return name

    def _submit(
        self,
        inputs: Any,
        *,
        thread_id: ThreadId | None = None,
        resume: Any = UNSET,
        answers: Mapping[str, Any] | None = None,
        if_busy: IfBusy = "enqueue",
        delay: When | None = None,
        key: str | None = None,
        priority: int = 0,
        limit: Limit | None = None,
        max_supersteps: int | None = None,
        max_concurrency: int | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Work[RunHandle]":
        from .._worker import submitting
        from .background import RunHandle

        name = self._check_named("submit")
        if is_new := thread_id is None:
            if resume is not UNSET or answers is not None:
                raise InvalidArgumentError("an answer needs the thread_id of its question")
            thread_id = yield from submitting.new_thread_id(self.runtime, name, key)
        request = Request(
            inputs, thread_id, resume, answers, False, None, max_supersteps, max_concurrency, labels
        )
        term = None if delay is None else term_of("delay", delay)
        submission = submitting.Submission(request, if_busy, term, key, priority, is_new, limit)
        posted = yield from self.runtime.with_classes(submitting.submit(self.runtime, submission))
        return RunHandle(self.runtime, request.thread_id, posted)

    def _schedule(
        self, name: str, cron: str, inputs: Any, tz: str, labels: Mapping[str, str] | None
    ) -> Work[None]:
        from .._worker.schedules import schedule

        self._check_named("a schedule")
        return self.runtime.with_classes(schedule(self.runtime, name, cron, inputs, tz, labels))

    def _unschedule(self, name: str) -> Work[bool]:
        from .._worker.schedules import unschedule

        self._check_named("a schedule")
        return unschedule(self.runtime, name)

    def _schedules(self) -> "Work[list[Schedule]]":
        from .._worker.schedules import list_schedules

        self._check_named("a schedule")
        return list_schedules(self.runtime)

    def _send(self, thread_id: ThreadId, topic: str, data: Any, key: str | None) -> Work[bool]:
        from .._worker.sending import send

        work = send(self.runtime, check_thread_id(thread_id), check_topic(topic), data, key)
        return self.runtime.with_classes(work)

    def _cancel(self, thread_id: ThreadId) -> Work[None]:
        from .._worker.stopping import cancel

        return cancel(self.runtime, check_thread_id(thread_id))

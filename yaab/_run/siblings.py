"""Runs the tasks of a superstep that has several, and keeps what each has finished.

Workers take tasks from one queue. There is a single worker until a node has something to await, or
unless `max_concurrency` asks for more.
"""

from asyncio import CancelledError
from collections.abc import Iterator
from functools import partial
from time import monotonic, time
from typing import Any, Final, TypeAlias

from .._core import NATIVE, engine
from .._needs import TIME_SLICE, Work
from .._program.commands import Outcome
from .._program.nodes import Node
from .._thread.outcomes import is_finished, outcome_of
from .._thread.snapshot import TASK_DEPTH
from .._thread.waits import is_waiting
from .._values import CATALOG
from ..exceptions import SerializationError
from .calling import need_before
from .current import RUNNING
from .drivers import DRIVER, FOR_SYNC_CALLERS
from .needs import TURN, Together, until_concurrent
from .scope import Scope
from .tasks import PAUSED, Task, call_node, changed_in_place

Queue: TypeAlias = Iterator[tuple[int, Node]]

#: If the state has more bytes of arrays and the like, they are not read again for each sibling.
_MOST_BULK: Final = 1 << 20


class Siblings:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        #: By task, an update or an Outcome. They are copies, which nothing else can change.
        self.results: list[Any] = [None] * len(scope.frontier.nodes)
        self.are_plain = True
        self.is_paused = False
        #: By task, when it started and how long it took, if the store outlives the process.
        self._timings: list[list[int]] = []
        self._unsaved: dict[int, Any] = {}
        scope.run.recorder.finished[scope.key] = scope.step, self._unsaved
        #: Where a result goes first. It must not be stored ahead of what its task has emitted.
        self._arrived = self._unsaved if scope.run.log is None else {}
        self._error: BaseException | None = None

    def run(self) -> Work[None]:
        """After a failure no more nodes start, but those under way finish, and are kept."""
        scope, limit = self._scope, self._scope.max_concurrency
        nodes = scope.frontier.nodes
        queue: Queue = enumerate(nodes)
        pending = None
        if scope.run.recorder.progress is not None:
            pending = self._pending()
            queue, nodes = iter(pending), tuple(node for _, node in pending)
        readers = self._put_off_bulk(pending) if scope.tracker.size > _MOST_BULK else None
        width = min(limit or len(nodes), len(nodes))
        if width <= 1:
            yield from self._work(queue)
        elif limit is None:
            yield from self._spread_when_waiting(queue)
        else:
            workers = [CATALOG.get().during(self._work(queue)) for _ in range(width)]
            is_all_sync = not any(node.is_async for node in nodes)
            yield self._together(workers, are_parallel=True, is_all_sync=is_all_sync)
        if readers:
            self._check_bulk(readers)
        if self._error is not None:
            raise self._error
        if self._timings and scope.outer is None and not self.is_paused:
            scope.run.recorder.annotate({"timings": self._timings})

    def _pending(self) -> list[tuple[int, Node]]:
        scope, pending = self._scope, []
        for index, node in enumerate(scope.frontier.nodes):
            task = scope.progress_of(scope.key_of(index))
            if is_finished(task):
                self.results[index], self.are_plain = outcome_of(task), False
            elif is_waiting(task):
                self.is_paused = True
            else:
                pending.append((index, node))
        return pending

    def _put_off_bulk(self, pending: list[tuple[int, Node]] | None) -> list[tuple[int, Node]]:
        """Returns the tasks that are given the state, if some of it is checked only after all."""
        scope = self._scope
        tasks = enumerate(scope.frontier.nodes) if pending is None else pending
        readers = [(index, node) for index, node in tasks if not scope.is_send(index)]
        if len(readers) < 2 or sum((bulk := scope.tracker.bulk()).values()) <= _MOST_BULK:
            return []
        scope.bulky = list(bulk)
        return readers

    def _check_bulk(self, readers: list[tuple[int, Node]]) -> None:
        """Any of the nodes may have made a change or seen it, so none of their results is kept."""
        scope = self._scope
        if scope.tracker.changed(*scope.tracker.state.keys() - scope.bulky):
            suspects = [(index, node) for index, node in readers if not node.is_subgraph] or readers
            for index, _ in suspects:
                scope.run.recorder.discard(scope.key, scope.step, index)
            self._fail(changed_in_place(scope, suspects[0][1]))
        scope.bulky = ()

    def _spread_when_waiting(self, queue: Queue) -> Work[None]:
        during = CATALOG.get().during
        first = during(self._work(queue))
        try:
            if (need := (yield from until_concurrent(first))) is not None:
                # One task each, so that sync nodes ask for their turn in order.
                others = [during(self._work(iter([task]))) for task in queue]
                yield self._together([first, *others], need=need)
        finally:
            first.close()

    def _together(self, workers: list[Work[None]], **options: Any) -> Together:
        poll = self._poll if self._scope.run.recorder.journal.needs_polling else None
        self._scope.workers = workers
        return Together(workers, self._abort, poll, **options)

    def _work(self, queue: Queue) -> Work[None]:
        scope, results, unsaved = self._scope, self.results, self._arrived
        run, journal, has_sends = scope.run, scope.run.recorder.journal, scope.frontier.has_sends
        copy, changed = run.engine.copy_value, scope.tracker.changed
        if scope.bulky:
            changed = partial(changed, *scope.bulky)
        stopped, state = run.stopper.reasons, scope.tracker.state
        is_native = NATIVE and run.engine is engine and not scope.is_traced
        call_plain = engine.call_plain if is_native else None
        is_watched = journal.keeps_progress or run.events is not None or run.log is not None
        # Otherwise nobody else needs this OS thread, and nothing can ask the run to stop.
        takes_turns = is_watched or DRIVER.get() is not FOR_SYNC_CALLERS
        turn_at, started, move = monotonic() + TIME_SLICE, 0.0, None
        for index, node in queue:
            try:
                if takes_turns:
                    if started:  # Between two tasks, the store and the stream catch up.
                        if journal.is_behind() and (need := run.recorder.flush()):
                            yield need
                        if run.events is not None and (need := run.events.within_step()):
                            yield need
                    if monotonic() > turn_at:
                        yield TURN
                        turn_at = monotonic() + TIME_SLICE
                    if move := need_before(scope, node.placement):
                        yield move
                    started = time() if is_watched else 0.0
                if self._error is not None:
                    return
                if stopped:
                    raise stopped[0]

                result: Any
                is_send = has_sends and scope.is_send(index)
                if not (call_plain and node.is_plain):
                    result = call_node(scope, node, index)
                elif is_send:
                    running, given = [scope, node, index, 1, None], scope.input_for(index)
                    result = call_plain(RUNNING, running, node.fn_for_send, given)
                else:
                    result = call_plain(RUNNING, [scope, node, index, 1, None], node.fn, state)
                if move and journal.needs_polling:  # Its checkpointer is tied to the caller.
                    yield TURN
                if type(result) is tuple:
                    result = yield from Task(scope, node, index, result).run()
                    takes_turns = takes_turns or DRIVER.get() is not FOR_SYNC_CALLERS
                    if result is PAUSED:
                        self.is_paused = True
                        continue
                if not is_send and changed():
                    raise changed_in_place(scope, node)
                if type(result) is Outcome:
                    results[index] = self._keep_outcome(index, node, result)
                else:
                    try:
                        results[index] = unsaved[index] = copy(result, TASK_DEPTH)
                    except SerializationError:
                        scope.savable(result, node, "state")
                        raise
                if is_watched:
                    try:
                        if run.log is not None:
                            yield from run.log.catch_up(scope)
                    finally:
                        self._announce(index, node, started)
            except Exception as error:
                self._fail(error)

    def _keep_outcome(self, index: int, node: Node, outcome: Outcome) -> Outcome:
        self.are_plain = False
        if outcome.is_stored:
            return outcome
        updates = [self._scope.savable(update, node, "state") for update in outcome.updates]
        outcome = self._arrived[index] = outcome._replace(updates=updates)
        return outcome

    def _announce(self, index: int, node: Node, started: float) -> None:
        scope, result = self._scope, self.results[index]
        recorder, events, log = scope.run.recorder, scope.run.events, scope.run.log
        updates = result.shown or result.updates if type(result) is Outcome else [result]
        if log is not None:
            if index in self._arrived:
                self._unsaved[index] = self._arrived.pop(index)
            log.report(scope, node, index, updates)
        if recorder.journal.keeps_progress:
            self._timings.append([index, int(started * 1e6), int((time() - started) * 1e6)])
            recorder.changed()
        if events is not None:
            name = scope.prefix + node.name
            events.put_updates(scope.thread_step + 1, name, updates, scope.program.reducers)

    def _poll(self) -> None:
        try:
            self._scope.run.recorder.journal.poll()
        except Exception as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if self._error is None:
            self._error = error

    def _abort(self, error: BaseException) -> None:
        self._error = error
        if not isinstance(error, CancelledError):
            self._scope.run.recorder.journal.after_interruption()

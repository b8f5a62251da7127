"""The sleeps of one attempt and the messages that it receives."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from .._core import decode_checkpoint
from .._needs import Work
from .._program.nodes import Node
from .._thread.snapshot import Wait
from .._thread.waking import next_message
from .delivery import SPENT_BATCH, Delivery
from .durations import AT_ONCE, Term
from .scope import Run, Scope


def delivery_of(run: Run) -> Delivery:
    with run.recorder.lock:
        if run.request.delivery is None:
            run.request.delivery = Delivery(run.storage, run.request.thread_id)
        return run.request.delivery


class Timers:
    """Those of one attempt of the task `task`. Sleeps go by order, and so do a topic's receives.

    Each method gives the wait if it is over, and None if the task has to stop for it.
    """

    def __init__(self, scope: Scope, node: Node, task: str) -> None:
        self._scope, self._node, self._task = scope, node, task
        self._counts: Counter[str | None] = Counter()
        self._stored = {
            (wait.get("topic"), wait["position"]): wait
            for wait in scope.progress_of(task).get("waits", ())
            if wait["kind"] in ("sleep", "message")
        }
        #: The waits to open when the attempt has ended, each with its time.
        self.new: list[tuple[Wait, Term | None]] = []

    def sleep(self, term: Term) -> Wait | None:
        with self._scope.run.recorder.lock:
            wait, is_new = self._next("sleep", None)
            if is_new and term == AT_ONCE:
                self._record(wait, {"answer": None})
            elif is_new:
                self.new.append((wait, term))
        return wait if "answer" in wait else None

    def receive(
        self, topic: str, term: Term | None, check: Callable[[], None]
    ) -> Work[Wait | None]:
        """`check` raises if the attempt has ended meanwhile."""
        run = self._scope.run
        recorder, delivery = run.recorder, delivery_of(run)
        with recorder.lock:
            wait, is_new = self._next("message", topic)
            if not is_new:
                return wait if "answer" in wait else None
            is_behind = any(earlier.get("topic") == topic for earlier, _ in self.new)
            is_over = not is_behind and self._take(delivery, wait)
        if not is_over and not is_behind:
            mail = yield delivery.peek()
            with recorder.lock:
                check()
                delivery.add(mail)
                is_over = self._take(delivery, wait)
        with recorder.lock:
            if not is_over and term == AT_ONCE:
                self._record(wait, {"answer": None, "is_timed_out": True})
            elif not is_over:
                self.new.append((wait, term))
                return None
            # A letter may be removed only once the record that takes it is stored.
            is_kept = recorder.journal.keeps_progress or recorder.journal.is_in_memory
            spent = delivery.pop_spent(recorder.tracker.snapshot, SPENT_BATCH) if is_kept else []
        # What the node does next may depend on this outcome, so a crash must not change it.
        if stored := recorder.flush():
            yield stored
        yield from delivery.remove(spent)
        return wait

    def _next(self, kind: Any, topic: str | None) -> tuple[Wait, bool]:
        position = self._counts[topic]
        self._counts[topic] += 1
        if (stored := self._stored.get((topic, position))) is not None:
            return stored, False
        name = self._scope.prefix + self._node.name
        wait: Wait = {"kind": kind, "node": name, "position": position}
        if topic is not None:
            wait["topic"] = topic
        return wait, True

    def _take(self, delivery: Delivery, wait: Wait) -> bool:
        recorder = self._scope.run.recorder
        snapshot = recorder.tracker.snapshot
        message = next_message(snapshot, snapshot.get("taken", {}), delivery.live(snapshot), wait)
        if message is not None:
            data = decode_checkpoint(message.data)
            self._record(wait, {"answer": data, "letter": message.position})
            recorder.set_mark("taken", message.mark, message.position)
        return message is not None

    def _record(self, wait: Wait, outcome: Wait) -> None:
        wait.update(outcome)
        self._scope.run.recorder.changing().open_wait(self._task, wait)


def fix_deadlines(run: Run, waits: list[tuple[Wait, Term | None]]) -> Work[None]:
    """Once, by the store's clock. A wait whose time is up already is over before it is opened."""
    delivery, recorder, earliest = delivery_of(run), run.recorder, None
    now = yield from delivery.read_clock()
    start = run.storage.clock.latest()
    for wait, term in waits:
        if term is None:
            continue
        deadline = wait["deadline"] = now if term == AT_ONCE else term.end(start)
        if deadline > now:
            earliest = min(deadline, earliest or deadline)
        else:
            wait["answer"] = None
            if wait["kind"] != "sleep":
                wait["is_timed_out"] = True
    with recorder.lock:
        recorder.set_mark("is_timed", True)
    # Before the pause is stored, so that no crash leaves a timer that nobody knows of.
    if earliest is not None:
        yield from delivery.nudge(recorder.tracker.snapshot, earliest)

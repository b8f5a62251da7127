"""Gives each question of an attempt the answer that belongs to it, or has the task wait for one."""

import logging
from typing import Any

from .._program.nodes import Node
from .._storage.owner import unique_word
from .._thread.sameness import is_same
from .._thread.snapshot import Wait
from .._thread.waits import TIMED_OUT, UNSET, open_questions
from ..exceptions import InvalidAnswerError, InvalidArgumentError
from .durations import Term
from .expecting import checked_answer, validator_for
from .scope import Scope

log = logging.getLogger("yaab.graph")


class Questions:
    """Those of one attempt of the task `task`. Any OS thread may ask."""

    __slots__ = ("_asked", "_last", "_node", "_refused", "_scope", "_task", "_unclaimed", "new")

    def __init__(self, scope: Scope, node: Node, task: str) -> None:
        self._scope, self._node, self._task = scope, node, task
        self._asked = 0
        #: By index, the task's stored questions that this attempt has yet to come to.
        self._unclaimed: dict[int, Wait] = {}
        for at, wait in enumerate(self._waits()):
            if wait["kind"] == "question":
                self._unclaimed[at] = wait
        #: The waits to open when the attempt has ended, each with its time.
        self.new: list[tuple[Wait, Term | None]] = []
        self._refused: dict[int, InvalidAnswerError] = {}

    def ask(self, value: Any, key: object, expects: Any, term: Term | None) -> Any:
        """The answer, TIMED_OUT, or UNSET if the task has to wait."""
        scope = self._scope
        if key is not None and not isinstance(key, str):
            raise InvalidArgumentError(f"a question's key is a str, not {type(key).__name__}")
        key = key if key is None else str.__str__(key)
        value = scope.savable(value, self._node, "question")
        if expects is not None:
            validator_for(expects)
        with scope.run.recorder.lock:
            position, self._asked = self._asked, self._asked + 1
            if (at := self._match(value, key, position, is_typed=expects is not None)) is None:
                self.new.append((self._wait_for(value, key, position, expects), term))
                return UNSET
            wait, self._last = self._unclaimed.pop(at), at
        if "is_timed_out" in wait:
            return TIMED_OUT
        return self._take(at, wait, value, expects) if "answer" in wait else UNSET

    def refuse_last(self, problem: str) -> None:
        """The answer that `ask` gave last has turned out to be of no use."""
        question, advice = self._about(self._waits()[self._last])
        error = InvalidAnswerError(f"the answer to {question} is not valid ({problem}){advice}")
        self._refused[self._last] = error

    def leave_open(self) -> None:
        """The attempt is over, and the task waits. That is stored when the run pauses or fails."""
        run, task = self._scope.run, self._task
        with run.recorder.lock:
            progress = run.recorder.changing()
            first = len(self._waits()) if len(self.new) > 1 else None
            is_passed_by = self.new and self._unclaimed and self._has_passed_an_answer_by()
            for wait, _ in self.new:
                if first is not None:
                    wait["round"] = first
                if "key" in wait and (earlier := self._id_before_its_timeout(wait)):
                    wait["ticket"], wait["id"] = wait["id"], earlier
                progress.open_wait(task, wait)
            for at, error in self._refused.items():
                reopened: Wait = {"ticket": unique_word(), "refusal": str(error)}
                progress.amend_wait(task, at, reopened, "answer", "is_final")
                run.invalid_answer = run.invalid_answer or error
        if is_passed_by:
            log.warning(
                "node %r of thread %r asks a new question, as its value is not that of the one "
                "that was answered. The value probably changes each time the node runs, as a "
                "time, a random id or a model's reply does. Compute it under ctx.once, or pass "
                "key= to ctx.interrupt if the answer holds whatever the value is",
                *(self.new[0][0]["node"], run.request.thread_id),
            )

    def _waits(self) -> list[Wait]:
        return self._scope.progress_of(self._task).get("waits", [])

    def _match(self, value: Any, key: str | None, position: int, *, is_typed: bool) -> int | None:
        for at, wait in self._unclaimed.items():
            is_in_place = wait.get("position", 0) == position
            if "value" not in wait:
                is_match = is_in_place
            elif key is not None or "key" in wait:
                is_match = wait.get("key") == key
            else:
                # A call that would not check a typed question's answer is another question.
                may_differ = is_in_place and "is_edited" in wait
                may_differ = may_differ and (is_typed or "is_typed" not in wait)
                is_match = may_differ or is_same(self._scope.run.engine, wait["value"], value)
            if is_match:
                return at
        return None

    def _wait_for(self, value: Any, key: str | None, position: int, expects: Any) -> Wait:
        wait = self._scope.new_wait("question", self._node, value)
        if key is not None:
            wait["key"] = key
        if position:
            wait["position"] = position
        if expects is not None:
            wait["is_typed"] = True
        return wait

    def _id_before_its_timeout(self, wait: Wait) -> str | None:
        """A reminder must not break the link that was sent first.

        Another task may ask about another thing under the same key, so its value has to match too.
        """
        run, key = self._scope.run, wait["key"]
        if earlier := [each for each in self._waits() if each.get("key") == key]:
            return earlier[-1]["id"] if "is_timed_out" in earlier[-1] else None
        known_as, value = run.recorder.tracker.snapshot.get("expired", {}).get(key, (None, None))
        if known_as is None or not is_same(run.engine, value, wait["value"]):
            return None
        in_use = open_questions(run.recorder.changing().tasks)
        return None if any(placed.wait["id"] == known_as for placed in in_use) else str(known_as)

    def _take(self, at: int, wait: Wait, value: Any, expects: Any) -> Any:
        run = self._scope.run
        # A copy, so that what one attempt does to an answer is not seen by the next.
        answer = run.engine.copy_value(wait["answer"])
        if expects is not None:
            try:
                answer = checked_answer(expects, answer, *self._about(wait))
            except InvalidAnswerError as error:
                with run.recorder.lock:
                    if "value" not in wait:  # It was stored without its question, so it asks anew.
                        shown = self._scope.new_wait("question", self._node, value)
                        run.recorder.changing().amend_wait(self._task, at, shown)
                    self._refused[at] = error
                return UNSET
        if "round" in wait and self._is_open(wait["round"]):
            return UNSET  # What follows it would be done again when the others are answered.
        if "is_edited" in wait:  # From now on, the answer is for this wording alone.
            with run.recorder.lock:
                run.recorder.changing().amend_wait(self._task, at, {"value": value}, "is_edited")
        return answer

    def _about(self, wait: Wait) -> tuple[str, str]:
        name, thread_id = self._scope.prefix + self._node.name, self._scope.run.request.thread_id
        how = f"answers={{{wait['id']!r}: value}}" if wait.get("id") else "resume="
        return f"node {name!r} of thread {thread_id!r}", f"; it is still open, so answer with {how}"

    def _is_open(self, round_number: int) -> bool:
        return any(
            wait.get("round") == round_number and ("answer" not in wait or at in self._refused)
            for at, wait in enumerate(self._waits())
        )

    def _has_passed_an_answer_by(self) -> bool:
        """Older answers that nothing takes have been warned of, when they were the newest."""
        last = next(wait for wait in reversed(self._waits()) if wait["kind"] == "question")
        return any(
            wait is last or ("round" in wait and wait["round"] == last.get("round"))
            for wait in self._unclaimed.values()
            if "answer" in wait
        )

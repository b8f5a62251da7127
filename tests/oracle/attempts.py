"""The oracle's `GraphContext`: which answer a call gets, and which effects have happened."""

from copy import deepcopy
from dataclasses import dataclass, field


class Paused(Exception):
    pass


@dataclass(eq=False)
class Question:
    node: str
    value: object
    key: str | None = None
    expects: type | None = None
    #: How many questions the attempt had asked before it.
    position: int = 0
    #: The new questions of the attempt that opened it. None gives its answer before all have one.
    together: list = field(default_factory=list)
    is_open: bool = True
    answer: object = None
    #: Whether its answer holds even if the node words it differently, as after an edit.
    is_loose: bool = False
    is_taken: bool = False
    #: Whether an effect may have followed from its answer.
    is_final: bool = False


class Context:
    """Of one attempt."""

    def __init__(self, task, attempt):
        self.attempt = attempt
        self._task = task
        self._asked, self._new = [], []
        #: Whether an answer was not of the type that the node expects.
        self.has_refused = False

    @property
    def idempotency_key(self):
        self._act()
        return self._task

    def interrupt(self, value, key=None, expects=None):
        position = len(self._asked)
        left = [it for it in self._task.asked if it not in self._asked and it.key == key]
        matches = [
            it
            for it in left
            if key or it.value == value or (it.is_loose and it.position == position)
        ]
        if not matches:
            matches.append(Question(self._task.path, value, key, expects, position, self._new))
            self._new += matches
            self._task.asked += matches
        self._asked.append(question := matches[0])
        if expects and not question.is_open and not isinstance(question.answer, expects):
            question.is_open, question.is_final, self.has_refused = True, False, True
        if any(it.is_open for it in question.together):
            raise Paused
        if question.is_loose:
            question.value, question.is_loose = value, False
        question.is_taken = True
        return deepcopy(question.answer)

    def once(self, name, fn):
        if name not in self._task.once:
            self._act()
            self._task.once[name] = fn()
        return deepcopy(self._task.once[name])

    def _act(self):
        for question in self._task.asked:
            question.is_final |= not question.is_open

"""What was shown, answered and done on one thread, and the rules that must hold for it."""

from collections import Counter
from dataclasses import dataclass, field

#: Not of the type that a question expects. Every other answer is a number that is used only once.
BAD_ANSWER = "perhaps"


@dataclass
class Shown:
    run: int
    node: str
    #: None for a breakpoint.
    value: dict | None
    #: The last one that a call did not refuse.
    answer: object = None
    is_acted_on: bool = False
    #: Whether it was its task's only open question at an edit, and no edit followed its answer.
    may_be_reworded: bool = False
    #: The other words in which a node has taken its answer.
    rewordings: list = field(default_factory=list)
    #: Whether a node has taken its answer since the last crash. That settles its words.
    is_taken: bool = False

    @property
    def task(self):
        return self.value and self.value["task"]


@dataclass
class Outcome:
    """Of a call that was not refused."""

    run: int
    answers: dict
    diary: list
    #: The thread afterwards.
    snapshot: object
    #: Whether tasks that were in flight may have been lost, as in a cancellation or a crash.
    is_broken_off: bool = False
    has_crashed: bool = False
    #: Whether each step was stored before the next began.
    is_synchronous: bool = True
    is_restart: bool = False


@dataclass
class Ledger:
    #: By node, how many breakpoints a run has there.
    breakpoints: Counter
    multi_turn: bool
    shown: dict = field(default_factory=dict)
    #: The ids of the questions that are open.
    open: list = field(default_factory=list)
    #: The tasks whose updates must not be lost.
    finished: set = field(default_factory=set)
    #: Every payment, and those that a crash cut off from their record. Only these may repeat.
    paid: set = field(default_factory=set)
    in_doubt: set = field(default_factory=set)
    keys: dict = field(default_factory=dict)
    #: How often each rule had something to say, so that a test can tell that none is idle.
    reached: Counter = field(default_factory=Counter)

    def enter_call(self, outcome):
        for identity, answer in outcome.answers.items():
            self._enter_answer(self.shown[identity], answer, is_open=identity in self.open)
        self._enter_diary(outcome)
        self._check_questions(outcome)
        self._check_updates(outcome)

    def enter_edit(self, snapshot):
        assert [it.id for it in snapshot.interrupts] == self.open, "an edit changed the questions"
        counts = Counter(self.shown[identity].task for identity in self.open)
        for identity, question in self.shown.items():
            is_alone = question.may_be_reworded or counts[question.task] == 1
            question.may_be_reworded = identity in self.open and is_alone

    def _enter_answer(self, question, answer, is_open):
        if question.value and not is_open and answer != question.answer:
            assert not question.is_acted_on, f"{question} was corrected after an effect"
            self.reached["correction"] += 1
        question.answer = answer

    def _enter_diary(self, outcome):
        taken, unrecorded, finished = {}, set(), set()
        for what, task, *details in outcome.diary:
            if what == "began":
                assert task not in self.finished | finished, f"{task} had finished, and ran again"
                self.finished.update(details[0] if outcome.is_synchronous else ())
            elif what == "took":
                taken.setdefault(task, []).append(self._check_taking(*details))
            elif what == "paid":
                assert (task, *details) not in self.paid - self.in_doubt, f"{task} paid again"
                self.in_doubt.discard((task, *details))
                self.paid.add((task, *details))
                unrecorded.add((task, *details))
            elif what == "recorded":
                assert (task, *details) in self.paid, f"{task} did not pay for {details}"
                unrecorded.discard((task, *details))
                self.in_doubt.discard((task, *details))
            elif what == "keyed":
                assert self.keys.setdefault(task, *details) == details[0], f"{task} has a new key"
                assert len(set(self.keys.values())) == len(self.keys), "two tasks share a key"
            else:
                finished.add(task)
            for question in taken.get(task, ()) if what in ("paid", "keyed") else ():
                question.is_acted_on = True
        if not outcome.is_broken_off:
            self.finished |= finished
        if outcome.has_crashed:
            self.reached["crash between a payment and its record"] += bool(unrecorded)
            self.in_doubt |= unrecorded
            for question in self.shown.values():
                question.is_taken = False

    def _check_taking(self, value, answer):
        """An answer reaches only the question that was shown."""
        assert answer != BAD_ANSWER, f"{value} took an answer of the wrong type"
        question = next((it for it in self.shown.values() if it.answer == answer), None)
        assert question, f"{value} took the answer {answer}, which was refused or corrected"
        problem = f"{value} took the answer to {question}"
        assert question.task == value["task"], problem
        if value["key"] or question.value["key"]:
            assert value["key"] == question.value["key"], problem
            self.reached["answer by key to another value"] += value != question.value
        elif value not in (question.value, *question.rewordings):
            assert question.may_be_reworded, problem
            assert not question.is_taken, problem
            question.rewordings.append(value)
            self.reached["answer in new words after an edit"] += 1
        question.is_taken = True
        return question

    def _check_questions(self, outcome):
        """No open question vanishes, and no answer is lost."""
        now = {question.id: question for question in outcome.snapshot.interrupts}
        finished = {task for what, task, *_ in outcome.diary if what == "finished"}
        for identity in set(self.open) - now.keys() - outcome.answers.keys():
            question = self.shown[identity]
            assert outcome.is_restart or question.task in finished, f"{question} vanished"
        for identity, question in now.items():
            if identity not in self.shown:
                self._check_new(Shown(outcome.run, question.node, question.value), identity)
            shown = self.shown[identity]
            assert shown.run == outcome.run, f"{shown} outlived its run"
            assert question.value in (shown.value, *shown.rewordings), f"{shown} changed"
            assert shown.answer in (None, BAD_ANSWER), f"{shown} is open again"
            shown.is_taken = False
            self.reached["bad answer"] += shown.answer == BAD_ANSWER
        self.open = list(now)

    def _check_new(self, new, identity):
        same = [it for it in self.shown.values() if (it.run, it.node) == (new.run, new.node)]
        if new.value is None:
            count = sum(it.value is None for it in same)
            assert count < self.breakpoints[new.node], f"{new} was asked again"
        else:
            same = [
                it for it in same if it.task == new.task and it.value["tool"] == new.value["tool"]
            ]
            self.reached["question that drifted"] += bool(same)
            for earlier in same:
                is_equal = earlier.value == new.value and not earlier.rewordings
                assert not is_equal, f"{earlier} was asked again"
                assert not new.value["key"], f"the key of {earlier} was asked again"
        self.shown[identity] = new

    def _check_updates(self, outcome):
        """No finished update vanishes, and none is applied twice."""
        log = outcome.snapshot.state["log"]
        assert len(set(log)) == len(log), f"an update was applied twice: {log}"
        this_run = f"run {outcome.run}:"
        earlier = {task for task in self.finished if not task.startswith(this_run)}
        assert not self.multi_turn or earlier <= set(log), f"a turn lost {earlier - set(log)}"
        self.reached["next turn"] += self.multi_turn and bool(earlier)

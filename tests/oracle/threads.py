"""What each call does to a thread, by the oracle."""

from collections import Counter
from copy import deepcopy

from tests.oracle.attempts import Paused
from tests.oracle.edits import edit, loosen_questions
from tests.oracle.interpreter import InvalidUpdateError, Run, StepLimitError, ThreadStateError
from tests.oracle.reducers import Unspecified, fold
from tests.oracle.world import CtrlC, Exit, Failure, World, text_of

STOPPED = ("failed", "cancelled", "abandoned")


class Thread:
    """What the oracle's thread and the product's share: how an outcome is told."""

    def __init__(self, graph, in_order):
        self.graph = deepcopy(graph)
        self.world = World()
        self.in_order = in_order
        self._numbers = {}
        #: The id of every question that was ever shown, in order.
        self.shown = []

    def call(self, name, *arguments):
        outcome = getattr(self, name)(*deepcopy(arguments))
        while outcome.get("error") == "Failure" and not self.in_order:
            outcome = self.proceed()
        if "error" in outcome and not self.in_order:
            return {"error": outcome["error"]}
        if self.in_order:
            return outcome | {
                "log": self.world.log[:],
                "keys": [*map(self.number, self.world.keys)],
            }
        # After a failure it depends on timing who had started, and whose retries were counted.
        outcome.pop("retries", None)
        return outcome | {"log": Counter(entry for entry in self.world.log if entry[0] != "called")}

    def declare(self, path, key):
        """A deploy gives the key a channel, in the graph at `path`."""
        graph = self.graph
        for name in path.split("/")[:-1]:
            graph = graph.nodes[name].graph
        graph.channels[key] = ("last_value", None)
        return self.proceed()

    def number(self, identity):
        """Ids and keys are the product's to choose. What counts is which of them are equal."""
        return self._numbers.setdefault(identity, len(self._numbers))

    def view(self, status, state, questions):
        if status in STOPPED and not self.in_order:
            return {"status": status}
        self.shown += [identity for identity, _, _ in questions if identity not in self.shown]
        questions = [(self.number(identity), node, value) for identity, node, value in questions]
        return {"status": status, "state": text_of(state), "questions": questions}


class OracleThread(Thread):
    def __init__(self, graph, in_order, multi_turn):
        super().__init__(graph, in_order)
        self.multi_turn = multi_turn
        self.run, self.status, self.inputs, self.limit = None, "done", None, None
        #: The path of the graph and the key, if the last run ended in a conflict.
        self.conflict = None
        self.lost_workers = 0

    def start(self, inputs, limit=None):
        if self.status != "done":
            if inputs == self.inputs:
                return self.proceed(limit)
            if self.run.questions() or (self.status == "abandoned" and not self.multi_turn):
                return self._refuse()
        return self.restart(inputs, limit)

    def restart(self, inputs, limit=None):
        self.inputs = state = inputs
        if self.multi_turn and self.run:
            self.run.check_channels()
            state = fold(self.graph.channels, self.run.turn_state(), list(inputs.items()))
        elif self.multi_turn:
            defaults = {key: default for key, (_, default) in self.graph.channels.items()}
            state = fold(self.graph.channels, defaults, list(inputs.items()))
        self.run, self.limit = Run(self.graph, state, self.world), limit
        return self._advance()

    def proceed(self, limit=None):
        if self.status == "paused":
            self.run.check_channels()
            return self._result()
        return self._go_on(limit)

    def _go_on(self, limit=None):
        self.limit = limit or (self.limit if self.status == "abandoned" else None)
        for run in self.run.under_way():
            run.spent = 0
        return self._advance()

    def recover(self):
        """A worker takes only an abandoned thread, and gets what is left of its steps."""
        if self.status != "abandoned":
            return self._view()
        if self.lost_workers == 3:
            raise Unspecified("whether it has got far enough not to be given up")
        outcome = self._advance(is_worker=True)
        self.lost_workers = self.lost_workers + 1 if self.status == "abandoned" else 0
        return outcome

    def answer(self, by_position, inputs=None, limit=None):
        if inputs not in (None, self.inputs):
            return self._refuse()
        questions = self.run.questions()
        for position, answer in by_position.items():
            questions[position].answer, questions[position].is_open = answer, False
        typed = [questions[position] for position in by_position if questions[position].expects]
        for task in self._unfinished_tasks():
            if task.questions() and any(question in typed for question in task.asked):
                task.runs_anyway = True
        return self._go_on(limit)

    def answer_again(self, number, answer):
        """By the id of a question that is no longer open."""
        question = self.shown[number]
        task = next((task for task in self._unfinished_tasks() if question in task.asked), None)
        if self.status not in STOPPED:
            return self._refuse()
        if question.value is None:
            raise Unspecified("whether the answer to a breakpoint matters")
        if answer == question.answer:
            if not task:
                raise Unspecified("how long an answer may be repeated")
            return self.proceed()
        if not task or question.is_final or self.status != "failed":
            return self._refuse()
        if not task.has_failed or not question.is_taken:
            raise Unspecified("a correction of an answer that its task has not failed on")
        question.answer = answer
        task.runs_anyway |= bool(question.expects and task.questions())
        return self.proceed()

    def resume_with_ids(self):
        """`resume={id: False}`, where `answers=` was meant."""
        return self._refuse()

    def edit(self, values):
        for key, update in values.items():
            edit(self.run, key, update)
        for task in self._unfinished_tasks():
            loosen_questions(task)
        return self._view()

    def _advance(self, is_worker=False):
        self.run.check_channels()
        self.conflict, self.run.has_refused = None, False
        if self.status == "abandoned":  # Nobody knows how far its nodes had got.
            for question in (it for task in self._unfinished_tasks() for it in task.asked):
                question.is_final |= not question.is_open
        try:
            self.run.advance(self.limit)
            self.status = "done"
        except Paused:
            self.status = "paused"
            if self.run.has_refused:
                return self._view() | {"error": "InvalidAnswerError"}
        except (Failure, ThreadStateError, StepLimitError) as error:
            return self._stopped("failed", error)
        except InvalidUpdateError as error:
            self.conflict = error.args[0].path, error.args[1]
            return self._stopped("failed", error)
        except CtrlC as error:
            return self._stopped("abandoned" if is_worker else "cancelled", error)
        except Exit as error:
            return self._stopped("abandoned", error)
        return self._result()

    def _result(self):
        return self._view() | {"steps": self.run.steps, "retries": dict(self.run.retries)}

    def _unfinished_tasks(self):
        return [task for run in self.run.under_way() for task in run.tasks if task.writes is None]

    def _stopped(self, status, error):
        if not self.in_order and not isinstance(error, Failure):
            for run in self.run.under_way():
                if sum(bool(task.node.graph) for task in run.tasks if task.writes is None) > 1:
                    raise Unspecified("which of two subgraphs that overlap is refused first")
        self.status = status
        return self._view() | {"error": type(error).__name__}

    def _refuse(self):
        return self._view() | {"refused": True}

    def _view(self):
        questions = [(question, question.node, question.value) for question in self.run.questions()]
        state = self.run.visible_state() if self.status == "paused" else self.run.state
        return self.view(self.status, state, questions)

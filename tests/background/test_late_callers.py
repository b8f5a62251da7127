"""A caller that looks late still hears what became of its own request, and of no other."""

from contextlib import ExitStack

import pytest

from tests.background.helpers import letters, log_of
from tests.graphs import Asks, Gate, chain, ids_by_node, siblings
from tests.waiting import PATIENCE, until
from yaab._run import editing
from yaab._worker import stopping, submitting
from yaab.exceptions import RunCancelledError, ThreadStateError

ACME = {"tenant": "acme"}


def test_the_handle_of_an_erased_thread_never_gives_the_next_thread_of_that_id(saver):
    app = chain(ask=Asks("?")).compile(saver, name="job")
    app.invoke({}, thread_id="t", labels=ACME)
    erased = app.submit(thread_id="t", resume="acme's")
    saver.delete_threads(labels=ACME)
    app.invoke({}, thread_id="t", labels={"tenant": "zeta"})
    with pytest.raises(ThreadStateError, match="was deleted"):
        erased.result(0)
    with app.worker():
        assert log_of(app.submit(thread_id="t", resume="zeta's")) == ["zeta's"]
    with pytest.raises(ThreadStateError, match="was deleted"):
        erased.result(0)


def test_a_handle_hears_of_a_cancel_that_had_no_run_to_stop(monkeypatch):
    one, two, post = Gate(), Gate(), stopping._post
    app = chain(gate=lambda state: (two if one.opened.is_set() else one)(state)).compile(name="job")

    def post_during_the_next_run(*arguments):
        one.opened.set()
        first.result()
        later.enter_context(two.holding(app.invoke, {}, thread_id="t"))
        return post(*arguments)

    monkeypatch.setattr(stopping, "_post", post_during_the_next_run)
    with one.holding(app.invoke, {}, thread_id="t") as first, ExitStack() as later:
        queued = app.submit({}, thread_id="t")
        app.cancel("t")
    assert not letters(app, "t")
    with pytest.raises(RunCancelledError):
        queued.result(0)


@pytest.mark.parametrize("is_tidied", [False, True])
def test_an_answer_that_lost_is_refused_also_once_its_letter_is_passed(monkeypatch, is_tidied):
    gate, post_for = Gate(), submitting._post_for
    nodes = {"one": Asks("1?"), "two": Asks("2?"), "gate": lambda _, ctx: gate(ctx.interrupt("?"))}
    app = siblings(**nodes).compile(name="job")
    ids = ids_by_node(app.invoke({}, thread_id="t"))
    confirm = submitting.confirm_answers

    def post_after_another_answer(*arguments):
        post = yield from post_for(*arguments)
        gate.opened.set()
        first.result(PATIENCE)
        app.invoke(thread_id="t", answers={ids["one"]: "won"})
        return post

    def confirm_late(*arguments):
        if is_tidied:
            with app.worker():
                until(lambda: not letters(app, "t"))
        else:
            app.invoke(thread_id="t", answers={ids["two"]: "other"})
        return confirm(*arguments)

    monkeypatch.setattr(submitting, "_post_for", post_after_another_answer)
    monkeypatch.setattr(submitting, "confirm_answers", confirm_late)
    with (
        gate.holding(app.invoke, thread_id="t", answers={ids["gate"]: True}) as first,
        pytest.raises(ThreadStateError, match="just before this answer came"),
    ):
        app.submit(thread_id="t", answers={ids["one"]: "lost"})


def test_first_labels_that_come_during_a_run_are_shown_and_inherited(saver):
    app = chain(gate=(gate := Gate())).compile(saver, name="job")
    with gate.holding(app.invoke, {}, thread_id="t"):
        app.submit({}, thread_id="t", labels=ACME)
        assert app.get_state("t").labels == app.fork("t", to="early").labels == ACME
        app.cancel("t")
    until(lambda: not letters(app, "t"))
    assert app.get_state("t").labels == app.fork("t", to="late").labels == ACME
    assert saver.delete_threads(labels=ACME) == 3


def test_a_fork_does_not_bring_an_erased_thread_back(saver, monkeypatch):
    app, labels_for_row = chain(ask=Asks("?")).compile(saver), editing.labels_for_row
    app.invoke({}, thread_id="t", labels=ACME)

    def after_the_erasure(snapshot):
        assert saver.delete_threads(labels=ACME) == 1
        return labels_for_row(snapshot)

    monkeypatch.setattr(editing, "labels_for_row", after_the_erasure)
    with pytest.raises(ThreadStateError, match="was deleted"):
        app.fork("t", to="copy")
    assert saver.threads() == []

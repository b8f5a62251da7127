"""A subgraph whose writes the parent refuses never repeats what `ctx.once` guards."""

from contextlib import suppress

import pytest

from tests.graphs import chain, noop, siblings
from yaab._run.progress import KEPT_TASKS
from yaab.exceptions import InvalidUpdateError
from yaab.graph import Channel, Overwrite

CHANNELS = {"n": Channel("add", 0)}


class Job:
    """Its last node writes `amount`, which the parent cannot add until that is mended."""

    def __init__(self, tasks):
        self.effects, self.amount = [], "not a number"
        self.nodes = {f"task{n}": self._task(n, n == tasks - 1) for n in range(tasks)}

    def _task(self, number, writes):
        def task(state, ctx):
            ctx.once("effect", lambda: self.effects.append(number))
            return {"n": self.amount} if writes else None

        return task

    def refused(self, parent):
        app = parent.compile()
        with pytest.raises(InvalidUpdateError, match="'n'"):
            app.invoke({}, thread_id="t")
        self.amount = 1
        return app


def test_with_few_effects_it_runs_again_and_repeats_none():
    job = Job(KEPT_TASKS)
    app = job.refused(chain(CHANNELS, child=chain({}, **job.nodes)))
    assert app.invoke(thread_id="t").state == {"n": 1}
    assert job.effects == list(range(KEPT_TASKS))


@pytest.mark.parametrize("others", [{}, {"other": noop}], ids=["lone", "beside a sibling"])
def test_with_more_effects_than_are_kept_it_does_not_run_again(others):
    job = Job(2 * KEPT_TASKS)
    app = job.refused(siblings(CHANNELS, child=chain({}, **job.nodes), **others))
    with pytest.raises(InvalidUpdateError, match="would repeat its effects"):
        app.invoke(thread_id="t")
    assert job.effects == list(range(2 * KEPT_TASKS))


@pytest.mark.parametrize(("shape", "tasks"), [(chain, KEPT_TASKS + 1), (siblings, 3 * KEPT_TASKS)])
def test_the_effects_of_its_last_step_count_too(shape, tasks):
    job = Job(tasks)
    app = job.refused(chain(CHANNELS, child=shape({}, **job.nodes)))
    with suppress(InvalidUpdateError):
        app.invoke(thread_id="t")
    assert job.effects == list(range(tasks))


@pytest.mark.parametrize("others", [{}, {"other": noop}], ids=["lone", "beside a sibling"])
def test_an_edit_that_replaces_the_refused_write_lets_the_thread_finish(others):
    job = Job(2 * KEPT_TASKS)
    app = job.refused(siblings(CHANNELS, child=chain({}, **job.nodes), **others))
    app.update_state("t", {"n": Overwrite(5)})
    state = app.invoke(thread_id="t").state
    assert (job.effects, state) == (list(range(2 * KEPT_TASKS)), {"n": 5})

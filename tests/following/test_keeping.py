from itertools import pairwise

import pytest

from tests.background.helpers import DAY, let_pass
from tests.cli.commands import at
from tests.following.helpers import brief, chunks, finished, says, with_cursors
from tests.graphs import Asks, Logs, chain
from tests.stores import ALL
from tests.waiting import PATIENCE, until
from yaab.cli import main
from yaab.exceptions import InvalidArgumentError, RunFailedError, ThreadStateError

SECOND = DAY / 86400


def due_times(app):
    return [each.due for each in app.runtime.storage.events.due(2**50, 1000).block(None)]


def sweep_after(app, time):
    let_pass(app, time)
    now = app.runtime.storage.clock.now()
    with app.worker():
        until(lambda: all(due > now for due in due_times(app)))


@pytest.mark.parametrize("kind", [*ALL, "reference sqlite", "pooled postgres", "clustered redis"])
def test_events_stay_while_their_run_lasts_and_a_day_more(any_place, kind):
    with any_place(kind).open() as saver:
        app = chain(a=says("token"), ask=Asks("ok?")).compile(saver, name="job")
        thread_id = finished(app)
        sweep_after(app, 3 * DAY)
        with app.worker():
            app.submit(thread_id=thread_id, resume=1).result(PATIENCE)
        sweep_after(app, DAY * 0.9)
        events = list(app.follow(thread_id))
        assert brief(events) == ["token", "update a", "update ask", "result"]
        sweep_after(app, DAY * 0.2)
        assert chunks(app, thread_id) == due_times(app) == []
        with pytest.raises(InvalidArgumentError, match="expired"):
            next(app.follow(thread_id, after=events[0].cursor))
        with pytest.raises(ThreadStateError, match="expired"):
            next(app.follow(thread_id))
        assert app.get_state(thread_id).status == "done"


def test_a_run_that_is_cancelled_at_rest_has_its_term_too():
    app = chain(a=says("token"), ask=Asks("ok?")).compile(name="job")
    thread_id = finished(app, keep_events=100)
    let_pass(app, 99 * SECOND)
    app.cancel(thread_id)
    sweep_after(app, 2 * SECOND)
    assert next(app.follow(thread_id)).data == "token"
    sweep_after(app, 101 * SECOND)
    with pytest.raises(ThreadStateError, match="expired"):
        next(app.follow(thread_id))


def test_a_failed_run_that_is_continued_after_its_term_begins_a_new_log():
    app = chain(a=says("old"), b=Logs("b", failures=1), c=says("new")).compile(name="job")
    with app.worker(), pytest.raises(RunFailedError):
        app.submit({}, thread_id="t").result(PATIENCE)
    cursor = next(app.follow("t")).cursor
    sweep_after(app, 2 * DAY)
    app.submit(thread_id="t")
    with app.worker():
        assert brief(app.follow("t")) == ["update b", "new", "update c", "result"]
    with pytest.raises(InvalidArgumentError, match="expired"):
        next(app.follow("t", after=cursor))


def test_a_fork_has_none_of_its_parents_events():
    app = chain(a=says("a"), ask=Asks("ok?"), b=says("b")).compile(name="job")
    app.fork(finished(app), to="twin")
    first = list(app.follow("twin"))
    assert brief(first) == ["interrupt ask", "result"]
    app.submit(thread_id="twin", resume=1)
    with app.worker():
        for after in None, first[-1].cursor:
            events = app.follow("twin", after=after)
            assert brief(events) == ["update ask", "b", "update b", "result"]


@pytest.mark.slow
def test_cursors_hold_in_a_copy_of_the_store(new_place):
    places = [new_place(kind) for kind in ("sqlite", "postgres", "redis", "sqlite")]
    graph = chain(**{f"n{number}": says(f"t{number}") for number in range(40)})
    with places[0].open() as saver:
        app = graph.compile(saver, name="job", max_supersteps=40)
        events = with_cursors(app.follow(thread_id := finished(app)))
    for source, target in pairwise(places):
        (store, *options), (to, *to_options) = at(source), at(target, "--to-")
        assert main(["copy", store, to, *options, *to_options]) == 0
        with target.open() as saver:
            app = graph.compile(saver, name="job")
            assert with_cursors(app.follow(thread_id, after=events[4][0])) == events[5:]
            assert len(due_times(app)) == 1

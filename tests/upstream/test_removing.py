import pytest

from tests.operating.threads import TOMORROW, saved_steps, steps_of
from tests.upstream.dumps import upstream_rows
from yaab.exceptions import ThreadStateError


def test_nothing_but_a_deletion_touches_upstreams_rows(saver, app):
    before = upstream_rows(saver.place)
    app.invoke(thread_id="paused", resume="yes")
    app.invoke({}, thread_id="done")
    app.update_state("retried", {"edited": True})
    app.fork("reused", 1, to="fork")
    saver.put("put", 9, {})
    saver.prune(keep_last=1)
    assert saver.prune("reused", older_than=TOMORROW).deleted == []
    assert upstream_rows(saver.place) == before != set()


@pytest.mark.parametrize("how", ["untouched", "resumed", "expired"])
def test_a_deleted_thread_is_gone_for_good_and_the_others_stay(saver, app, how):
    before = upstream_rows(saver.place)
    if how != "untouched":
        app.invoke(thread_id="paused", resume="yes")
    if how == "expired":
        assert saver.prune(older_than=TOMORROW).deleted == ["paused"]
    else:
        saver.delete_thread("paused")
    assert (saver.get("paused"), saver.history("paused")) == (None, [])
    assert upstream_rows(saver.place) == {row for row in before if row[0] != "paused"} != before
    app.invoke({}, thread_id="paused")
    assert [view.state.get("run") for view in app.history("paused")] == [None, None]


def test_a_conditional_delete_that_is_refused_spares_upstreams_rows(saver, app):
    app.invoke(thread_id="paused")
    before = upstream_rows(saver.place)
    assert not saver.storage.store.delete("paused", 1)
    assert upstream_rows(saver.place) == before


def test_upstreams_steps_do_not_show_behind_a_prune(saver, app):
    app.invoke({"asks": False}, thread_id="done")
    saver.prune(keep_last=2)
    assert saved_steps(saver, "done") == steps_of(app.history("done"))[::-1] == [6, 7]
    for step in range(1, 6):
        assert list(app.history("done", before=step + 1)) == []
        with pytest.raises(ThreadStateError, match="has no step"):
            app.get_state("done", step)

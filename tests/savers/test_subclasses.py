"""A user's `put` and `get` before a saver keep its threads' statuses, claims and leases."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import pytest

import yaab.graph
from tests.graphs import Asks, Boom, Gate, Logs, chain, siblings
from tests.operating.threads import TOMORROW
from tests.savers.taps import Tap, once
from tests.stores import ALL
from tests.waiting import until
from yaab.exceptions import InvalidArgumentError, StorageError, ThreadBusyError, ThreadStateError
from yaab.graph import MemorySaver, Saver


def hide(snapshot):
    return {"hidden": json.dumps(snapshot)[::-1]}


def reveal(found):
    if found is not None:
        [text] = found[1].values()
        return found[0], json.loads(text[::-1])
    return None


class Hiding:
    def put(self, thread_id, step, state):
        super().put(thread_id, step, hide(state))

    def get(self, thread_id):
        return reveal(super().get(thread_id))


def open_hiding(place, **options):
    kind = type("HidingSaver", (Hiding, getattr(yaab.graph, place.saver_class)), {})
    return kind(*place.arguments, **place.options | options)


class Tenant:
    """It is no subclass, and has a saver of its own."""

    def __init__(self, saver):
        self.saver = saver

    def put(self, thread_id, step, state):
        self.saver.put("audit", step, {"last": thread_id})
        self.saver.put(f"acme/{thread_id}", step, hide(state))

    def get(self, thread_id):
        return reveal(self.saver.get(f"acme/{thread_id}"))

    def history(self, thread_id):
        return list(map(reveal, self.saver.history(f"acme/{thread_id}")))


def statuses(saver):
    return {thread.thread_id: thread.status for thread in saver.threads()}


@pytest.mark.parametrize("kind", ALL)
def test_threads_are_listed_and_pruned_by_their_real_statuses(new_place, kind, invoke):
    with open_hiding(new_place(kind)) as saver:
        app = chain(ask=Asks("?")).compile(saver)
        for thread_id in ("done", "edited", "paused", "put"):
            invoke(app, {}, thread_id=thread_id)
        invoke(app, thread_id="done", resume="yes")
        app.update_state("edited", {"n": 1})
        app.fork("paused", to="fork")
        saver.put("put", *saver.get("put"))
        failing = siblings(a=Asks("?"), b=Logs("b", failures=1)).compile(saver)
        with pytest.raises(Boom):
            invoke(failing, {}, thread_id="asking")
        paused = dict.fromkeys(["edited", "fork", "paused", "put"], "paused")
        assert statuses(saver) == {"asking": "failed", "done": "done", **paused}
        saver.prune(keep_last=1)
        assert saver.prune(older_than=TOMORROW).deleted == ["done"]
        for thread_id in paused:
            assert invoke(app, thread_id=thread_id, resume="yes").state["log"] == ["yes"]


def test_a_checkpointer_around_a_saver_keeps_them_too(new_place):
    with new_place("sqlite").open() as saver:
        app = chain(ask=Asks("?")).compile(tenant := Tenant(saver))
        app.invoke({}, thread_id="t")
        tenant.put("t", *tenant.get("t"))
        assert statuses(saver) == {"acme/t": "paused", "audit": "done"}
        assert saver.prune(older_than=0).deleted == ["audit"]
        assert app.invoke(thread_id="t", resume="yes").state["log"] == ["yes"]


def test_a_run_holds_a_lease_and_is_handed_over(place, monkeypatch):
    monkeypatch.setattr("yaab._storage.writer.HURRIED_SECONDS", 0.02)
    gate, saver = Gate(), open_hiding(place, lease_seconds=3600)
    graph = chain(gate=gate, after=Logs("after"))
    with open_hiding(place) as other:
        with gate.holding(graph.compile(saver, name="g").invoke, {}, thread_id="t") as run:
            [(_, status, _, _, _, lease_left_ms, name, _)] = other.storage.rows(None, None, 9)
            assert (status, lease_left_ms > 3_000_000, name) == ("running", True, "g")
            assert graph.compile(other).runtime.storage.load("t").lease_left_ms > 3_000_000
            saver.close()
        assert isinstance(run.exception(), StorageError)
        until(lambda: saver.storage.connection.closed)
        [result] = graph.compile(other, name="g").recover_abandoned().values()
        assert result.state["log"] == ["gate", "after"]


def test_a_write_by_another_process_defeats_the_claim(new_place):
    place, pay = new_place("sqlite"), Logs("pay")
    with open_hiding(place) as saver, place.open() as other:
        app = chain(ask=Asks("?"), pay=pay).compile(saver)
        app.invoke({}, thread_id="t")
        tap = Tap(saver, before=lambda: tap.commits and Context().run(rival))
        rival = once(lambda: other.put("t", *other.get("t")))
        with pytest.raises(ThreadBusyError):
            app.invoke(thread_id="t", resume="yes")
        assert (pay.calls, statuses(saver)) == (0, {"t": "paused"})


def test_a_stale_snapshot_is_refused_through_a_subclass(new_place):
    saver = open_hiding(new_place("memory"))
    app = chain(ask=Asks("?")).compile(saver)
    app.invoke({}, thread_id="t")
    _, snapshot = saver.get("t")
    app.invoke(thread_id="t", resume="yes")
    with pytest.raises(ThreadStateError):
        saver.put("t", 99, snapshot)


def test_a_question_that_was_stored_without_an_outline_is_not_pruned(new_place):
    source, saver = MemorySaver(), open_hiding(new_place("memory"))
    chain(ask=Asks("?")).compile(source).invoke({}, thread_id="t")
    Saver.put(saver, "t", 0, hide(source.get("t")[1]))
    assert saver.prune(older_than=0).deleted == []


def test_a_subclass_that_could_not_keep_claims_is_refused():
    class Elsewhere(MemorySaver):
        def put(self, *arguments):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(Context().run, super().put, *arguments).result()

    node = Logs("a")
    with pytest.raises(InvalidArgumentError, match=r"super\(\).put directly"):
        chain(a=node).compile(Elsewhere()).invoke({}, thread_id="t")
    assert node.calls == 0

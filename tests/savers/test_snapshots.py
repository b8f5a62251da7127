"""put, get, history and delete_thread, on every saver."""

import asyncio
from types import SimpleNamespace

import pytest

from tests.graphs import Asks, Logs, chain
from tests.savers.taps import Tap, once
from yaab.exceptions import InvalidArgumentError, SerializationError
from yaab.graph import Checkpointer, register_type

METHODS = ("put", "get", "history", "delete_thread")


@pytest.fixture(params=["sync", "async"])
def store(request, saver):
    """The saver's four methods, or their a-forms under the same names."""
    if request.param == "sync":
        return saver

    def awaited(name):
        return lambda *arguments: asyncio.run(getattr(saver, f"a{name}")(*arguments))

    return SimpleNamespace(**{name: awaited(name) for name in METHODS})


def test_a_saver_is_a_checkpointer(saver):
    assert isinstance(saver, Checkpointer)


def test_an_unknown_thread_is_empty(store):
    store.delete_thread("t")
    assert (store.get("t"), store.history("t")) == (None, [])


def test_history_is_oldest_first_and_get_is_the_newest(store):
    written = [(step, {"n": step}) for step in range(12)]
    for step, state in written:
        store.put("t", step, state)
    assert (store.get("t"), store.history("t")) == (written[-1], written)


def test_get_gives_the_newest_write_even_of_an_earlier_step(store):
    for step, state in (0, "a"), (1, "b"), (2, "c"), (1, "again"):
        store.put("t", step, {"k": state})
    assert store.get("t") == (1, {"k": "again"})
    assert store.history("t") == [(0, {"k": "a"}), (1, {"k": "again"}), (2, {"k": "c"})]


@pytest.mark.parametrize(
    "state",
    [
        {},
        {1: "int", (2, 3): "tuple", None: "none", b"k": "bytes"},
        {"state": 1, "frontier": 2, "retries": 3, "status": [], "owner": {}},
        {"status": "running", "started": "yesterday", "owner": None, "frontier": [["a"]]},
        {"big": "x" * 3_000_000},
    ],
    ids=["empty", "odd keys", "a graph's field names", "like a running graph", "large"],
)
def test_any_dict_can_be_put(saver, state):
    saver.put("t", 0, {"before": 1})
    saver.put("t", 1, state)
    assert saver.get("t") == saver.history("t")[1] == (1, state)


@pytest.mark.parametrize("step", [-1, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)])
def test_a_step_is_any_64_bit_int(saver, step):
    saver.put("t", step, {})
    assert (saver.get("t"), saver.history("t")) == ((step, {}), [(step, {})])


def test_a_dict_that_is_changed_and_put_again_keeps_each_version(store):
    state = {"rows": [{"n": 0}]}
    store.put("t", 0, state)
    state["rows"][0]["n"] = 1
    store.put("t", 1, state)
    state["rows"].clear()
    assert store.history("t") == [(0, {"rows": [{"n": 0}]}), (1, {"rows": [{"n": 1}]})]


def test_what_is_read_is_the_callers_own(store):
    for step in range(2):
        store.put("t", step, {"rows": [[1]]})
    store.get("t")[1]["rows"][0].append("meddled")
    history = store.history("t")
    history[0][1]["rows"][0].append("meddled")
    assert history[1] == store.get("t") == (1, {"rows": [[1]]})
    assert store.history("t")[0] == (0, {"rows": [[1]]})


def test_a_long_history_of_rewrites_and_small_changes_is_kept_whole(saver):
    written = [(n, {"page": str(n // 7) * 300, "n": n, f"key{n % 3}": n}) for n in range(150)]
    for step, state in written:
        saver.put("t", step, state)
    assert saver.history("t") == written


def test_many_threads_written_in_turn_stay_apart(saver):
    for step in range(3):
        for thread in range(20):
            saver.put(f"t{thread}", step, {"log": [thread] * step})
    for thread in range(20):
        assert saver.history(f"t{thread}") == [(n, {"log": [thread] * n}) for n in range(3)]


def test_deleting_removes_one_thread_whose_id_can_be_used_again(store):
    for thread_id in ("t", "t2"):
        for step in range(3):
            store.put(thread_id, step, {"old": step})
    store.delete_thread("t")
    assert (store.get("t"), store.history("t"), len(store.history("t2"))) == (None, [], 3)
    store.put("t", 0, {"new": 0})
    assert store.history("t") == [(0, {"new": 0})]


@pytest.mark.parametrize(
    ("step", "state", "error"),
    [
        ("1", {}, InvalidArgumentError),
        (1.0, {}, InvalidArgumentError),
        (2**63, {}, InvalidArgumentError),
        (1, [("a", 1)], InvalidArgumentError),
        (1, {"n": 1, "client": object()}, SerializationError),
    ],
)
def test_a_refused_put_changes_nothing(store, step, state, error):
    store.put("t", 0, {"n": 0})
    with pytest.raises(error):
        store.put("t", step, state)
    store.put("t", 2, {"n": 1})
    assert store.history("t") == [(0, {"n": 0}), (2, {"n": 1})]


def test_a_half_read_history_blocks_no_write(saver):
    for step in range(3):
        saver.put("t", step, {})
    history = iter(saver.history("t"))
    next(history)
    saver.put("t", 3, {})
    assert saver.get("t") == (3, {})


def test_two_savers_on_one_store_see_each_others_writes(place):
    with place.open() as one, place.open() as other:
        one.put("t", 0, {"a": 0, "b": 0})
        other.put("t", 1, {"a": 0, "b": 1})
        one.put("t", 2, {"a": 2, "b": 0})
        assert other.get("t") == (2, {"a": 2, "b": 0})
        other.delete_thread("t")
        one.put("t", 3, {"a": 2, "b": 3})
        assert other.history("t") == [(3, {"a": 2, "b": 3})]


def test_a_history_read_across_a_delete_and_a_reuse_is_not_taken_for_damage(place):
    old, new = ([(n, {"page": f"{run}{n}" * 500}) for n in range(20)] for run in ("old", "new"))
    with place.open() as reader, place.open() as writer:

        def rewrite(history):
            writer.delete_thread("t")
            for step, state in history:
                writer.put("t", step, state)

        rewrite(old)
        Tap(reader, after=once(lambda: rewrite(new)))
        assert reader.history("t") in (old, new, [])


def test_two_stores_of_one_kind_stay_apart(saver, new_place):
    kind = type(saver).__name__.removesuffix("Saver").lower()
    saver.put("t", 0, {})
    with new_place(kind).open() as other:
        assert other.get("t") is None


def test_an_edit_of_upstreams_pause_does_not_release_the_node_behind_it(saver):
    saver.put("t", 1, {"state": {"log": []}, "frontier": ["ask", "pay"], "retries": {}})
    app = chain(ask=Asks("pay?"), pay=Logs("pay")).compile(saver)
    app.update_state("t", {"amount": 1})
    assert app.invoke(thread_id="t", resume="yes").state["log"] == ["yes", "pay"]


def test_a_first_put_refuses_what_could_not_be_loaded(saver):
    class OneWay:
        pass

    register_type(OneWay, encode=lambda value: 1, decode=lambda parts: 1 / 0)
    with pytest.raises(SerializationError):
        saver.put("t", 0, {"value": OneWay()})
    assert saver.get("t") is None

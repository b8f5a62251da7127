from collections import deque
from copy import deepcopy
from unittest.mock import Mock

import pytest

from tests.graphs import AT_ONCE, Asks, Boom, Logs, as_async, chain, noop, siblings, states, unwired
from yaab.exceptions import InvalidUpdateError
from yaab.graph import END, Channel, register_type


def inputs():
    return {
        "first": 0,
        "doc": {
            "rows": [{"cells": [3, 1, 2]}, ([],)],
            "flag": 1,
            "tags": {"a"},
            "raw": bytearray(b"ab"),
            "queue": deque([1]),
        },
    }


CHANGES = {
    "set a key": lambda s: s.update(doc=1),
    "delete a key": lambda s: s.pop("doc"),
    "add a nested key": lambda s: s["doc"].update(new=1),
    "reorder a dict": lambda s: s["doc"].update(rows=s["doc"].pop("rows")),
    "swap in an equal value of another type": lambda s: s["doc"].update(flag=True),
    "append deep down": lambda s: s["doc"]["rows"][0]["cells"].append(4),
    "sort a list": lambda s: s["doc"]["rows"][0]["cells"].sort(),
    "empty a list": lambda s: s["doc"]["rows"].clear(),
    "change a list in a tuple": lambda s: s["doc"]["rows"][1][0].append(1),
    "swap a set's member": lambda s: s["doc"]["tags"].symmetric_difference_update("ab"),
    "reverse a bytearray": lambda s: s["doc"]["raw"].reverse(),
    "grow a deque": lambda s: s["doc"]["queue"].appendleft(0),
}
every_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


def changed(change):
    state = inputs()
    change(state)
    return state


def changing(change, then=noop):
    def node(state):
        change(state)
        return then(state)

    return node


@every_change
def test_a_lone_nodes_change_is_saved_at_its_own_step(engine, change):
    app = chain({}, a=noop, b=changing(change), c=noop).compile(engine=engine)
    result = app.invoke(inputs(), thread_id="t")
    assert repr(result.state) == repr(changed(change))
    assert repr(states(app.checkpointer, "t")) == repr([inputs()] * 2 + [changed(change)] * 2)


@every_change
def test_a_change_is_undone_when_the_node_fails(engine, change):
    app = chain({}, a=changing(change, Mock(side_effect=[Boom, None]))).compile(engine=engine)
    with pytest.raises(Boom):
        app.invoke(inputs(), thread_id="t")
    assert repr(app.checkpointer.get("t")[1]["state"]) == repr(inputs())
    assert repr(app.invoke(thread_id="t").state) == repr(changed(change))


@every_change
def test_a_change_is_undone_before_a_retry(engine, invoke, change):
    node = changing(change, Mock(side_effect=[Boom, Boom, None]))
    app = chain({}, a=(node, AT_ONCE)).compile(engine=engine)
    assert repr(invoke(app, inputs()).state) == repr(changed(change))


@every_change
def test_a_change_is_undone_when_the_node_pauses(engine, change):
    def node(state, ctx):
        change(state)
        ctx.interrupt("?")

    app = chain({}, a=node).compile(engine=engine)
    assert repr(app.invoke(inputs()).state) == repr(inputs())
    assert repr(app.invoke(resume=1).state) == repr(changed(change))


@every_change
@pytest.mark.parametrize("max_concurrency", [None, 2])
def test_a_change_beside_a_sibling_is_refused_and_names_the_key(engine, change, max_concurrency):
    app = siblings({}, a=noop, b=changing(change)).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match="doc"):
        app.invoke(inputs(), thread_id="t", max_concurrency=max_concurrency)
    assert repr(app.checkpointer.get("t")[1]["state"]) == repr(inputs())


@pytest.mark.parametrize("kind", [lambda node: node, as_async], ids=["sync", "async"])
def test_what_a_sibling_computed_from_a_race_is_not_kept(engine, invoke, kind):
    def racer(state, ctx):
        if ctx.deps == "buggy":
            state["items"].append("leaked")

    reader = kind(lambda s: {"seen": list(s["items"])})
    app = siblings({}, racer=racer, reader=reader).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match="items"):
        invoke(app, {"items": []}, thread_id="t", deps="buggy")
    assert invoke(app, thread_id="t").state == {"items": [], "seen": []}


def test_a_race_is_refused_even_if_a_sibling_pauses(engine):
    app = siblings(ask=Asks("?"), racer=lambda s: s["items"].append(1)).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match="items"):
        app.invoke({"items": []})


def test_a_race_is_not_hidden_by_a_retry(engine):
    changes = iter([lambda s: s["items"].append(1), noop])
    racer = changing(lambda s: next(changes)(s), Logs("racer", failures=1))
    app = siblings(racer=(racer, AT_ONCE), other=noop).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match="items"):
        app.invoke({"items": []})


def test_a_change_and_an_update_to_one_key_both_count(engine):
    app = chain(a=changing(lambda s: s["log"].append("in place"), Logs("returned")))
    assert app.compile(engine=engine).invoke({"log": []}).state["log"] == ["in place", "returned"]


def test_a_node_may_change_the_state_and_return_it(engine):
    app = chain({}, a=changing(lambda s: s.update(n=s["n"] + 1), lambda s: s))
    assert app.compile(engine=engine).invoke({"n": 1}).state == {"n": 2}


def test_a_routers_change_leaves_the_result_equal_to_what_is_stored(engine):
    graph = chain(a=Logs("a")).add_conditional_edges("a", lambda s: s["log"].append("r") or END)
    app = graph.compile(engine=engine)
    assert app.invoke({}, thread_id="t").state == app.invoke(thread_id="t").state


def test_a_routers_change_cannot_make_an_answer_apply_to_something_else(saver, engine):
    def approve(state, ctx):
        return {"approved": (state["queue"][-1], ctx.interrupt(state["queue"][-1]))}

    def skip_one(state):
        state["queue"].pop()
        return "approve"

    graph = unwired({}, load=lambda s: {"queue": ["rent", "yacht"]}, approve=approve)
    graph.set_entry_point("load").add_conditional_edges("load", skip_one)
    app = graph.compile(saver, engine=engine)
    assert app.invoke({}, thread_id="t").interrupt_value == "rent"
    assert app.invoke(thread_id="t", resume=True).state["approved"] == ("rent", True)


@pytest.mark.parametrize("pause", [False, True])
def test_a_value_under_two_keys_behaves_the_same_with_and_without_a_pause(engine, pause):
    def finish(state, ctx):
        if ctx.deps:
            ctx.interrupt("?")
        state["draft"].append("edit")

    app = chain({}, keep=lambda s: {"original": s["draft"]}, finish=finish).compile(engine=engine)
    result = app.invoke({"draft": []}, deps=pause)
    if pause:
        result = app.invoke(resume=None)
    assert result.state == {"draft": ["edit"], "original": []}


def test_the_callers_inputs_are_never_changed(engine, invoke):
    given = inputs() | {"log": ["mine"]}
    before = deepcopy(given)
    app = chain(a=changing(CHANGES["append deep down"], Logs("a"))).compile(engine=engine)
    invoke(app, given)
    assert given == before


def test_changing_the_inputs_during_the_run_does_not_reach_it(engine):
    given = {"items": [1]}
    app = chain({}, a=lambda s: given["items"].append(2), b=noop).compile(engine=engine)
    assert app.invoke(given).state == {"items": [1]}


@pytest.mark.parametrize("multi_turn", [False, True])
def test_channel_defaults_are_never_changed(engine, multi_turn):
    channels = {"log": Channel("append", []), "doc": Channel(default={"rows": []})}
    graph = chain(channels, a=changing(lambda s: s["doc"]["rows"].append(1), Logs("a")))
    app = graph.compile(engine=engine, multi_turn=multi_turn)
    for thread_id in "tu":
        assert app.invoke({}, thread_id=thread_id).state == {"log": ["a"], "doc": {"rows": [1]}}
    assert (channels["log"].default, channels["doc"].default) == ([], {"rows": []})


def test_changing_a_result_changes_nothing_stored(saver, engine):
    graph = chain(a=(Logs(["a"], failures=1), AT_ONCE), ask=Asks({"options": [1]}))
    app = graph.compile(saver, engine=engine)
    for result in (app.invoke({}, thread_id="t"), app.invoke(thread_id="t")):
        result.state["log"][0].append("meddled")
        result.interrupt_value["options"].append("meddled")
        result.retries["a"] = 99
    assert app.invoke(thread_id="t").interrupt_value == {"options": [1]}
    result = app.invoke(thread_id="t", resume="yes")
    assert (result.state["log"], result.retries) == ([["a"], "yes"], {"a": 1})
    result.state["log"].clear()
    assert app.invoke(thread_id="t").state["log"] == [["a"], "yes"]


def test_changing_an_unnamed_calls_result_changes_nothing_stored(engine):
    app = chain(a=Logs(["a"])).compile(engine=engine)
    app.invoke({}).state["log"][0].append("meddled")
    assert app.checkpointer.get("default")[1]["state"] == {"log": [["a"]]}


def test_a_key_added_beside_a_sibling_is_refused(engine):
    app = siblings(a=noop, b=lambda s: s.update(scratch=1)).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match="scratch"):
        app.invoke({})


def big():
    return {"array": bytearray(2 << 20), "notes": []}


def test_a_change_of_a_large_array_beside_siblings_keeps_none_of_their_results(engine):
    def spoil_once(state):
        state["array"][-1] = first.calls == 1
        return {"log": ["spoil"]}

    first = Logs("first")
    graph = siblings(first=first, spoil=spoil_once, last=lambda s: {"log": [s["array"][-1]]})
    app = graph.compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match="or a sibling changed 'array' in place"):
        app.invoke(big(), thread_id="t")
    assert app.get_state("t").next == ["first", "spoil", "last"]
    state = app.invoke(thread_id="t").state
    assert (state["log"], any(state["array"])) == (["first", "spoil", 0], False)


def test_a_change_of_another_key_beside_a_large_array_keeps_earlier_results(engine):
    app = siblings(first=Logs("first"), spoil=lambda s: s["notes"].append(1)).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match=r"'spoil'.* changed 'notes' in place"):
        app.invoke(big(), thread_id="t")
    assert app.get_state("t").next == ["spoil"]


def test_a_large_value_is_looked_at_no_more_often_for_more_siblings():
    class Blob:
        def encode(self):
            looks.append(1)
            return bytes(2 << 20)

    register_type(Blob, encode=Blob.encode, decode=lambda data: Blob())
    counts = []
    for width in (1, 2, 20):  # An encoder is tried out at its first use.
        looks = []
        nodes = {f"n{n}": noop if n % 2 else Asks("?") for n in range(width)}
        siblings(**nodes).compile().invoke({"blob": Blob()}, thread_id="t")
        counts.append(len(looks))
    assert counts[1] == counts[2]

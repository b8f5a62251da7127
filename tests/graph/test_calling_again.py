"""Retries, next turns and unnamed calls lose no question, no finished work and no key."""

import asyncio
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from tests.graphs import Asks, Boom, Gate, Logs, asked, chain, siblings, unwired
from yaab.exceptions import InvalidUpdateError, ThreadStateError
from yaab.graph import START, Channel, MemorySaver, Send, StateGraph

STOPS = {
    "failed": Boom,
    "cancelled": KeyboardInterrupt,
    "abandoned": SystemExit,
    "crashed": GeneratorExit,
}


def stops(state, ctx):
    if ctx.deps:
        raise STOPS[ctx.deps]


def stop(app, how, inputs):
    with pytest.raises(STOPS[how]):
        app.invoke(inputs, thread_id="t", deps=how)


each_stop = pytest.mark.parametrize("how", STOPS)


@each_stop
def test_a_stopped_thread_has_one_status_everywhere(saver, how):
    app = chain(stops=stops).compile(saver)
    stop(app, how, {})
    status = "abandoned" if how == "crashed" else how
    assert app.get_state("t").status == next(app.history("t")).status == status
    assert [thread.status for thread in saver.threads(status)] == [status]
    assert app.update_state("t", {"a": 1}).status == app.get_state("t").status == status
    assert list(app.recover_abandoned()) == ["t"] * (status == "abandoned")


def test_a_result_has_a_status():
    app = chain(ask=Asks("?")).compile()
    assert [app.invoke({}).status, app.invoke(resume=1).status] == ["paused", "done"]


@each_stop
@pytest.mark.parametrize("multi_turn", [False, True])
def test_the_same_inputs_continue_the_run_with_its_keys(engine, invoke, how, multi_turn):
    keys, first = [], Logs("first")

    def pay(state, ctx):
        keys.append(ctx.idempotency_key)
        stops(state, ctx)

    app = chain(first=first, pay=pay).compile(engine=engine, multi_turn=multi_turn)
    stop(app, how, {"order": {"id": 7, "tags": {0, 8}}, "log": ["hi"], "amount": 5})
    again = {"amount": 5.0, "log": ["hi"], "order": {"tags": {8, 0}, "id": 7}}
    assert invoke(app, again, thread_id="t").state["log"] == ["hi", "first"]
    assert (first.calls, len(set(keys))) == (1, 1)
    invoke(app, again, thread_id="t")
    assert (first.calls, len(set(keys))) == (2, 2)


def test_inputs_are_compared_before_validation_makes_anything_up(saver):
    class Order(BaseModel):
        amount: int
        id: UUID = Field(default_factory=uuid4)

    graph = StateGraph(Order).add_node("ask", lambda s, ctx: ctx.interrupt(s.id) and None)
    app = graph.set_entry_point("ask").compile(saver)
    paused = app.invoke({"amount": "5"}, thread_id="t")
    assert app.invoke({"amount": "5"}, thread_id="t") == paused
    for other in {"amount": 5}, {"amount": "6"}, {}:
        with pytest.raises(ThreadStateError, match="is paused"):
            app.invoke(other, thread_id="t")
    with pytest.raises(ThreadStateError, match="not the ones"):
        app.invoke({"amount": "6"}, thread_id="t", resume=True)
    assert app.invoke({"amount": "5"}, thread_id="t", resume=True).state == paused.state


def test_inputs_that_cannot_be_compared_neither_continue_nor_start_over():
    class Batch(BaseModel):
        items: list[int]

    app = StateGraph(Batch).add_node("stops", stops).set_entry_point("stops").compile()
    stop(app, "failed", {"items": iter([1, 2])})
    with pytest.raises(ThreadStateError, match="cannot be compared"):
        app.invoke({"items": iter([3])}, thread_id="t")
    assert app.invoke(thread_id="t").state == {"items": [1, 2]}


def test_a_restart_starts_over_with_the_same_inputs():
    first = Logs("first")
    app = chain(first=first, stops=stops).compile()
    stop(app, "failed", {"a": 1})
    app.invoke({"a": 1}, thread_id="t", restart=True)
    assert first.calls == 2


@each_stop
@pytest.mark.parametrize("multi_turn", [False, True])
def test_other_inputs_never_drop_an_open_question(saver, how, multi_turn):
    app = siblings(ask=Asks("?"), gate=lambda s, ctx: ctx.interrupt() and stops(s, ctx))
    app = app.compile(saver, multi_turn=multi_turn)
    question, gate = app.invoke({"a": 1}, thread_id="t").interrupts
    with pytest.raises(STOPS[how]):
        app.invoke(thread_id="t", answers={gate.id: True}, deps=how)
    before = saver.history("t")
    with pytest.raises(ThreadStateError, match=r"with an open question.*restart=True"):
        app.invoke({"a": 2}, thread_id="t")
    assert saver.history("t") == before
    assert app.invoke({"a": 1}, thread_id="t").interrupts == [question]


def chat(channels=None, **turn):
    """The message "go" runs the nodes of `turn` side by side."""
    graph = unwired(channels, **turn, reply=Logs("reply"))
    graph.add_conditional_edges(START, lambda s: [*turn] if s["log"][-1] == "go" else "reply")
    return graph


class TestNextTurn:
    @pytest.mark.parametrize("how", ["failed", "cancelled", "abandoned"])
    def test_it_has_the_updates_of_the_tasks_that_had_finished(self, saver, engine, how):
        app = chat(refund=Logs("refunded"), stops=stops)
        app = app.compile(saver, engine=engine, multi_turn=True)
        stop(app, how, {"log": ["go"]})
        assert app.invoke({"log": ["hello?"]}, thread_id="t").state["log"] == [
            *("go", "refunded", "hello?", "reply")
        ]

    def test_it_follows_a_crash(self):
        app = chat(stops=stops).compile(multi_turn=True)
        stop(app, "crashed", {"log": ["go"]})
        assert app.invoke({"log": ["hi"]}, thread_id="t").state["log"] == ["go", "hi", "reply"]

    def test_it_has_what_unfinished_subgraphs_had_done(self, saver, engine):
        innermost = siblings(b=Logs("b"), stops=stops)
        app = chat(first=Logs("first"), agent=chain(a=Logs("a"), inner=innermost))
        app = app.compile(saver, engine=engine, multi_turn=True)
        stop(app, "failed", {"log": ["go"]})
        assert app.invoke({"log": ["hi"]}, thread_id="t").state["log"] == [
            *("go", "first", "a", "b", "hi", "reply")
        ]

    def test_an_update_that_cannot_be_applied_costs_no_other(self, caplog):
        channels = {"log": Channel("append"), "n": Channel("add", 0)}
        app = chat(channels, bad=lambda s: {"n": "x"}, good=Logs("good"), stops=stops)
        app = app.compile(multi_turn=True)
        stop(app, "failed", {"log": ["go"]})
        result = app.invoke({"log": ["hi"]}, thread_id="t")
        assert result.state == {"log": ["go", "good", "hi", "reply"], "n": 0}
        assert "without the update of node 'bad'" in caplog.text

    def test_it_keeps_the_last_of_conflicting_values_and_warns(self, caplog):
        app = chat(a=lambda s: {"x": 1}, b=lambda s: {"x": 2}).compile(multi_turn=True)
        with pytest.raises(InvalidUpdateError):
            app.invoke({"log": ["go"]}, thread_id="t")
        assert app.invoke({"log": ["hi"]}, thread_id="t").state["x"] == 2
        assert "nodes 'a' and 'b' wrote to key 'x'" in caplog.text


class TestConflicts:
    def fan_out(self, ran, **channels):
        graph = unwired(channels, work=lambda n: ran.append(n) or {"result": n, "same": {"a": 1}})
        return graph.add_conditional_edges(START, lambda s: [Send("work", n) for n in range(200)])

    @pytest.mark.parametrize("is_nested", [False, True])
    def test_the_updates_are_kept_until_the_key_has_a_reducer(self, saver, engine, is_nested):
        ran = []

        def compiled(**channels):
            graph = self.fan_out(ran, **channels)
            return (chain({}, inner=graph) if is_nested else graph).compile(saver, engine=engine)

        for inputs in {}, None:
            with pytest.raises(InvalidUpdateError, match=r"task 0.*task 1.*'result'.*reducer"):
                compiled().invoke(inputs, thread_id="t")
        result = compiled(result=Channel("append")).invoke(thread_id="t")
        assert result.state["result"] == ran == list(range(200))

    def test_an_explicit_last_value_keeps_the_last(self):
        app = self.fan_out([], result=Channel("last_value")).compile()
        assert app.invoke({}).state == {"result": 199, "same": {"a": 1}}

    def test_subgraphs_conflict_by_their_last_writes(self):
        def writes(*values):
            return chain({}, **{f"n{i}": lambda s, v=v: {"x": v} for i, v in enumerate(values)})

        assert siblings({}, a=writes(1, 3), b=writes(2, 3)).compile().invoke({}).state == {"x": 3}
        with pytest.raises(InvalidUpdateError, match="'a' and node 'b'"):
            siblings({}, a=writes(3, 1), b=writes(3, 2)).compile().invoke({})

    def test_an_edit_settles_it(self):
        app = siblings({}, a=lambda s: {"x": 1}, b=lambda s: {"x": 2}).compile()
        with pytest.raises(InvalidUpdateError):
            app.invoke({}, thread_id="t")
        app.update_state("t", {"x": 3})
        assert app.invoke(thread_id="t").state == {"x": 3}


class TestUnnamedCalls:
    @pytest.mark.parametrize("checkpointer", [lambda: None, MemorySaver])
    def test_one_does_not_start_over_an_open_question(self, checkpointer, invoke):
        app = chain(ask=lambda s, ctx: {"ok": ctx.interrupt(s["n"])}).compile(checkpointer())
        invoke(app, {"n": 1})
        for inputs in {"n": 1}, {"n": 2}, None:
            with pytest.raises(ThreadStateError, match="pass thread_id"):
                invoke(app, inputs)
        assert asked(app.get_state("default")) == [1]
        assert asked(invoke(app, {"n": 3}, restart=True)) == [3]
        assert invoke(app, resume=True).state == {"log": None, "n": 3, "ok": True}

    def test_of_overlapping_ones_only_the_first_to_pause_keeps_its_question(self, engine):
        everyone = asyncio.Barrier(3)

        async def node(state, ctx):
            await everyone.wait()
            for _ in range(10 * state["n"]):
                await asyncio.sleep(0)
            return {"ok": state["n"] == 2 or ctx.interrupt(state["n"])}

        app = chain(node=node).compile(engine=engine)

        async def main():
            calls = (app.ainvoke({"n": n}) for n in range(3))
            return await asyncio.gather(*calls, return_exceptions=True)

        first, second, third = asyncio.run(main())
        assert (type(second), "pass thread_id" in str(second)) == (ThreadStateError, True)
        assert third.status == "done"
        assert app.get_state("default").interrupts == first.interrupts

    @pytest.mark.parametrize("checkpointer", [lambda: None, MemorySaver])
    def test_one_inside_a_node_raises_if_it_pauses_and_leaves_no_thread(self, checkpointer, invoke):
        inner = chain(ask=lambda s, ctx: s["asks"] and ctx.interrupt()).compile(checkpointer())
        outer = chain(calls=lambda state: inner.invoke(state).state).compile()
        with pytest.raises(ThreadStateError, match="add it as a node"):
            invoke(outer, {"asks": True})
        assert invoke(outer, {"asks": None}).status == "done"
        assert inner.checkpointer.threads() == []

    def test_one_does_not_replace_a_run_that_was_resumed(self):
        gate = Gate()

        def node(state, ctx):
            return state["asks"] and ctx.interrupt() and gate(state)

        app = chain(node=node).compile()
        app.invoke({"asks": True})
        with gate.holding(app.invoke, resume=True) as resumed:
            assert app.invoke({"asks": None}).status == "done"
        assert resumed.result().state["log"] == ["gate"]

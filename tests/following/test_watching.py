import asyncio
import threading
from contextlib import aclosing, closing

import pytest

from tests.background.helpers import DAY, let_pass, reaches
from tests.following.helpers import says, stumbles
from tests.graphs import AT_ONCE, Asks, Boom, Logs, chain, counter, siblings, unwired
from tests.stores import ALL, Keeper
from tests.waiting import PATIENCE, forever, soon
from yaab.exceptions import InvalidArgumentError, ThreadStateError
from yaab.graph import END, MemorySaver, StateSnapshot


class Screen:
    """What a page would show, which is (status, log, queued, tokens), or None for no thread."""

    def __init__(self, events):
        self.events, self.shown = events, []

    def draw(self, event):
        if event.kind == "custom":
            *rest, tokens = self.shown[-1]
            self.shown.append((*rest, tokens + event.data))
        elif (state := event.data) is None:
            self.shown.append(None)
        else:
            assert (event.kind, event.step) == ("state", state.step)
            assert isinstance(state, StateSnapshot)
            self.shown.append((state.status, state.state.get("log") or [], state.queued, ""))
        return self.shown[-1]

    def comes_to(self, expected):
        while self.draw(next(self.events)) != expected:
            pass

    async def acomes_to(self, expected):
        while self.draw(await anext(self.events)) != expected:
            pass


@pytest.fixture(autouse=True)
def short_polls(monkeypatch):
    """A deletion wakes nobody."""
    monkeypatch.setattr("yaab._storage.signals.Alarm.wait.__defaults__", (0.1,))


@pytest.mark.parametrize(
    ("kind", "engine"),
    [
        *((kind, "native") for kind in ALL),
        ("reference sqlite", "python"),
        pytest.param("pooled postgres", "python", marks=pytest.mark.slow),
        pytest.param("clustered redis", "python", marks=pytest.mark.slow),
    ],
)
def test_a_chat_is_watched_from_before_its_first_turn_until_it_is_deleted(any_place, kind, engine):
    async def main():
        may_end = asyncio.Semaphore(0)

        async def reply(state, ctx):
            ctx.emit(token := state["log"][-1].upper())
            await may_end.acquire()
            return {"log": [token]}

        app = chain(reply=reply).compile(saver, name="chat", multi_turn=True, engine=engine)
        async with aclosing(app.awatch("t")) as events:
            screen = Screen(events)
            await screen.acomes_to(None)
            await app.asubmit({"log": ["a"]}, thread_id="t")
            await screen.acomes_to(("queued", [], [{"log": ["a"]}], ""))
            async with app.worker():
                await screen.acomes_to(("running", ["a"], [], "A"))
                await app.asubmit({"log": ["b"]}, thread_id="t")
                await screen.acomes_to(both := ("running", ["a"], [{"log": ["b"]}], "A"))
                async with aclosing(app.awatch("t")) as again:
                    await (reloaded := Screen(again)).acomes_to(both)
                    assert len(reloaded.shown) == 2
                may_end.release()
                await screen.acomes_to(("running", ["a", "A", "b"], [], "B"))
                await app.asubmit({"log": ["dropped"]}, thread_id="t")
                await app.acancel("t")
                await screen.acomes_to(("cancelled", ["a", "A", "b"], [], "B"))
                may_end.release()
                await app.asubmit({"log": ["c"]}, thread_id="t")
                await screen.acomes_to(("done", ["a", "A", "b", "c", "C"], [], ""))
                await saver.adelete_thread("t")
                await screen.acomes_to(None)
                await app.asubmit({"log": ["d"]}, thread_id="t")
                await screen.acomes_to(("running", ["d"], [], "D"))
                may_end.release()
        assert not any(tokens in log for _, log, _, tokens in filter(None, screen.shown))
        assert not app.runtime.storage.signals.subscribers

    with any_place(kind).open() as saver:
        asyncio.run(soon(main()))


def test_the_tokens_of_an_attempt_that_failed_are_taken_back(saver):
    seen = threading.Semaphore(0)

    def write(state, ctx):
        ctx.emit(f"try {ctx.attempt}")
        assert seen.acquire(timeout=PATIENCE)
        raise Boom

    app = chain(write=(write, AT_ONCE)).compile(saver, name="job")
    with app.worker(), closing(app.watch(app.submit({}).thread_id)) as events:
        screen = Screen(events)
        for attempt in range(1, AT_ONCE.max_attempts + 1):
            screen.comes_to(("running", [], [], f"try {attempt}"))
            seen.release()
        screen.comes_to(("failed", [], [], f"try {attempt}"))


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_each_step_is_in_the_state_or_in_the_tokens_and_never_in_both(saver, durability):
    def count(state, ctx):
        ctx.emit(token := f"{len(state['log'] or [])},")
        return {"log": [token]}

    graph = unwired(count=count).set_entry_point("count")
    graph.add_conditional_edges("count", lambda state: "count" if len(state["log"]) < 40 else END)
    app = graph.compile(saver, name="job", durability=durability)
    whole = [f"{n}," for n in range(40)]
    with closing(app.watch(app.submit({}).thread_id)) as events, app.worker():
        (screen := Screen(events)).comes_to(("done", whole, [], ""))
    assert all("".join(whole).startswith("".join(log) + text) for _, log, _, text in screen.shown)


def test_a_paused_state_has_a_finished_sibling_in_place_of_its_tokens():
    def ask(state, ctx):
        ctx.emit("well?")
        return {"log": [ctx.interrupt("ok?")]}

    inner = chain(x=says("x1"), y=says("y1")).compile()
    app = siblings(ask=ask, sub=inner, lone=says("z1")).compile(MemorySaver(), name="job")
    with app.worker():
        app.submit({}, thread_id="t").result(PATIENCE)
        with closing(app.watch("t")) as events:
            state, token = next(events).data, next(events)
            assert (state.status, state.state["log"]) == ("paused", ["x1", "y1", "z1"])
            assert (token.node, token.data, token.task) == ("ask", "well?", "1:0")


def test_tokens_that_have_expired_are_not_given():
    app = chain(a=stumbles("a")).compile(MemorySaver(), name="job")
    with app.worker(keep_events=DAY):
        reaches(app, app.submit({}, thread_id="t").thread_id, "failed")
    with closing(app.watch("t")) as events:
        Screen(events).comes_to(("failed", [], [], "a1"))
    let_pass(app, 2 * DAY)
    with closing(app.watch("t")) as events:
        assert next(events).data.status == "failed"
        app.checkpointer.delete_thread("t")
        assert next(events).data is None


def test_a_thread_that_invoke_runs_has_only_states_which_the_reader_may_change(saver):
    app = chain(a=says("a1"), ask=Asks("ok?")).compile(saver)
    app.invoke({}, thread_id="t")
    with closing(app.watch("t")) as events:
        next(events).data.state["log"].append("mine")
        app.invoke(thread_id="t", resume="yes")
        assert next(events).data.state == {"log": ["a1", "yes"]}


def test_a_thread_at_rest_and_a_long_node_cause_no_events():
    async def main():
        async def slow(state):
            await forever()

        app = chain(slow=slow).compile(MemorySaver(), name="job")
        async with app.worker(grace=0), aclosing(app.awatch("t")) as events:
            await app.asubmit({}, thread_id="t")
            await Screen(events).acomes_to(("running", [], [], ""))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(events), 0.25)
        assert not app.runtime.storage.signals.subscribers

    asyncio.run(soon(main()))


def test_a_list_is_given_again_when_one_of_its_threads_comes_changes_or_goes(saver):
    app, mine = chain(ask=Asks("ok?")).compile(saver, name="job"), {"tenant": "a"}

    def comes_to(*expected):
        while [(thread.thread_id, thread.status) for thread in next(pages)] != list(expected):
            pass

    async def first():
        async with aclosing(app.awatch_threads(labels=mine, limit=1)) as pages:
            return [thread.thread_id for thread in await anext(pages)]

    app.invoke({}, thread_id="another tenant's", labels={"tenant": "b"})
    chain(a=Logs("a")).compile(saver, name="other").invoke({}, thread_id="other", labels=mine)
    with closing(app.watch_threads(labels=mine)) as pages:
        assert next(pages) == []
        app.submit({}, thread_id="1", labels=mine)
        comes_to(("1", "queued"))
        with app.worker():
            reaches(app, "1", "paused")
            app.submit({}, thread_id="2", labels=mine)
            comes_to(("2", "paused"), ("1", "paused"))
            app.submit(thread_id="1", resume=True)
            comes_to(("1", "done"), ("2", "paused"))
        assert asyncio.run(first()) == ["1"]
        saver.delete_threads(labels=mine)
        comes_to()
    assert not app.runtime.storage.signals.subscribers


def test_what_cannot_be_watched_is_refused():
    app = counter(1).compile(saver := MemorySaver(), name="job")
    counter(1).compile(saver, name="other").invoke({}, thread_id="t")
    with pytest.raises(ThreadStateError, match="other"):
        next(app.watch("t"))
    with pytest.raises(InvalidArgumentError, match="at least one label"):
        app.watch_threads(labels={})
    with pytest.raises(InvalidArgumentError, match="name"):
        counter(1).compile(saver).watch_threads(labels={"tenant": "a"})
    with pytest.raises(InvalidArgumentError, match="one of the savers"):
        counter(1).compile(Keeper(), name="job").watch("t")

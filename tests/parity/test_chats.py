"""Both engines find the same messages, and many updates fold as they would one by one."""

from collections import UserDict, defaultdict
from dataclasses import dataclass
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.parity.effort import examples
from tests.parity.outcomes import ENGINES, outcome
from yaab import _native
from yaab._program import messages
from yaab._program.messages import REMOVE_ALL_MESSAGES, add_messages, for_many_updates
from yaab.graph import START, Channel, Overwrite, RemoveMessage, Send, StateGraph


class Model(BaseModel):
    id: object


@dataclass(slots=True)
class Slots:
    id: object


class Computed:
    def __init__(self, given):
        vars(self).update(id="decoy", given=given)

    @property
    def id(self):
        return self.given


class Intercepted(SimpleNamespace):
    def __getattribute__(self, name):
        return super().__getattribute__("given" if name == "id" else name)


class Inherited:
    id = "a"


ids = st.sampled_from(["a", "b", "c", "d", 1, None])
KINDS = [
    *(Slots, Computed, lambda one: Model(id=one), lambda one: SimpleNamespace(id=one)),
    *(lambda one: {"id": one}, lambda one: defaultdict(int, id=one), lambda one: UserDict(id=one)),
    *(lambda one: Intercepted(id="decoy", given=one), lambda _: Inherited(), str),
]


@examples(100)
@given(st.lists(st.tuples(st.sampled_from(KINDS), ids | st.just([]))), st.sets(ids))
def test_messages_of_any_kind_are_found_alike(made, wanted):
    chat = [kind(one) for kind, one in made]
    native, reference = (outcome(e.find_messages, chat, wanted - {None}) for e in ENGINES)
    assert native == reference


message = st.builds(lambda one, text: {"id": one, "text": text}, ids, st.integers(0, 9))
removal = st.builds(RemoveMessage, st.sampled_from(["a", "b", REMOVE_ALL_MESSAGES]))
update = st.one_of(
    *[message, st.lists(message, max_size=3)] * 3,
    st.lists(message | removal, max_size=3),
    st.builds(Overwrite, st.lists(message, max_size=3)),
)


@examples(150)
@given(st.lists(message, max_size=4), st.lists(update, max_size=12))
def test_many_updates_fold_as_they_would_one_by_one(chat, writes):
    plain, before = {"chat": add_messages}, repr([chat, writes])
    updates = [{"chat": write} for write in writes]
    one_by_one, at_once = (
        outcome(_native.advance_superstep, {"chat": chat}, reducers, updates)
        for reducers in (plain, for_many_updates(plain, 1000))
    )
    assert one_by_one == at_once
    assert repr([chat, writes]) == before


def test_a_fan_out_looks_through_its_chat_only_twice(monkeypatch):
    def find_messages(chat, wanted):
        searches.append(len(chat))
        return _native.find_messages(chat, wanted)

    searches = []
    monkeypatch.setattr(messages, "engine", SimpleNamespace(find_messages=find_messages))
    graph = StateGraph(channels={"chat": Channel(add_messages)})
    graph.add_node("say", lambda n: {"chat": {"id": n}})
    graph.add_conditional_edges(START, lambda state: [Send("say", n) for n in range(100)])
    assert graph.compile().invoke({}).state["chat"] == [{"id": n} for n in range(100)]
    assert len(searches) <= 2

"""When a schema converts what is written, and how often."""

import operator
from dataclasses import dataclass, field
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, field_validator

from tests.graphs import Asks
from tests.workflows.shapes import nested, typed
from yaab.exceptions import InvalidUpdateError
from yaab.graph import Channel, Overwrite, RemoveMessage, add_messages


class Note(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    text: str = ""


class Notes(BaseModel):
    log: Annotated[list, operator.add] = []
    notes: Annotated[list[Note], add_messages] = []
    best: Note | None = None
    tags: Annotated[list[str], BeforeValidator(str.split)] = []


class CheckedNotes(Notes):
    tags: list[str] = []

    @field_validator("best")
    @classmethod
    def _keep(cls, best):
        return best


@dataclass
class NotesDataclass:
    log: Annotated[list, operator.add] = field(default_factory=list)
    notes: Annotated[list[Note], add_messages] = field(default_factory=list)
    best: Note | None = None


@pytest.mark.parametrize("schema", [Notes, CheckedNotes, NotesDataclass])
def test_ids_made_up_in_a_subgraph_outlast_a_pause_and_reach_the_parent(schema, saver, engine):
    def ask(state, ctx):
        ids = [*(note.id for note in state.notes), state.best.id]
        assert ctx.interrupt(ids) == ids
        return {"notes": RemoveMessage(ids[0])}

    child = typed(schema, write=lambda s: {"notes": [{}, {}], "best": {}}, ask=ask)
    channels = {"notes": Channel(add_messages)}
    app = typed(None, channels, child=child).compile(saver, engine=engine)
    ids = app.invoke({}, thread_id="t").interrupt_value
    state = app.invoke(thread_id="t", resume=ids).state
    assert (state["notes"], state["best"]) == ([Note(id=ids[1])], Note(id=ids[2]))


def test_a_subgraph_converts_a_write_once_across_a_pause(engine):
    child = typed(Notes, tag=lambda s: {"tags": "a b"}, ask=Asks("?"))
    app = nested(child, 1).compile(engine=engine)
    app.invoke({}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state["tags"] == ["a", "b"]


@pytest.mark.parametrize("reducer", [operator.add, add_messages, Channel("append", [])])
def test_a_growing_list_has_only_its_new_items_checked(reducer, engine):
    checked = []

    class Numbers(BaseModel):
        all: Annotated[
            list[Annotated[int, AfterValidator(lambda n: checked.append(n) or n)]], reducer
        ]

    graph = typed(Numbers, a=lambda s: {"all": ["1", 2]}, b=lambda s: {"all": [3]})
    assert graph.compile(engine=engine).invoke({}).state["all"] == checked == [1, 2, 3]


def test_a_limit_on_a_whole_list_sees_the_folded_list(engine):
    class Short(BaseModel):
        all: Annotated[list[int], operator.add, Field(max_length=1)] = []

    app = typed(Short, a=lambda s: {"all": [1]}, b=lambda s: {"all": [2]}).compile(engine=engine)
    with pytest.raises(InvalidUpdateError, match=r"'b'.*'all'.*at most 1"):
        app.invoke({})


def test_an_overwrite_is_converted_and_checked(engine):
    app = typed(Notes, a=lambda s: {"notes": Overwrite(s.log)}).compile(engine=engine)
    assert app.invoke({"log": [{"text": "hi"}]}).state["notes"][0].text == "hi"
    with pytest.raises(InvalidUpdateError, match=r"'a'.*'notes'"):
        app.invoke({"log": [7]})


def test_a_validator_may_accept_more_than_the_annotation(engine):
    class Lenient(BaseModel):
        n: int = 0

        @field_validator("n", mode="before")
        @classmethod
        def _count(cls, n):
            return len(n) if isinstance(n, list) else n

    app = typed(Lenient, a=lambda s: {"n": ["x", "y"]}).compile(engine=engine)
    assert app.invoke({}).state == {"n": 2}


def test_a_pause_previews_a_finished_siblings_write_converted(engine):
    graph = typed(Notes, write=lambda s: {"notes": {"text": "hi"}}).add_node("ask", Asks("?"))
    app = graph.set_entry_point("ask").compile(engine=engine)
    for state in app.invoke({}, thread_id="t").state, app.get_state("t").state:
        assert [note.text for note in state["notes"]] == ["hi"]

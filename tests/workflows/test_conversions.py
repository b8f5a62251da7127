"""What a subgraph's schema makes up while it converts a value survives a pause."""

from typing import Annotated
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field

from yaab.graph import StateGraph


class Note(BaseModel):
    text: str
    id: str = Field(default_factory=lambda: uuid4().hex)


class Desk(BaseModel):
    first: Note
    notes: Annotated[list[Note], lambda notes, note: [note, *notes]]


@pytest.fixture
def paused(checkpointer, engine):
    seen = []

    def ask(desk, ctx):
        seen.append(desk.model_dump())
        ctx.interrupt("?")

    child = StateGraph(Desk).set_entry_point("one").add_edge("one", "two").add_edge("two", "ask")
    child.add_node("one", lambda desk: {"notes": {"text": "one"}})
    child.add_node("two", lambda desk: {"notes": {"text": "two"}})
    child.add_node("ask", ask)
    graph = StateGraph().add_node("child", child).set_entry_point("child")
    app = graph.compile(checkpointer, engine=engine)
    app.invoke({"first": {"text": "given"}, "notes": [{"text": "old"}]}, thread_id="t")
    return app, seen


def test_the_ids_of_inputs_and_of_reduced_writes_stay_the_same(paused):
    app, seen = paused
    app.invoke(thread_id="t", resume=True)
    assert [note["text"] for note in seen[0]["notes"]] == ["two", "one", "old"]
    assert seen[1] == seen[0]


def test_an_edited_value_is_converted_afresh(paused):
    app, seen = paused
    app.update_state("t", {"first": {"text": "edited"}})
    app.invoke(thread_id="t", resume=True)
    assert seen[1]["first"]["text"] == "edited"
    assert seen[1]["notes"] == seen[0]["notes"]

"""A field's validators get each written value once, and never their own output."""

import dataclasses
import html
import operator
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import (
    AfterValidator,
    AliasPath,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    field_validator,
    model_validator,
)
from typing_extensions import TypedDict

from tests.graphs import noop
from tests.workflows.shapes import typed, wired
from yaab.exceptions import InvalidUpdateError
from yaab.graph import START, Channel, Command, Overwrite, SQLiteSaver, StateGraph, add_messages

Safe = Annotated[str, AfterValidator(html.escape)]
ONCE = "a&amp;b"


class Page(BaseModel):
    text: Safe = ""
    lines: list[Safe] = []
    log: Annotated[list[Safe], operator.add] = []
    groups: dict[str, list[Safe]] = {}
    blob: Base64Bytes = b""
    parsed: Json[list[int]] = []


def ask(state, ctx):
    ctx.interrupt("?")


def run(schema, inputs, *nodes, **options):
    graph = typed(schema, **{f"n{number}": node for number, node in enumerate(nodes)})
    return graph.compile(**options).invoke(inputs).state


def test_what_a_node_hands_back_is_not_converted_again(engine):
    def hand_back(s):
        return {"text": s.text, "lines": [*s.lines, "a&b"], "blob": s.blob}

    inputs = {"text": "a&b", "lines": ["a&b"], "blob": "dGVzdA=="}
    state = run(Page, inputs, hand_back, hand_back, engine=engine)
    assert (state["text"], state["lines"], state["blob"]) == (ONCE, [ONCE] * 3, b"test")


def test_a_number_that_a_node_hands_back_is_not_converted_again(engine):
    class Price(BaseModel):
        cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]

    assert run(Price, {"cents": 5}, lambda s: s.model_dump(), engine=engine) == {"cents": 500}


def test_replacing_one_field_of_a_pydantic_dataclass_writes_only_that():
    @pydantic.dataclasses.dataclass
    class State:
        log: Annotated[list[Safe], operator.add]
        n: int = 0

    state = run(State, {"log": ["a&b"]}, lambda s: dataclasses.replace(s, n=1))
    assert state == {"log": [ONCE], "n": 1}


def test_a_change_in_place_converts_only_what_is_new(engine):
    def change(s):
        s.lines.insert(0, "<")
        s.groups["x"].append("<")

    inputs = {"text": "a&b", "lines": ["a&b"], "groups": {"x": ["a&b"]}, "parsed": "[1]"}
    state = run(Page, inputs, change, engine=engine)
    assert state["lines"] == ["&lt;", ONCE]
    assert (state["text"], state["groups"], state["parsed"]) == (ONCE, {"x": [ONCE, "&lt;"]}, [1])


def test_a_change_deep_inside_a_value_leaves_the_rest_of_it_alone():
    class Row(TypedDict):
        text: Safe
        lines: list[Safe]

    class Shout(BaseModel):
        text: str
        n: int = 0

        @model_validator(mode="after")
        def _shout(self):
            self.text += "!"
            return self

    class State(BaseModel):
        rows: list[Row]
        best: Row
        shout: Shout

    def change(s):
        s.rows[0]["lines"].append("a&b")
        s.shout.n = 1

    row = {"text": "a&b", "lines": ["a&b"]}
    inputs = {"rows": [row], "best": row, "shout": {"text": "a"}}
    state = run(State, inputs, change, lambda s: {"best": s.best | {"lines": []}})
    assert state["rows"] == [{"text": ONCE, "lines": [ONCE] * 2}]
    assert (state["best"], state["shout"]) == ({"text": ONCE, "lines": []}, Shout(text="a", n=1))
    with pytest.raises(InvalidUpdateError, match="'best'"):
        run(State, inputs, lambda s: s.best.update(text=7))


def test_an_assignment_that_pydantic_validates_is_not_converted_again():
    class Checked(Page):
        model_config = ConfigDict(validate_assignment=True)

    state = run(Checked, {}, lambda s: setattr(s, "text", "a&b"), noop)
    assert state == dict(Page(text="a&b"))


def page_graph():
    child = typed(Page, write=lambda s: {"log": ["a&b"], "text": "a&b"})
    graph = StateGraph(Page).add_node("child", child).add_node("ask", ask)
    graph.add_node("model", lambda s: Page(log=["a&b"], blob="dGVzdA=="))
    return wired(graph, f"{START} child", f"{START} model", f"{START} ask")


def resume_page(parent, path):
    with SQLiteSaver(path) as saver:
        return page_graph().compile(saver).invoke(thread_id="t", resume=True).state


def test_converted_updates_that_wait_for_a_sibling_stay_so_in_another_process(tmp_path, spawn):
    with SQLiteSaver(path := str(tmp_path / "store.db")) as saver:
        page_graph().compile(saver).invoke({"log": ["a&b"]}, thread_id="t")
    state = spawn(resume_page, path).hear()
    assert state == dict(Page(log=["a&b"] * 3, text="a&b", blob="dGVzdA=="))


def test_a_stream_shows_only_the_fields_of_a_converted_update():
    events = page_graph().compile().stream({}, kinds=["update"])
    assert {key for event in events for key in event.data} == {"log", "text", "blob"}


@pytest.mark.parametrize("depth", [1, 2])
def test_an_edit_reaches_a_paused_subgraph_converted_once(depth):
    graph = typed(Page, ask=ask, copy=lambda s: {"groups": {"seen": [str(len(s.text))]}})
    for _ in range(depth):
        graph = typed(Page, inner=graph)
    app = graph.compile()
    app.invoke({"log": ["a&b"]}, thread_id="t")
    app.update_state("t", {"text": "a&b", "log": ["a&b"]})
    state = app.invoke(thread_id="t", resume=True).state
    assert (state["text"], state["log"]) == (ONCE, [ONCE] * 2)
    assert state["groups"] == {"seen": [str(len(ONCE))]}


def test_graphs_of_different_classes_convert_with_what_each_adds():
    class Child(BaseModel):
        text: Safe = ""
        lines: list[str] = []

    child = typed(Child, write=lambda s: {"text": s.text + "x", "lines": ["a&b"]})
    state = run(Page, {"text": "a"}, child)
    assert (state["text"], state["lines"]) == ("ax", [ONCE])
    assert run(Page, {"text": "a&b"}, typed(Child, look=lambda s: {"text": s.text}))["text"] == ONCE


def test_a_hand_off_is_converted_by_the_parent():
    handoff = Command(update={"text": "a&b", "log": ["a&b"]}, graph=Command.PARENT)
    state = run(Page, {}, typed(Page, leave=lambda s: handoff))
    assert (state["text"], state["log"]) == (ONCE, [ONCE])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda log: log[-2:], ["b", "<"]),
        (sorted, ["&", "<", "b"]),
        (lambda log: [html.escape(line) for line in log], ["&amp;", "b", "&lt;"]),
    ],
)
def test_a_validator_of_a_whole_reduced_list_gives_what_it_would_for_all_the_writes(rule, expected):
    class State(BaseModel):
        log: Annotated[list[str], operator.add, AfterValidator(rule)] = []

    state = run(State, {"log": ["&"]}, lambda s: {"log": ["b"]}, lambda s: {"log": ["<"]})
    assert state["log"] == expected


def test_a_reduced_number_is_checked_as_a_sum_and_converted_by_write():
    class State(BaseModel):
        left: Annotated[int, operator.add, Field(ge=0)] = 0
        cents: Annotated[int, operator.add, AfterValidator(lambda euros: euros * 100)] = 0

    def spend(s):
        return {"left": -1, "cents": 2}

    assert run(State, {"left": 2, "cents": 1}, spend, spend) == {"left": 0, "cents": 500}
    with pytest.raises(InvalidUpdateError, match=r"'n1'.*'left'.*greater than or equal to 0"):
        run(State, {"left": 1}, spend, spend)


def test_a_validator_that_compares_fields_checks_a_write_to_either():
    class Span(BaseModel):
        start: int
        end: int

        @field_validator("end")
        @classmethod
        def _is_later(cls, end, info):
            assert end > info.data["start"], f"{info.field_name} is too early"
            return end

    inputs = {"start": 1, "end": 2}
    assert run(Span, inputs, lambda s: {"end": 9, "start": 8}) == {"start": 8, "end": 9}
    for update in {"start": 5}, {"end": 0}:
        with pytest.raises(InvalidUpdateError, match=r"'end'.*end is too early"):
            run(Span, inputs, lambda s, update=update: update)


class Order(BaseModel):
    dry_run: bool = Field(False, alias="dryRun")


@pydantic.dataclasses.dataclass
class Budget:
    max_spend: int = Field(1000, alias="maxSpend")
    city: str = Field("", validation_alias=AliasPath("address", "city"))
    order: Order | None = None


@pytest.mark.parametrize(
    "data",
    [
        {"maxSpend": 5, "address": {"city": "Oslo"}, "order": {"dryRun": True}},
        {"max_spend": 5, "city": "Oslo", "order": {"dry_run": True}},
        Budget(maxSpend=5, address={"city": "Oslo"}, order={"dryRun": True}),
    ],
)
def test_aliases_and_names_work_at_any_depth(data):
    expected = {"max_spend": 5, "city": "Oslo", "order": Order(dryRun=True)}
    assert run(Budget, data, noop) == run(Budget, {}, lambda s: data) == expected


def test_siblings_conflict_under_any_spelling_of_a_key():
    graph = StateGraph(Budget).add_node("a", lambda s: {"maxSpend": 1})
    graph = wired(graph.add_node("b", lambda s: {"max_spend": 2}), f"{START} a", f"{START} b")
    with pytest.raises(InvalidUpdateError, match="different values to key 'max_spend'"):
        graph.compile().invoke({})


def test_a_misspelt_discriminator_is_refused():
    class Approve(BaseModel):
        kind: Literal["approve"] = "approve"

    class Reject(BaseModel):
        kind: Literal["reject"] = "reject"

    class State(BaseModel):
        verdict: Approve | Reject | None = Field(None, discriminator="kind")

    with pytest.raises(InvalidUpdateError, match=r"'verdict'.*discriminator 'kind'"):
        run(State, {}, lambda s: {"verdict": {"knid": "reject"}})


@pytest.mark.parametrize(
    "reducer", [add_messages, operator.add, Channel("append"), lambda old, new: [*old, *new]]
)
@pytest.mark.parametrize("is_dataclass", [False, True])
def test_a_long_chat_is_not_validated_again(reducer, is_dataclass, engine):
    validated = []

    class Message(BaseModel):
        text: str

        @model_validator(mode="after")
        def _note(self):
            validated.append(self.text)
            return self

    class Chat(object if is_dataclass else BaseModel):
        messages: Annotated[list[Message], reducer]
        turns: int = 0

        @model_validator(mode="after")
        def _is_sane(self):
            return self

    def reply(s):
        s.turns += 1
        return {"messages": [{"text": "reply"}]}

    schema = dataclasses.dataclass(Chat) if is_dataclass else Chat
    app = typed(schema, a=reply, b=typed(schema, c=reply)).compile(engine=engine, multi_turn=True)
    app.invoke({"messages": [{"text": "old"}] * 100}, thread_id="t")
    app.update_state("t", {"messages": [{"text": "edit"}]})
    app.invoke({"messages": [{"text": "new"}]}, thread_id="t")
    assert validated == ["old"] * 100 + ["reply", "reply", "edit", "new", "reply", "reply"]


@pytest.mark.parametrize("schema", [None, Page])
@pytest.mark.parametrize("multi_turn", [False, True])
def test_an_overwrite_works_in_inputs(schema, multi_turn):
    channels = {"log": Channel(operator.add, ["default"])}
    app = typed(schema, channels, a=noop).compile(multi_turn=multi_turn)
    for text in "ab":
        inputs = {"log": Overwrite([text]), "text": Overwrite(text)}
        assert app.invoke(inputs, thread_id="t").state.items() >= {"text": text}.items()
        assert app.get_state("t").state["log"] == [text]

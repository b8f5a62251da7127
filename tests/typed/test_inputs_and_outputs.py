"""`StateGraph(schema, input_schema=, output_schema=)`."""

import html
import operator
from typing import Annotated, TypedDict

import pytest
from pydantic import AfterValidator, BaseModel, Field

from tests.workflows.shapes import typed, wired
from yaab.exceptions import GraphBuildError, InvalidUpdateError
from yaab.graph import START, Channel, Send, StateGraph


class Question(TypedDict):
    question: str


class Answer(TypedDict):
    answers: Annotated[list, operator.add]


class Work(TypedDict):
    notes: Annotated[list, operator.add]


def answering(schema=Work):
    graph = StateGraph(schema, input_schema=Question, output_schema=Answer)
    graph.add_node("think", lambda s: {"notes": [s["question"]], "answers": ["well"]})
    graph.add_node("answer", lambda s: {"answers": [*s["notes"]], "question": "spent"})
    return wired(graph, f"{START} think answer")


@pytest.mark.parametrize("schema", [Work, None])
def test_the_result_has_the_outputs_and_the_thread_has_everything(schema, engine):
    app = answering(schema).compile(engine=engine)
    assert app.invoke({"question": "q"}, thread_id="t").state == {"answers": ["well", "q"]}
    assert app.get_state("t").state.keys() == {"question", "notes", "answers"}


def test_a_caller_cannot_set_the_keys_that_are_no_inputs(caplog):
    app = answering().compile(multi_turn=True)
    for _ in range(2):
        state = app.invoke({"question": "q", "notes": ["planted"]}, thread_id="t").state
    assert state == {"answers": ["well", "q", "well", "q", "q"]}
    assert "'notes'" in caplog.text
    with pytest.raises(InvalidUpdateError, match="'typo'"):
        app.invoke({"typo": 1})


def test_a_subgraph_takes_its_inputs_and_gives_back_its_outputs(engine):
    channels = {"answers": Channel(operator.add, []), "notes": Channel(operator.add, [])}
    inputs = {"question": "q", "notes": ["mine"], "answers": ["first"]}
    state = typed(None, channels, child=answering()).compile(engine=engine).invoke(inputs).state
    assert state == inputs | {"answers": ["first", "well", "q"]}


def test_sent_subgraphs_do_not_clash_over_keys_that_are_no_outputs():
    graph = StateGraph(channels={"answers": Channel("append")}).add_node("child", answering())
    graph.add_conditional_edges(START, lambda s: [Send("child", {"question": q}) for q in "ab"])
    assert graph.compile().invoke({}).state == {"answers": ["well", "a", "well", "b"]}


def test_an_edit_reaches_a_paused_subgraph_only_through_its_inputs():
    child = StateGraph(Work, input_schema=Question, output_schema=Answer).set_entry_point("ask")
    child.add_node("ask", lambda s, ctx: {"answers": [ctx.interrupt(1), s["question"], s["notes"]]})
    app = typed(None, child=child).compile()
    app.invoke({"question": "q"}, thread_id="t")
    app.update_state("t", {"question": "edited", "notes": ["planted"]})
    assert app.invoke(thread_id="t", resume=0).state["answers"] == [0, "edited", []]


def test_models_validate_the_inputs_once_and_outputs_need_no_default():
    class In(BaseModel):
        text: Annotated[str, AfterValidator(html.escape)] = Field(alias="Text")
        language: str = "en"

    class Out(BaseModel):
        reply: str

    class Whole(In, Out):
        pass

    graph = StateGraph(Whole, input_schema=In, output_schema=Out).set_entry_point("a")
    app = graph.add_node("a", lambda s: {"reply": f"{s.text} {s.language}"}).compile()
    for inputs in {"Text": "&"}, In(Text="&"):
        assert app.invoke(inputs).state == {"reply": "&amp; en"}
    with pytest.raises(InvalidUpdateError, match="'text'"):
        app.invoke({})


def test_a_schema_that_names_no_keys_is_refused():
    graph = StateGraph(Work, output_schema=["notes"]).add_node("a", print).set_entry_point("a")
    with pytest.raises(GraphBuildError, match="output_schema="):
        graph.compile()

"""One process saves every library's values, and another loads them and uses them."""

import json
import sys
import traceback
import warnings

import pytest

from tests.values.libraries import cases
from yaab.exceptions import SerializationError
from yaab.graph import START, Send, SQLiteSaver, StateGraph

ENGINES = ("native", "python")
LIBRARIES = {"openai", "anthropic", "langchain_core", "pydantic_ai", "pandas", "dateutil", "pytz"}
TABLES = {"frame", "slice", "grouped", "same labels", "empty", "series"}


def few(values):
    """Tables are slow to look at, so most of them are only in the state."""
    return {name: value for name, value in values.items() if name not in TABLES}


def build(path, engine, values=None):
    """The values go through the state, a Send, `once`, a question and an answer."""

    def work(sent, ctx):
        once = ctx.once("make", lambda: few(values))
        answer = ctx.interrupt(sent)
        ctx.interrupt("Go on?")
        return {"sent": sent, "once": once, "answer": answer}

    graph = StateGraph().add_node("work", work).add_node("beside", lambda state: None)
    graph.add_conditional_edges(START, lambda state: [Send("work", few(state["state"])), "beside"])
    return graph.compile(SQLiteSaver(path), engine=engine)


def save(path, url):
    values = cases.make_all(url)
    warnings.simplefilter("error")
    for engine in ENGINES:
        app = build(path, engine, values)
        app.invoke({"state": values}, thread_id=engine)
        assert app.invoke(thread_id=engine, resume=few(values)).interrupt_value == "Go on?"


def check_changes_in_place(frame, engine):
    import pandas

    def change(state):
        state["frame"].loc[0, "n"] = 9
        state["frame"][7][0].append(2)

    graph = StateGraph().add_node(change).set_entry_point("change")
    app = graph.compile(engine=engine)
    app.invoke({"frame": frame}, thread_id="t")
    changed = app.get_state("t").state["frame"]
    assert (changed["n"][0], changed[7][0], frame["n"][0]) == (9, [1, 2], 1)
    with pytest.raises(SerializationError, match=r"complex128.*astype"):
        app.invoke({"frame": pandas.Series([1j])}, thread_id="u")


def load(path, url):
    """Prints what went wrong, by case."""
    apps = {engine: build(path, engine) for engine in ENGINES}
    assert not LIBRARIES & sys.modules.keys()
    # Each engine loads what the other saved.
    states = [
        apps[engine].invoke(thread_id=other, resume=True).state
        for engine, other in (ENGINES, ENGINES[::-1])
    ]
    problems = {}
    for name, value in cases.make_all(url).items():
        try:
            for state in states:
                for place in ["state"] if name in TABLES else ["state", "sent", "once", "answer"]:
                    assert_same(state[place][name], value)
            problems[name] = None
        except Exception:
            problems[name] = traceback.format_exc()
    for engine in ENGINES:
        check_changes_in_place(states[0]["state"]["frame"], engine)
    use(states[0]["state"], url)
    print(json.dumps(problems))


def assert_same(loaded, value):
    import pandas

    if isinstance(value, str):
        assert (type(loaded), loaded) == (str, value)
        return
    origin = getattr(value, "__pydantic_generic_metadata__", {}).get("origin")
    assert type(loaded) in (type(value), origin), (type(loaded), type(value))
    if type(value) is list:
        for pair in zip(loaded, value, strict=True):
            assert_same(*pair)
    elif isinstance(value, pandas.DataFrame):
        pandas.testing.assert_frame_equal(loaded, value, check_exact=True, check_index_type=True)
        assert loaded.attrs == value.attrs
    elif isinstance(value, pandas.Series):
        pandas.testing.assert_series_equal(loaded, value, check_exact=True, check_index_type=True)
    elif isinstance(value, pandas.Index):
        pandas.testing.assert_index_equal(loaded, value, exact=True)
    elif hasattr(value, "model_dump_json"):
        assert loaded == value
        assert loaded.model_dump_json(warnings=False) == value.model_dump_json(warnings=False)
        assert loaded.model_fields_set == value.model_fields_set
    else:
        assert loaded is value or loaded == value, (loaded, value)
        assert type(value).__name__ == "Secret" or repr(loaded) == repr(value), (loaded, value)


def use(loaded, url):
    """The test looks at the last four requests."""
    from langchain_core.messages import AIMessageChunk, convert_to_openai_messages

    assert loaded["completion"]._request_id == loaded["message"]._request_id == "req_1"
    assert loaded["parsed completion"].choices[0].message.parsed == cases.Verdict(fine=True)
    assert loaded["parsed response"].output_parsed == cases.Verdict(fine=True)
    assert loaded["parsed message"].parsed_output == cases.Verdict(fine=True)
    rest = AIMessageChunk("i", tool_call_chunks=[{"args": 'lo"}', "index": 0}])
    assert (loaded["chunk"] + rest).tool_calls[0]["args"] == {"city": "Oslo"}
    assert (loaded["usage"] + loaded["usage"]).input_tokens == 12

    openai, reply = cases.openai_client(url), loaded["completion"].choices[0].message
    chat = [*convert_to_openai_messages(loaded["chat"]), reply]
    openai.chat.completions.create(model="gpt-4o", messages=chat)
    openai.responses.create(model="gpt-4o", input=loaded["response"].output)
    turn = {"role": "assistant", "content": loaded["message"].content}
    cases.anthropic_client(url).messages.create(model="claude", max_tokens=9, messages=[turn])
    cases.agent(url).run_sync(message_history=loaded["history"][:-1])

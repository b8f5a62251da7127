"""The real packages. Only child processes import them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.values.libraries.service import ARGUMENTS, serving

pytestmark = pytest.mark.slow


def run_python(code):
    """With no time limit but the test's, since these packages take long to import."""
    command, root = [sys.executable, "-c", code], Path(__file__).parents[3]
    finished = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("libraries") / "threads.db")
    with serving() as service:
        for part in ("save", "load"):
            code = (
                f"from tests.values.libraries.program import *; {part}({path!r}, {service.url!r})"
            )
            printed = run_python(code)
        return json.loads(printed), service.requests


def test_each_value_loads_in_another_process_as_its_library_made_it(outcome):
    problems, _ = outcome
    assert len(problems) > 30
    assert not any(problems.values()), "\n".join(f"{k}: {v}" for k, v in problems.items() if v)


def test_loaded_values_can_be_sent_back_to_their_clients(outcome):
    chat, responses, messages, agent = outcome[1][-4:]
    roles = ["system", "user", "assistant", "tool"]
    assert [message["role"] for message in chat["messages"]] == [*roles, "assistant"]
    assert chat["messages"][-1]["tool_calls"][0]["function"]["arguments"] == ARGUMENTS
    assert [item["type"] for item in responses["input"]] == [
        "reasoning",
        "function_call",
        "message",
    ]
    assert messages["messages"][0]["content"][1] == {
        "type": "tool_use",
        "id": "toolu_1",
        "name": "weather",
        "input": {"city": "Oslo"},
    }
    assert [message["role"] for message in agent["messages"]] == roles


PAGE = """
import enum
import pydantic
import streamlit as st
from yaab.graph import StateGraph

class Mood(enum.Enum):
    GLAD = 1

class Note(pydantic.BaseModel):
    text: str

class State(pydantic.BaseModel):
    mood: Mood
    said: str = ""

def ask(state, ctx):
    note = ctx.interrupt()
    return {"said": f"{note.text} {state.mood is Mood.GLAD} {type(note) is Note}"}

def build():
    return StateGraph(State).add_node(ask).set_entry_point("ask").compile()

app = st.cache_resource(build)()
build()
st.session_state.runs = runs = st.session_state.get("runs", 0) + 1
if runs % 2:
    app.invoke({"mood": Mood.GLAD}, thread_id="t")
else:
    st.text(app.invoke(thread_id="t", resume=Note(text=str(runs))).state["said"])
"""


def test_a_cached_graph_goes_on_through_streamlits_reruns():
    code = f"""
from streamlit.testing.v1 import AppTest
page = AppTest.from_string({PAGE!r}, default_timeout=120)
for _ in range(4):
    assert not page.run().exception, page.exception
    print(*(text.value for text in page.text))"""
    assert run_python(code).split("\n") == ["", "2 True True", "", "4 True True", ""]

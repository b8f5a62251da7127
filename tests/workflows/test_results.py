"""A result is made without pydantic's validator, and must behave as if it had been."""

import copy
import pickle

from tests.graphs import Asks, chain
from tests.processes import run_python
from yaab.graph import GraphResult


def test_a_result_can_be_compared_dumped_copied_and_pickled():
    result = chain(ask=Asks("?")).compile().invoke({})
    question = {"id": result.interrupts[0].id, "node": "ask", "value": "?"}
    fields = {"state": {"log": None}, "interrupted": True, "interrupt_value": "?", "steps": 0}
    assert result.model_dump() == fields | {
        "status": "paused",
        "wake_at": None,
        "retries": {},
        "interrupts": [question],
    }
    assert result == GraphResult(**result.model_dump())
    assert result == result.model_copy() == copy.deepcopy(result)
    assert result == pickle.loads(pickle.dumps(result))


def test_a_processs_first_result_can_be_dumped_inside_any_value():
    code = """
from pydantic_core import to_json
from yaab.graph import StateGraph

graph = StateGraph().add_node("a", lambda s, ctx: ctx.interrupt("sure?")).set_entry_point("a")
result = graph.compile().invoke({})
print(to_json([result.interrupts[0], result]).count(b"sure?"))
"""
    assert run_python(code) == "3\n"

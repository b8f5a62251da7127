import subprocess
import sys

PROGRAM = """
import sys
from yaab.graph import StateGraph

app = StateGraph().add_node("a", lambda state: {"n": 1}).set_entry_point("a").compile()
app.invoke({}, thread_id="t")
assert next(iter(app.history("t"))).state == {"n": 1}
print(*sys.modules)
"""


def test_a_native_run_loads_neither_the_reference_engine_nor_its_libraries():
    modules = set(subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split())
    assert "yaab._native" in modules
    assert not modules & {"yaab._reference", "msgpack", "xxhash", "numpy"}

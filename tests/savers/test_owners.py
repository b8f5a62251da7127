"""Run ids never repeat, and only a runner that is really gone is taken for it."""

import os
import subprocess
import sys

from tests.graphs import chain
from tests.processes import run_python
from yaab.graph import SQLiteSaver

EXECS_INSIDE_A_NODE = """
import os, sys
from yaab.graph import SQLiteSaver, StateGraph

def pay(state, ctx):
    print(ctx.idempotency_key, flush=True)
    if len(sys.argv) == 1:
        os.execv(sys.executable, [*sys.orig_argv, "again"])

saver = SQLiteSaver(os.environ["STORE"], lease_seconds=3600)
app = StateGraph().add_node("pay", pay).set_entry_point("pay").compile(saver)
if len(sys.argv) > 1:
    assert [thread.status for thread in saver.threads()] == ["abandoned"]
    app.invoke(thread_id="t")
    saver.delete_thread("t")
app.invoke({}, thread_id="t")
"""


def test_after_an_exec_the_old_runner_is_gone_and_a_new_run_has_new_keys(path):
    first, continued, new = run_python(EXECS_INSIDE_A_NODE, STORE=str(path)).split()
    assert first == continued != new


def keys_on_both_sides_of_a_fork(parent):
    app = chain(a=lambda state, ctx: {"log": [ctx.idempotency_key]}).compile()
    app.invoke({})
    pid = os.fork()
    parent.tell(app.invoke({}).state["log"]) if pid == 0 else os.waitpid(pid, 0)
    return os._exit(0) if pid == 0 else app.invoke({}).state["log"]


def test_a_forked_child_has_other_keys_than_its_parent(spawn):
    child = spawn(keys_on_both_sides_of_a_fork)
    assert child.hear() != child.hear()


#: A subinterpreter has its own copy of each module, as this gives.
LISTS_FROM_A_SECOND_COPY = """
import os, sys
from yaab.graph import SQLiteSaver, StateGraph

def lists(state):
    for name in [name for name in sys.modules if name.startswith("yaab")]:
        del sys.modules[name]
    import yaab.graph
    assert yaab.graph.SQLiteSaver is not SQLiteSaver
    print(yaab.graph.SQLiteSaver(os.environ["STORE"]).threads()[0].status)

graph = StateGraph().add_node("lists", lists).set_entry_point("lists")
graph.compile(SQLiteSaver(os.environ["STORE"])).invoke({}, thread_id="t")
"""


def test_a_runner_in_another_interpreter_of_the_process_is_at_work(path):
    assert run_python(LISTS_FROM_A_SECOND_COPY, STORE=str(path)) == "running\n"


def test_a_runner_in_another_time_namespace_is_at_work(path, monkeypatch):
    """Making one takes privileges, so the reader is only shown what Linux would show it there."""
    reader = f"""
import os, pathlib, types
stat, read = os.stat, pathlib.Path.read_bytes
def shifted(file):
    name, _, rest = read(file).rpartition(b")")
    fields = rest.split()
    fields[19] += b"0"
    return name + b") " + b" ".join(fields)
from yaab.graph import SQLiteSaver
saver = SQLiteSaver({str(path)!r})
pathlib.Path.read_bytes = shifted
os.stat = lambda name: types.SimpleNamespace(st_ino=7) if name.endswith("/time") else stat(name)
print(saver.threads()[0].status)
"""

    def lists(state):
        return {"log": subprocess.check_output([sys.executable, "-c", reader], text=True).split()}

    with SQLiteSaver(path) as saver:
        assert chain(a=lists).compile(saver).invoke({}, thread_id="t").state["log"] == ["running"]

"""A node that calls another graph can keep what that call gave."""

from tests.graphs import Asks, chain
from tests.processes import run_python
from yaab.graph import SQLiteSaver


def test_results_questions_and_snapshots_load_in_another_process(tmp_path, engine):
    other = chain(ask=Asks("ok?")).compile()

    def delegate(state, ctx):
        result = ctx.once("call", lambda: other.invoke({"n": 1}, thread_id="inner"))
        return {"kept": [result, result.interrupts[0], other.get_state("inner")]}

    path = str(tmp_path / "threads.db")
    with SQLiteSaver(path) as saver:
        app = chain(delegate=delegate).compile(saver, engine=engine)
        kept = app.invoke({}, thread_id="t").state["kept"]
    assert kept[0].interrupts == [kept[1]] == kept[2].interrupts
    code = f"""
from yaab.graph import SQLiteSaver, StateGraph
with SQLiteSaver({path!r}) as saver:
    print(saver.get("t")[1]["state"]["kept"])"""
    assert run_python(code) == f"{kept}\n"

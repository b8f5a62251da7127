import json

import pytest

from tests.graphs import Asks, Logs, chain, noop
from tests.processes import run_python
from yaab.graph import SQLiteSaver

WITHOUT_THE_EXTENSION = """
import json, os, sys, warnings
from yaab import _core
from yaab.exceptions import YaabError
from yaab.graph import Channel, SQLiteSaver, StateGraph

graph = StateGraph(channels={"log": Channel("append")})
graph.add_node("ask", lambda s, ctx: {"log": [ctx.interrupt("ok?")]}).set_entry_point("ask")
report = {"core": [_core.NATIVE, _core.backend()], "refusals": []}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    graph.compile(engine="python")
    report["warnings for python"] = len(caught)
    report["engines"] = [graph.compile().engine, graph.compile().engine]
report["warnings"] = [[str(warning.message), warning.filename] for warning in caught]
for name in ("native", "rust"):
    try:
        graph.compile(engine=name)
    except YaabError:
        report["refusals"].append(name)
with SQLiteSaver(os.environ["THREADS"]) as saver:
    report["state"] = graph.compile(saver).invoke(thread_id="t", resume="yes").state
report["extensions"] = [name for name in sys.modules if name.startswith("yaab._native")]
print(json.dumps(report))
"""


@pytest.mark.parametrize(
    ("asked", "chosen"),
    [("auto", "native"), ("native", "native"), ("rust", "native"), ("python", "python")],
)
def test_the_engine_is_chosen_by_name(asked, chosen):
    assert chain(a=noop).compile(engine=asked).engine == chosen


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """From a process under YAAB_NO_NATIVE, which resumes a thread that the native engine paused."""
    path = tmp_path_factory.mktemp("engines") / "threads.db"
    with SQLiteSaver(path) as saver:
        chain(a=Logs("a"), ask=Asks("ok?")).compile(saver).invoke({}, thread_id="t")
    return json.loads(run_python(WITHOUT_THE_EXTENSION, YAAB_NO_NATIVE="1", THREADS=str(path)))


def test_yaab_no_native_hides_every_extension(report):
    assert report["core"] == [False, "python"]
    assert report["extensions"] == []


def test_auto_falls_back_with_one_warning_that_points_at_the_caller(report):
    assert report["engines"] == ["python", "python"]
    [(message, filename)] = report["warnings"]
    assert "YAAB_NO_NATIVE" in message
    assert filename == "<string>"


def test_asking_for_python_does_not_warn(report):
    assert report["warnings for python"] == 0


def test_asking_for_a_hidden_engine_raises(report):
    assert report["refusals"] == ["native", "rust"]


def test_the_fallback_resumes_what_the_native_engine_paused(report):
    assert report["state"] == {"log": ["a", "yes"]}

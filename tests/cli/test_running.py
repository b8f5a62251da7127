"""`resume`, `worker` and `draw`."""

import json
import signal
import sys
from pathlib import Path

import pytest

from benchmarks import servers
from tests.cli import apps, shop
from tests.cli.commands import HOSTILE, SHOP, at, finish, is_plain, started
from tests.graphs import Gate, Logs, chain
from tests.processes import die
from tests.stores import Place
from tests.waiting import until
from yaab.exceptions import InvalidArgumentError, StepLimitError

HELD = "tests.cli.apps:held"


def _crash(parent, place, thread_id, options):
    def hold(state):
        die()

    graph = chain(first=Logs("first"), hold=hold)
    graph.compile(place.open()).invoke({}, thread_id=thread_id, **options)


@pytest.fixture
def abandon(spawn):
    def crash(place, *ids, **options):
        for thread_id in ids:
            assert spawn(_crash, place, thread_id, options).exit_code() == -signal.SIGKILL

    return crash


@pytest.fixture
def module(folder):
    """Writes a module into the current folder."""
    before = set(sys.modules)

    def write(name, source):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(source)

    yield write
    for name in set(sys.modules) - before:
        if name.startswith("mine"):
            del sys.modules[name]


def statuses(place):
    with place.open() as saver:
        return {thread.thread_id: thread.status for thread in saver.threads()}


def test_resume_answers_fails_and_continues(yaab, orders):
    def resume(*options, code=0):
        return yaab("resume", SHOP, "paused", "--store", *at(orders), *options, code=code)

    assert "Charge 129.90 EUR?" in resume(code=3).out
    failure = resume("--text=yes", "--deps=tests.cli.shop:outage", code=1).err
    assert failure.splitlines()[1].endswith("in charge")
    assert "ConnectionError: the bank does not answer" in failure
    assert "resume it with no answer" in resume("--answer=true", code=1).err
    done = resume("--json").json
    assert (done["status"], done["state"]["approved"]) == ("done", "yes")
    assert resume("--json").json == done


def test_resume_answers_several_questions_by_id(yaab, file):
    def resume(*options, code=0):
        graph = "tests.cli.apps:two_questions"
        return yaab("resume", graph, "t", "--store", *at(file), "--json", *options, code=code)

    with file.open() as saver:
        left, right = apps.two_questions.compile(saver).invoke({}, thread_id="t").interrupts
    for mistake in ("--answer=1", '--answers={"wrong": 1}'):
        assert f"{left.id}, {right.id}" in resume(mistake, code=1).err
    rest = resume("--answers", json.dumps({right.id: {"ok": 1}}), code=3).json["interrupts"]
    assert rest == [{"id": left.id, "node": "left", "value": "left?"}]
    assert resume("--answer=null").json["state"]["log"] == [None, {"ok": 1}]


def test_resume_starts_no_thread_and_takes_none_that_is_being_run(yaab, file):
    gate = Gate()
    with file.open() as saver:
        app = chain(first=Logs("first"), hold=gate).compile(saver)
        assert "no thread 't'" in yaab("resume", HELD, "t", "--store", *at(file), code=1).err
        assert saver.threads() == []
        with gate.holding(app.invoke, {}, thread_id="t"):
            assert "being run" in yaab("resume", HELD, "t", "--store", *at(file), code=1).err


def test_resume_has_a_step_limit(yaab, file):
    with file.open() as saver, pytest.raises(StepLimitError):
        apps.counting.compile(saver).invoke({}, thread_id="t", max_supersteps=10)
    resume = ["resume", "tests.cli.apps:counting", "t", "--store", *at(file)]
    assert "Traceback" not in yaab(*resume, "--max-supersteps=10", code=1).err
    assert yaab(*resume, "--json").json["state"]["n"] == 50


def test_a_nodes_mistake_is_not_taken_for_wrong_usage(yaab, file):
    with file.open() as saver, pytest.raises(InvalidArgumentError):
        apps.misusing.compile(saver).invoke({}, thread_id="t")
    assert (
        "in _misuse"
        in yaab("resume", "tests.cli.apps:misusing", "t", "--store", *at(file), code=1).err
    )


def test_a_worker_reports_each_thread_and_outlasts_a_failure(yaab, place, abandon):
    abandon(place, "bad", "good")
    Path("open").touch()
    worker = ["worker", HELD, "--once", "--deps=tests.cli.apps:deps", "--store", *at(place)]
    outcome = yaab(*worker, "--json", code=1)
    bad, good = map(json.loads, outcome.out.splitlines())
    assert (bad["status"], good["status"], good["error"]) == ("failed", "done", None)
    assert "redis://:***@cache" in bad["error"]
    assert "a node prints" in outcome.err
    assert yaab("show", *at(place), "good", "--json").json["state"]["log"] == ["first", "the deps"]
    assert " recovered" in yaab("history", *at(place), "good").out
    assert yaab(*worker).out == ""


@pytest.mark.parametrize(
    ("number", "graph"), [(signal.SIGTERM, HELD), (signal.SIGINT, f"{HELD}_in_a_loop")]
)
def test_a_signal_lets_a_worker_finish_the_thread_in_hand(file, abandon, number, graph):
    abandon(file, "a", "b")
    with started("worker", graph, "--store", *at(file)) as worker:
        until(Path("a.reached").exists)
        worker.send_signal(number)
        assert any("stopping after" in line for line in worker.stderr)
        Path("open").touch()
        outcome = finish(worker)
    assert (outcome.code, outcome.out.partition("  ")[2]) == (0, "recovered 'a': done\n")
    assert statuses(file) == {"a": "done", "b": "abandoned"}


def test_a_worker_without_deps_leaves_a_thread_that_was_started_with_them(
    yaab, file, abandon, caplog
):
    abandon(file, "needs deps", deps="some")
    abandon(file, "needs none")
    Path("open").touch()
    worker = ["worker", HELD, "--once", "--store", *at(file)]
    for _ in range(5):
        yaab(*worker, code=1)
    assert "'needs deps' to others: it was started with deps" in caplog.text
    assert statuses(file) == {"needs deps": "abandoned", "needs none": "done"}
    assert "'needs deps': done" in yaab(*worker, "--deps=tests.cli.apps:deps").out


def test_a_second_signal_leaves_the_thread_to_the_next_worker(file, abandon):
    abandon(file, "a")
    with started("worker", HELD, "--store", *at(file)) as worker:
        until(Path("a.reached").exists)
        worker.send_signal(signal.SIGINT)
        assert any("stopping after" in line for line in worker.stderr)
        worker.send_signal(signal.SIGINT)
        assert finish(worker).code == -signal.SIGINT
    assert statuses(file) == {"a": "abandoned"}
    with file.open() as saver:
        assert saver.get("a")[1]["status"] == "abandoned"


def test_an_idle_worker_stops_without_waiting_for_its_interval(file):
    file.open().close()
    with started("worker", HELD, "--interval=1h", "--store", *at(file)) as worker:
        assert "looking for abandoned threads" in worker.stderr.readline()
        worker.terminate()
        assert finish(worker).code == 0


def test_a_worker_outlasts_an_outage(abandon):
    Path("open").touch()
    with servers.redis() as server:
        place = Place("redis", "RedisSaver", (server.url,))
        options = ["--interval=0.02", "--timeout=0.5", "--store", server.url]
        server.stop()
        with started("worker", HELD, *options) as worker:
            assert any("trying again" in line for line in worker.stderr)
            server.start()
            abandon(place, "late")
            assert "recovered 'late': done" in worker.stdout.readline()


def test_ctrl_c_ends_resume_and_the_thread_can_be_continued(yaab, file, abandon):
    abandon(file, "t")
    resume = ["resume", HELD, "t", "--store", *at(file)]
    with started(*resume) as process:
        until(Path("t.reached").exists)
        process.send_signal(signal.SIGINT)
        outcome = finish(process)
    assert (outcome.code, outcome.err.splitlines()[-1]) == (130, "yaab: interrupted")
    assert yaab("history", *at(file), "t", "--json").json[-1]["event"] == "cancelled"
    Path("open").touch()
    assert yaab(*resume, "--json").json["state"]["log"] == ["first", None]


def test_history_tells_an_edit_of_a_crashed_thread_from_its_recovery(yaab, file, abandon):
    abandon(file, "t")
    Path("open").touch()
    with file.open() as saver:
        apps.held.compile(saver).update_state("t", {"note": 1})
    yaab("resume", HELD, "t", "--store", *at(file))
    events = [event["event"] for event in yaab("history", *at(file), "t", "--json").json]
    assert events[-3:] == ["edited", "recovered", "ran"]


def test_a_graph_is_found_by_module_or_by_file(yaab, module):
    module("mine/__init__.py", "")
    module("mine/graphs.py", "from tests.cli.shop import graph\nprint('hi')\nmake = lambda: graph")
    expected = shop.graph.compile().to_mermaid().rstrip("\n") + "\n"
    for reference in ("mine/graphs.py:graph", "mine.graphs:graph", "mine.graphs:make"):
        assert yaab("draw", reference).out == expected


def test_a_drawing_cannot_act_on_a_terminal(yaab, module):
    module("mine.py", f"from tests.graphs import *\napp = chain(**{{{HOSTILE!a}: noop}})")
    drawing = yaab("draw", "mine:app").out
    assert is_plain(drawing)
    assert "<img" not in drawing


@pytest.mark.parametrize(
    ("arguments", "code", "reason"),
    [
        (["shop"], 2, "expected MODULE:NAME"),
        ([".shop:app"], 2, "expected MODULE:NAME"),
        (["nowhere.shop:app"], 1, "there is no module 'nowhere.shop'"),
        (["nowhere.py:app"], 1, "no such file"),
        (["mine:app"], 1, "No module named 'its_missing_dependency'"),
        (["tests.cli.shop:grahp"], 1, "its graphs are: graph"),
        (["tests.cli.shop:outage"], 1, "is a str, not a graph"),
        (["tests.cli.apps:in_memory"], 1, "keeps its threads in memory"),
        ([SHOP, "--table=t"], 2, "--table needs --store"),
    ],
)
def test_a_wrong_graph_is_explained(yaab, module, arguments, code, reason):
    module("mine.py", "import its_missing_dependency")
    assert reason in yaab("worker", *arguments, "--once", code=code).err

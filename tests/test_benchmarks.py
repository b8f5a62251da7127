"""The harness, with our own side only and at tiny sizes. No test here judges a speed."""

import json
import subprocess
import sys
import threading
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks import servers, tenants
from benchmarks.contenders import CHECKOUT, OURS
from benchmarks.meter import Cap, Meter, Metric
from benchmarks.publish import BEGIN, END, publish
from benchmarks.report import Report
from benchmarks.results import Figure, Results, ResultsError
from benchmarks.rows import SECTIONS
from benchmarks.runner import job_for
from benchmarks.scores import Score, score
from benchmarks.stores import StoreKind
from benchmarks.trial import WrongResultError
from benchmarks.worker import run_once
from benchmarks.workloads import runs

ROWS = {row.label: row for rows in SECTIONS.values() for row in rows}
COUNTER = ROWS["counter loop (memory)"]
MACHINE = {"Hardware": "a laptop", "Python": "3.11.0"}


def programs():
    """Rows that differ only in size or metric share a run. The heap needs a process of its own."""
    shared = {}
    for row in ROWS.values():
        if not (case := row.case).heap:
            parts = [case.workload.__name__, case.variant, case.store, "network" * case.network]
            name = "-".join(filter(None, parts))
            shared.setdefault(name, []).append(row)
    return [pytest.param(rows, id=name) for name, rows in shared.items()]


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    """Not the shared servers, since connections are counted."""
    with servers.postgres() as postgres, servers.redis() as redis:
        yield {
            StoreKind.MEMORY: "",
            StoreKind.SQLITE: str(tmp_path_factory.mktemp("sqlite")),
            StoreKind.POSTGRES: postgres.dsn,
            StoreKind.REDIS: redis.url,
        }


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks", "--contenders", "yaab", *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


def figure(value, **fields):
    return Figure([value], [], "a set-up", **fields)


@pytest.mark.parametrize("rows", programs())
def test_a_workload_passes_its_checks_and_gives_its_rows_readings(rows, addresses):
    case, meter = rows[0].case, Meter()
    run_once(job_for(OURS, case, addresses[case.store], quick=True), meter, warm_up=True)
    for row in rows:
        assert row.metric in meter.readings
        if any(target.against == "floor" for target in row.targets):
            assert meter.readings[row.metric.floor] > 0
    assert meter.readings.get(Metric.CONNECTIONS) != 0


def test_no_two_rows_share_a_label():
    assert len(ROWS) == sum(map(len, SECTIONS.values()))


def test_a_wrong_result_is_refused(monkeypatch):
    monkeypatch.setattr(runs, "increment", lambda state: {"step": state["step"] + 7})
    with pytest.raises(WrongResultError, match="the returned state"):
        run_once(job_for(OURS, COUNTER.case, "", quick=True), Meter(), warm_up=True)


def test_the_command_adds_chosen_rows_to_a_file_of_results(tmp_path):
    file = tmp_path / "results.json"
    for rows in ("heap growth", "messages: peak memory"):
        finished = benchmark("--quick", "--only", rows, "--json", file)
        assert finished.returncode == 0, finished.stderr
        assert rows in finished.stdout
    measured = json.loads(file.read_text())["rows"]
    assert measured.keys() == {label for label, row in ROWS.items() if row.case.heap}
    assert all(figures["yaab"]["repeats"] for figures in measured.values())

    refused = benchmark("--only", "heap growth", "--json", file)
    assert refused.returncode == 2
    assert "a quick run and a full one" in refused.stderr


def test_every_row_of_background_runs_passes_its_checks():
    options = ["--stores", "SQLite", "--peers", "--scale", "0.01", "--sleepers", "50"]
    command = [sys.executable, "-m", "benchmarks.background", *options]
    finished = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    rows = [line.split(" | ") for line in finished.stdout.splitlines()[2:]]
    assert len({label for label, *_ in rows}) == 8
    assert all(store == "SQLite" and ours for _, store, ours, *_ in rows)


def test_every_row_with_keys_passes_its_checks():
    options = ["--stores", "SQLite", "--repeats", "1", "--scale", "0.01"]
    command = [sys.executable, "-m", "benchmarks.encryption", *options]
    assert subprocess.check_output(command, cwd=CHECKOUT, text=True).count("x |\n") == 5


def test_the_pages_of_tenants_are_full():
    assert len(list(tenants.measure(StoreKind.MEMORY, 1000, 1))) == 1 + len(tenants.PAGES)


def test_results_of_two_interpreters_are_not_merged(tmp_path):
    Results(False, MACHINE).write(tmp_path / "results.json")
    with pytest.raises(ResultsError, match=r"3\.11\.0, not on 3\.14\.0"):
        Results(False, MACHINE | {"Python": "3.14.0"}).take_over(tmp_path / "results.json")


def test_a_block_that_reaches_the_cap_is_recorded_as_taking_that_long():
    stopped, seen = threading.Event(), {}

    def stop(meter, metric):
        seen[metric] = meter.readings[metric]
        stopped.set()

    with Meter(Cap(0.01, stop)).timing(units=10):
        stopped.wait()
    assert seen == {Metric.TIME: pytest.approx(1000)}


@pytest.mark.parametrize(
    ("figures", "met", "lead"),
    [
        ({"upstream": figure(20), "langgraph": figure(99)}, True, "20x"),
        ({"upstream": figure(19), "langgraph": figure(99)}, False, "19x"),
        ({"upstream": figure(20), "burr": figure(0.5)}, False, "0.50x"),
        ({"upstream": figure(20, stopped=True)}, True, ">20x"),
        ({"upstream": figure(19, stopped=True)}, False, ">19x"),
        ({}, None, ""),
    ],
)
def test_a_row_is_judged_against_the_best_peer(figures, met, lead):
    judged = Score(COUNTER, {"yaab": figure(1), **figures})
    assert (judged.met, judged.lead_text(COUNTER.case.peers)) == (met, lead)


def test_a_row_that_we_fail_is_missed():
    failed = replace(figure(1), repeats=[], failure="it crashed")
    assert Score(COUNTER, {"yaab": failed, "upstream": figure(10)}).met is False


def test_publishing_replaces_the_results_and_shows_a_loss(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"before\n{BEGIN}\nstale\n{END}\nafter\n")
    results = Results(False, MACHINE, {COUNTER.label: {"yaab": figure(4), "upstream": figure(2)}})
    publish([Report(results, score(results, SECTIONS))], page)
    text = page.read_text()
    assert text.startswith("before\n")
    assert text.endswith("after\n")
    assert "stale" not in text
    assert "| 4 µs/step | upstream 2 | 0.50x | 20x; general | **missed** |" in text
    picture = ElementTree.parse(page.with_suffix(".svg"))
    assert len(picture.findall(".//{*}rect[@class='loss']")) == 1

"""The harness, with our own side only and at tiny sizes. No test here judges a speed."""

import json
import math
import re
import socket
import subprocess
import sys
import threading
from random import Random
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest

from benchmarks import growth, headlines, schedule, servers, tenants
from benchmarks.contenders import CHECKOUT, CONTENDERS, OURS
from benchmarks.meter import Cap, Meter, Metric
from benchmarks.network import slow_network
from benchmarks.publish import BEGIN, END, RESULTS, published
from benchmarks.results import Figure, Results, ResultsError
from benchmarks.rows import SECTIONS
from benchmarks.runner import job_for
from benchmarks.scores import Score
from benchmarks.stores import EmptyStores, StoreKind, stored_bytes
from benchmarks.trial import WrongResultError
from benchmarks.units import quantity
from benchmarks.verdicts import margin, verdicts
from benchmarks.worker import run_once
from benchmarks.workloads import runs
from yaab.graph import PostgresSaver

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


def figure(*rounds, **fields):
    return Figure([[value] for value in rounds], [], "a set-up", **fields)


@pytest.mark.parametrize("rows", programs())
def test_a_workload_passes_its_checks_and_gives_its_rows_readings(rows, addresses):
    case, meter = rows[0].case, Meter()
    run_once(job_for(OURS, case, addresses[case.store], quick=True), meter, warm_up=True)
    for row in rows:
        assert row.metric in meter.readings
        if any(target.floor for target in row.own_targets):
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
    assert all(figures["yaab"]["rounds"] for figures in measured.values())

    refused = benchmark("--only", "heap growth", "--json", file)
    assert refused.returncode == 2
    assert "a full run cannot go into the results of a quick one" in refused.stderr


def test_resuming_measures_only_what_is_missing_or_failed(tmp_path):
    file, options = tmp_path / "results.json", ["--quick", "--only", "Codec: encode 10 "]
    assert benchmark(*options, "--json", file).returncode == 0
    results = Results.read(file)
    kept, failed = results.rows
    results.rows = {kept: {"yaab": figure(123)}, failed: {"yaab": figure(failure="it crashed")}}
    results.write(file)

    assert benchmark(*options, "--json", file, "--resume").returncode == 0
    resumed = Results.read(file).rows
    assert resumed[kept]["yaab"].rounds == [[123]]
    assert (len(resumed[failed]["yaab"].rounds), resumed[failed]["yaab"].failure) == (1, None)

    assert benchmark(*options, "--json", file).returncode == 0
    [again] = Results.read(file).rows[kept]["yaab"].rounds
    assert again != [123]


def take_further_rounds(results, deadline, later):
    taken = []
    for _, contender in schedule.further_rounds(
        [COUNTER], [*CONTENDERS.values()], results, deadline
    ):
        results.add(COUNTER.label, contender.name, later)
        taken.append(contender.name)
    return taken


@pytest.mark.parametrize("later", [figure(5), figure(5, stopped=True)], ids=["done", "stopped"])
def test_further_rounds_go_to_us_and_the_best_peer_while_there_is_time(later):
    first = {"yaab": figure(1), "upstream": figure(5), "langgraph": figure(99)}
    results = Results(False, MACHINE, {COUNTER.label: first})
    assert take_further_rounds(results, 0, later) == []
    assert take_further_rounds(results, math.inf, later) == ["yaab", "upstream"] * 2


def test_the_relay_counts_round_trips_and_the_bytes_of_replies(addresses):
    with slow_network(addresses[StoreKind.REDIS]) as network:
        relay = urlsplit(network.address)
        with socket.create_connection((relay.hostname, relay.port)) as connection:
            for commands in (1, 3):
                connection.sendall(b"PING\r\n" * commands)
                assert connection.recv(7 * commands, socket.MSG_WAITALL) == b"+PONG\r\n" * commands
            assert network.traffic() == (2, 28, 0)
            connection.sendall(b"*1\r\n$4\r\nTIME\r\n")
            reply = connection.recv(100)
        assert network.traffic() == (3, 28 + len(reply), 1)


def test_each_contender_finds_postgres_empty():
    with EmptyStores() as stores:
        for _ in range(2):
            with stores.open(StoreKind.POSTGRES) as dsn:
                assert stored_bytes(StoreKind.POSTGRES, dsn) == 0
                with PostgresSaver(dsn) as saver:
                    saver.put("thread", 0, {})
                assert stored_bytes(StoreKind.POSTGRES, dsn) > 0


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


def test_both_agents_of_the_as_node_table_keep_their_chat():
    from benchmarks import langgraph_node

    assert len(list(langgraph_node.measure(8))) == 2


@pytest.mark.slow
def test_the_bytes_of_generated_edits_grow_no_faster_than_the_job():
    sample = Random(0).sample(list(growth.cases()), 25)
    for case, small, large in growth.measure(sample, growth.FACTOR):
        # A job may end just before a full record, or just after one.
        assert large.stored < 2 * growth.FACTOR * small.stored, str(case)


def test_the_pages_of_tenants_are_full():
    assert len(list(tenants.measure(StoreKind.MEMORY, 1000, 1))) == 1 + len(tenants.PAGES)


def test_results_of_two_interpreters_are_not_merged():
    earlier = Results(False, MACHINE, {COUNTER.label: {"yaab": figure(1)}})
    with pytest.raises(ResultsError, match=r"3\.11\.0, not on 3\.14\.0"):
        Results(False, MACHINE | {"Python": "3.14.0"}).take_over(earlier)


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
        ({"upstream": figure(20), "langgraph": figure(99)}, [True, True], "20x"),
        ({"upstream": figure(19), "langgraph": figure(99)}, [False, True], "19x"),
        ({"upstream": figure(20), "burr": figure(0.5)}, [True, False], "0.50x"),
        ({"upstream": figure(20, stopped=True)}, [True, True], ">20x"),
        ({"upstream": figure(19, stopped=True)}, [False, True], ">19x"),
    ],
)
def test_a_lead_is_over_the_best_peer_and_a_target_over_those_it_names(figures, met, lead):
    judged = Score(COUNTER, {"yaab": figure(1), **figures})
    assert [margin(judged, target) >= 1 for target in COUNTER.targets] == met
    assert judged.lead_text() == lead


def test_a_row_with_no_peer_is_not_judged():
    alone = Score(COUNTER, {"yaab": figure(1)})
    assert (margin(alone, COUNTER.targets[0]), alone.lead_text()) == (None, "")


def test_a_row_that_we_fail_in_any_round_is_missed_and_has_no_lead():
    ours = figure(1).followed_by(figure(failure="it crashed"))
    failed = Score(COUNTER, {"yaab": ours, "upstream": figure(99)})
    assert "MISSED" in verdicts([failed])
    assert (failed.figure_text("yaab"), failed.lead()) == ("failed", None)


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (0.9049, "µs/step", "0.90 µs/step"),
        (9.97, "µs", "10 µs"),
        (177.4, "µs", "180 µs"),
        (999, "µs/turn", "1.0 ms/turn"),
        (7349, "µs/turn", "7.3 ms/turn"),
        (363e6, "B", "360 MB"),
        (4.0, "", "4"),
        (1234, "x JSON", "1,200 x JSON"),
    ],
)
def test_a_figure_has_two_significant_digits(value, unit, text):
    assert quantity(value, unit) == text


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "docs").mkdir()
    for page in ("README.md", "docs/benchmarks.md", "docs/all-benchmarks.md"):
        (tmp_path / page).write_text(f"before\n{BEGIN}\nstale\n{END}\nafter\n")
    return tmp_path


def test_publishing_replaces_the_results_and_shows_the_worst_loss_everywhere(checkout):
    rows = {
        COUNTER.label: {"yaab": figure(1, 1, 2), "upstream": figure(30, 40, 40)},
        "`fork`, 100 messages (memory)": {"yaab": figure(4), "langgraph": figure(3)},
        "`fork`, 100 messages (SQLite)": {"yaab": figure(4), "langgraph": figure(2)},
    }
    texts = published(Results(False, MACHINE, rows), checkout)
    picture = ElementTree.fromstring(texts.pop(checkout / "docs" / "benchmarks.svg"))
    assert len(picture.findall(".//{*}rect[@class='loss']")) == 1
    assert len(texts) == 3
    for text in texts.values():
        assert text.startswith("before\n")
        assert text.endswith("after\n")
        assert "| counter loop | memory | 1 µs/step | upstream 40 µs | 40x |" in text
        assert "| `fork`, 100 messages | SQLite | 4 µs/call | langgraph 2 µs | 0.50x |" in text
        assert not re.search(r"stale|target|\bmet\b|missed", text, re.IGNORECASE)
    assert "| 40x | 20 to 40 |" in texts[checkout / "docs" / "benchmarks.md"]


def test_a_quick_run_is_not_published(checkout):
    with pytest.raises(ResultsError, match="a quick run"):
        published(Results(True, MACHINE), checkout)


def test_the_published_figures_are_those_of_the_results_file():
    texts = published(Results.read(RESULTS), CHECKOUT)
    stale = [path.name for path, text in texts.items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "run python -m benchmarks.publish"


def test_every_headline_is_a_row():
    assert headlines.WORKLOADS.keys() <= ROWS.keys()

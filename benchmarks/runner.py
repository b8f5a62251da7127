"""Starts a worker process for each measurement."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from benchmarks.cases import GENERAL, GENERAL_LEAD, Case, Row, Target
from benchmarks.contenders import OURS, Contender
from benchmarks.job import Job, Outcome
from benchmarks.results import Figure, Figures
from benchmarks.servers import ServerError
from benchmarks.stores import StoreKind, empty_store

_LAUNCH = Path(__file__).with_name("launch.py")
_TIMEOUT_SECONDS = 60
_ROUNDS, _CLOSE = 6, 2
# These could show a peer our checkout, turn on its tracing, or point it at another server.
_HIDDEN_VARIABLES = (
    "PYTHON",
    "LANGCHAIN_",
    "LANGGRAPH_",
    "LANGSMITH_",
    "PG",
    "DBOS",
    "LOGFIRE_",
    "OTEL_",
    "BURR_",
    "NEOGRAPH_",
    "LITGRAPH_",
)


def run(
    rows: Sequence[Row], contenders: Sequence[Contender], python: str, quick: bool
) -> Iterator[Figures]:
    """Measure case by case, so that the figures in a ratio are taken close together."""
    entrants = [each for each in contenders if any(row.case.suits(each) for row in rows)]
    sides = (row.case.side_of(each) for row in rows for each in filter(row.case.suits, entrants))
    interpreters = {side: _interpreter(side, python) for side in dict.fromkeys(sides)}
    for case in dict.fromkeys(row.case for row in rows):
        sharing = [row for row in rows if row.case == case]
        measure = partial(_take_turn, interpreters, sharing[0], quick)
        outcomes = {contender: measure(contender) for contender in filter(case.suits, entrants)}
        for contender in [] if quick else _finalists(sharing, outcomes) * (_ROUNDS - 1):
            again, earlier = measure(contender), outcomes[contender]
            outcomes[contender] = replace(
                earlier,
                repeats=earlier.repeats + again.repeats,
                failure=earlier.failure or again.failure,
            )
        figures: Figures = {row.label: {} for row in sharing}
        for contender, outcome in outcomes.items():
            for row in sharing:
                figure = _figure(row, contender, outcome)
                if figure.repeats or figure.failure or figure.stopped:
                    figures[row.label][contender.name] = figure
        yield figures


def _take_turn(
    interpreters: dict[Contender, Path | Outcome], row: Row, quick: bool, contender: Contender
) -> Outcome:
    start = time.monotonic()
    outcome = interpreters[row.case.side_of(contender)]
    if isinstance(outcome, Path):
        outcome = _measure(outcome, contender, row.case, quick)
    status = outcome.failure or ("stopped" if outcome.stopped_in else "done")
    seconds = time.monotonic() - start
    print(f"{seconds:5.1f} s  {row.label}, {contender.name}: {status}", file=sys.stderr)
    return outcome


def _finalists(rows: Sequence[Row], outcomes: dict[Contender, Outcome]) -> list[Contender]:
    """Who take further turns, where a target is close enough for the machine's mood to decide."""
    for row in rows:
        figures = {each: _figure(row, each, outcome) for each, outcome in outcomes.items()}
        medians = {each: f.median for each, f in figures.items() if f.median and not f.stopped}
        for target in row.targets:
            if target is GENERAL:
                target = Target("peers", GENERAL_LEAD, row.case.peers)
            if OURS in medians and (peers := [peer for peer in target.peers if peer in medians]):
                best = min(peers, key=medians.__getitem__)
                if 1 / _CLOSE < medians[best] / medians[OURS] / target.ratio < _CLOSE:
                    return [OURS, best]
    return []


def job_for(contender: Contender, case: Case, address: str, quick: bool) -> Job:
    return Job(
        contender=contender.name,
        adapter=case.side_of(contender).adapter,
        workload=f"{case.workload.__module__}:{case.workload.__name__}",
        store=case.store,
        address=address,
        warm_up_size=case.small_size,
        size=case.small_size if quick else case.size,
        variant=case.variant,
        floor=case.floor if contender is OURS else 0,
        floor_is_whole=case.floor_is_whole,
        network=case.network,
        quick=quick,
        once=quick or case.once,
        cap=None if contender is OURS else case.cap,
    )


def _figure(row: Row, contender: Contender, outcome: Outcome) -> Figure:
    def readings(name: str) -> list[float]:
        return [float(f"{repeat[name]:.5g}") for repeat in outcome.repeats if name in repeat]

    repeats = readings(row.metric)
    stopped = outcome.stopped_in is not None and (outcome.stopped_in == row.metric or not repeats)
    packages = contender.environment.requirements if contender.environment else ["this checkout"]
    setup = outcome.description and f"{outcome.description}; {', '.join(packages)}"
    return Figure(repeats, readings(row.metric.floor), setup, outcome.failure, stopped)


def _interpreter(contender: Contender, ours: str) -> Path | Outcome:
    """The contender's Python, or the failure that stands in for all its measurements."""
    if contender.environment is None:
        return Path(ours)
    try:
        return contender.environment.install(ours)
    except subprocess.CalledProcessError as error:
        return Outcome(failure=f"install failed: {_reason(error)}")


def _measure(python: Path, contender: Contender, case: Case, quick: bool) -> Outcome:
    try:
        with empty_store(case.store) as address:
            return _run_worker(python, job_for(contender, case, address, quick), case.heap)
    except ServerError as error:
        return Outcome(failure=" ".join(str(error).split()))
    except subprocess.CalledProcessError as error:
        return Outcome(failure=_reason(error))
    except subprocess.TimeoutExpired:
        return Outcome(failure=f"still running after {_TIMEOUT_SECONDS} s")


def _run_worker(python: Path, job: Job, heap: bool) -> Outcome:
    variables = {k: v for k, v in os.environ.items() if not k.startswith(_HIDDEN_VARIABLES)}
    if heap:
        variables["PYTHONMALLOC"] = "malloc"
    if job.store != StoreKind.MEMORY and not job.once:
        os.sync()  # An fsync could otherwise wait on pages that someone else left dirty.
    # With the variables hidden, -s and -P amount to -I, which would ignore PYTHONMALLOC too.
    finished = subprocess.run(
        [str(python), "-s", "-P", str(_LAUNCH), json.dumps(asdict(job))],
        env=variables,
        capture_output=True,
        text=True,
        check=True,
        timeout=_TIMEOUT_SECONDS,
    )
    return Outcome(**json.loads(finished.stdout.splitlines()[-1]))


def _reason(error: subprocess.CalledProcessError) -> str:
    """Pass on all that a failed process said, and return one line of it for the report."""
    output = str(error.stderr or "").strip()
    print(output, file=sys.stderr)
    if error.returncode < 0:
        return f"killed by {signal.Signals(-error.returncode).name}"
    lines = output.splitlines()
    # In a traceback, the exception follows the last indented line; notes may follow it in turn.
    frames = [index for index, line in enumerate(lines[:-1]) if line.startswith("  ")]
    if lines:
        return lines[frames[-1] + 1 if "Traceback" in output and frames else -1]
    return f"exit status {error.returncode}"

"""Starts a worker process for each measurement."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks.cases import Case, Row
from benchmarks.contenders import OURS, Contender
from benchmarks.job import Job, Outcome
from benchmarks.results import Figure
from benchmarks.servers import ServerError
from benchmarks.stores import EmptyStores, StoreKind

_LAUNCH = Path(__file__).with_name("launch.py")
_TIMEOUT_SECONDS = 120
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


class Runner:
    """Installs all that the rounds need when it is made, so that no measurement waits for it."""

    def __init__(
        self,
        rows: Sequence[Row],
        contenders: Iterable[Contender],
        stores: EmptyStores,
        python: str,
        quick: bool,
    ) -> None:
        self._rows = rows
        self._stores = stores
        self._quick = quick
        sides = (r.case.side_of(each) for each in contenders for r in rows if r.case.suits(each))
        self._interpreters = {side: _interpreter(side, python) for side in dict.fromkeys(sides)}

    def take_round(self, case: Case, contender: Contender) -> Iterator[tuple[Row, Figure]]:
        """The contender's figure for each of the case's rows that it has one for."""
        start, rows = time.monotonic(), [row for row in self._rows if row.case == case]
        outcome = self._interpreters[case.side_of(contender)]
        if isinstance(outcome, Path):
            outcome = _measure(outcome, contender, case, self._stores, self._quick)
        status = outcome.failure or ("stopped" if outcome.stopped_in else "done")
        seconds = time.monotonic() - start
        print(f"{seconds:5.1f} s  {rows[0].label}, {contender.name}: {status}", file=sys.stderr)
        for row in rows:
            figure = _figure(row, contender, outcome)
            if figure.rounds or figure.failure or figure.stopped:
                yield row, figure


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
    environment = contender.environment
    packages = environment.requirements if environment else ["this checkout"]
    setup = outcome.description and f"{outcome.description}; {', '.join(packages)}"
    return Figure(
        [repeats] if repeats else [], readings(row.metric.floor), setup, outcome.failure, stopped
    )


def _interpreter(contender: Contender, ours: str) -> Path | Outcome:
    """The contender's Python, or the failure that stands in for all its measurements."""
    if contender.environment is None:
        return Path(ours)
    try:
        return contender.environment.install(ours)
    except subprocess.CalledProcessError as error:
        return Outcome(failure=f"install failed: {_reason(error)}")


def _measure(
    python: Path, contender: Contender, case: Case, stores: EmptyStores, quick: bool
) -> Outcome:
    try:
        with stores.open(case.store) as address:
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

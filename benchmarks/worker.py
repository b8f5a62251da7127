"""Runs one job inside the contender's interpreter, and prints its outcome."""

import asyncio
import inspect
import json
import pkgutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from benchmarks.contenders import CHECKOUT, CONTENDERS, FLOOR, LANGGRAPH, LANGGRAPH_DELTA, OURS
from benchmarks.floors import measure_floor
from benchmarks.job import USUAL_REPEATS, Job, Outcome
from benchmarks.libraries import Library, Setup
from benchmarks.meter import Meter
from benchmarks.stores import Store
from benchmarks.trial import Trial

_MOST_REPEATS = 21
_ENOUGH_SECONDS = 1.0
_TOO_LONG_SECONDS = 6.0


def main(job_json: str) -> None:
    job = Job(**json.loads(job_json))
    if job.contender == OURS.name:
        sys.path.insert(0, str(CHECKOUT))
    description = _repeat(job, Meter(), warm_up=True)
    repeats: list[dict[str, float]] = []
    start = time.monotonic()
    while not repeats or (not job.once and _wants_more(len(repeats), time.monotonic() - start)):
        meter = Meter()
        _repeat(job, meter, warm_up=False)
        repeats.append({metric.value: value for metric, value in meter.readings.items()})
    print(json.dumps(asdict(Outcome(repeats, description))))


def _wants_more(repeats: int, seconds: float) -> bool:
    """Short runs are noisy and cheap to repeat; very long ones are neither."""
    if repeats < USUAL_REPEATS:
        return seconds < _TOO_LONG_SECONDS
    return repeats < _MOST_REPEATS and seconds < _ENOUGH_SECONDS


def _repeat(job: Job, meter: Meter, warm_up: bool) -> str:
    """Run the workload once on a new saver, and return the contender's description."""
    contender, store = CONTENDERS[job.contender], Store(job.store)
    size = job.warm_up_size if warm_up else job.size
    workload = pkgutil.resolve_name(job.workload)
    with _address(job, meter) as address, ExitStack() as cleanup:
        if contender is FLOOR:
            measure_floor(store, address, meter, size)
            return ""
        is_async = inspect.iscoroutinefunction(workload)
        loop = cleanup.enter_context(asyncio.Runner()) if is_async else None
        library = _open_library(Setup(contender, store, address, loop, cleanup))
        trial = Trial(library, meter, size, warm_up)
        if loop is None:
            workload(trial)
        else:
            check = loop.run(workload(trial))
            check()
        return library.describe()


@contextmanager
def _address(job: Job, meter: Meter) -> Iterator[str]:
    """For SQLite, a new file, which is weighed with its side files once the saver has closed."""
    if job.store != Store.SQLITE:
        yield job.address
        return
    with tempfile.TemporaryDirectory(dir=job.address) as directory:
        yield str(Path(directory, "checkpoints.db"))
        meter.weigh_files(Path(directory))


def _open_library(setup: Setup) -> Library:
    if setup.contender in (LANGGRAPH, LANGGRAPH_DELTA):
        from benchmarks.libraries.lang_graph import LangGraph

        return LangGraph(setup)
    from benchmarks.libraries.yaab_graph import Yaab

    return Yaab(setup)

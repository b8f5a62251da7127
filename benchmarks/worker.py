"""Runs one job inside the contender's interpreter, and prints its outcome."""

import asyncio
import gc
import inspect
import json
import os
import pkgutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from benchmarks.contenders import CHECKOUT, CONTENDERS, OURS
from benchmarks.floors import measure_floor
from benchmarks.job import Job, Outcome
from benchmarks.libraries import Setup
from benchmarks.meter import Cap, Meter, Metric
from benchmarks.network import slow_network
from benchmarks.stores import StoreKind
from benchmarks.trial import Trial
from benchmarks.workloads.threads import PUTS

_USUAL_REPEATS, _MOST_REPEATS = 3, 21
_ENOUGH_SECONDS = 0.25
# No repeat starts after this long. A peer that needs more is too far behind for noise to matter.
_OUR_PATIENCE_SECONDS, _PEER_PATIENCE_SECONDS = 1.0, 0.5


def main(job_json: str) -> None:
    job = Job(**json.loads(job_json))
    if job.contender == OURS.name:
        sys.path.insert(0, str(CHECKOUT))
    library = run_once(job, Meter(), warm_up=True)
    # Otherwise the collection before each timed block would walk all that the library imported.
    gc.collect()
    gc.freeze()

    def stop(meter: Meter, metric: str) -> None:
        _report(Outcome([meter.readings], library, stopped_in=metric))
        os._exit(0)

    repeats: list[dict[str, float]] = []
    start = time.monotonic()
    while not repeats or _wants_more(job, len(repeats), time.monotonic() - start):
        meter = Meter(Cap(job.cap, stop) if job.cap and not repeats else None)
        run_once(job, meter, warm_up=False)
        repeats.append(meter.readings)
    _report(Outcome(repeats, library))


def _report(outcome: Outcome) -> None:
    print(json.dumps(asdict(outcome)), flush=True)


def _wants_more(job: Job, repeats: int, seconds: float) -> bool:
    """Short runs are noisy and cheap to repeat; very long ones are neither."""
    if job.once or repeats >= _MOST_REPEATS:
        return False
    if repeats >= _USUAL_REPEATS and not job.floor:
        return seconds < _ENOUGH_SECONDS
    return seconds < (
        _OUR_PATIENCE_SECONDS if job.contender == OURS.name else _PEER_PATIENCE_SECONDS
    )


def run_once(job: Job, meter: Meter, warm_up: bool) -> str:
    """Run the workload once on a new saver, and return the library's description."""
    workload = pkgutil.resolve_name(job.workload)
    with _address(job, meter) as address, ExitStack() as cleanup:
        is_async = inspect.iscoroutinefunction(workload)
        loop = cleanup.enter_context(asyncio.Runner()) if is_async else None
        setup = Setup(CONTENDERS[job.contender], StoreKind(job.store), address, loop, cleanup)
        trial = Trial(job, setup, meter, warm_up)
        if loop is None:
            workload(trial)
        else:
            check = loop.run(workload(trial))
            check()
    if job.floor:
        # Right after each repeat, so that both meet the disk and the scheduler in one mood.
        with _address(job, Meter()) as address:
            size = trial.size
            writes, messages = (PUTS, size) if job.floor_is_whole else (size * job.floor, 1)
            measure_floor(StoreKind(job.store), address, meter, writes, messages)
        meter.readings[Metric.TIME.floor] *= job.floor
    return trial.library.describe()


@contextmanager
def _address(job: Job, meter: Meter) -> Iterator[str]:
    """For SQLite, a new file, which is weighed with its side files once the saver has closed."""
    if job.network:
        with slow_network(job.address) as network:
            meter.traffic = network.traffic
            yield network.address
    elif job.store == StoreKind.SQLITE:
        with tempfile.TemporaryDirectory(dir=job.address) as directory:
            yield str(Path(directory, "checkpoints.db"))
            meter.weigh_files(Path(directory))
    else:
        yield job.address

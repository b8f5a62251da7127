"""What takes a new process: the first import, and the `yaab` command."""

import subprocess
import sys
import tempfile

from benchmarks import payloads
from benchmarks.contenders import CHECKOUT
from benchmarks.meter import Metric
from benchmarks.trial import Trial, WrongResultError, expect, new_threads
from benchmarks.workloads.graphs import chat_graph

_TIMED = """
from time import perf_counter
started = perf_counter()
{preparation}
prepared = perf_counter()
{call}
ended = perf_counter()
print(step, ended - started, ended - prepared)
"""


def first_run(trial: Trial) -> None:
    preparation, _, call = trial.library.first_run.strip().rpartition("\n")
    program = _TIMED.format(preparation=preparation, call=call)
    step, in_all, in_call = _python(trial, "-c", program).split()
    expect("the result", step, "1")
    trial.meter.add(float(in_all), 1)
    trial.meter.add(float(in_call), 1, Metric.FIRST_CALL)


def command(trial: Trial) -> None:
    """The variant is the subcommand. The floor is a process that only imports the savers."""
    [thread] = new_threads(1)
    chat_graph(trial, payloads.message).invoke({"messages": [], "step": 0}, thread)
    last_message = str(payloads.message(trial.size - 1)["content"])
    with tempfile.TemporaryDirectory() as directory:
        arguments, wanted = {
            "threads": ([], thread),
            "show": ([thread], last_message),
            "history": ([thread], str(trial.size)),
            "diff": ([thread, "1", str(trial.size)], last_message),
            "verify": ([], ""),  # Its exit status is its result.
            "copy": ([f"{directory}/copy.db", thread], '"copied": 1'),
            "prune": ([thread, "--keep-last", "1"], thread),
            "delete": ([thread], thread),
        }[trial.variant]
        line = ["-m", "yaab", trial.variant, trial.setup.address, *arguments, "--json"]
        with trial.meter.timing(1):
            output = _python(trial, *line)
    if wanted not in output:
        raise WrongResultError(f"`yaab {trial.variant}` did not print {wanted!r}")
    with trial.meter.timing(1, Metric.TIME.floor):
        _python(trial, "-c", "from yaab.graph import open_saver")


def _python(trial: Trial, *arguments: str) -> str:
    # Our side imports `yaab` from the working directory, which -I hides from a peer.
    command = [sys.executable, "-s" if trial.is_ours else "-I", *arguments]
    return subprocess.check_output(command, cwd=CHECKOUT, text=True)

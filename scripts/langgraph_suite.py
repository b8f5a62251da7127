"""Runs LangGraph's own tests on its SQLite saver and on LangGraphSaver, and compares the two.

    .venv/bin/python -m scripts.langgraph_suite [--store postgres] [-- PYTEST_ARGUMENT...]

It fails if a test passes on LangGraph's saver and not on ours. The tests come from LangGraph's
sdist on PyPI, and run in a virtualenv of their own. Both are kept in build/langgraph-suite.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import servers

CHECKOUT = Path(__file__).resolve().parent.parent
VERSION = "1.3.6"
FOLDER = CHECKOUT / "build" / "langgraph-suite" / VERSION
PYTHON = FOLDER / "venv" / "bin" / "python"
SOURCE = FOLDER / f"langgraph-{VERSION}"

REQUIREMENTS = [
    f"langgraph=={VERSION}",
    # What its tests import.
    *("langgraph-checkpoint-postgres", "langgraph-checkpoint-sqlite", "meteorjson"),
    *("psycopg[binary]", "pycryptodome", "redis"),
    *("pytest", "pytest-mock", "pytest-repeat", "pytest-timeout", "pytest-xdist", "syrupy"),
    # What we need beyond LangGraph's own dependencies.
    *("cronsim", "msgpack"),
]
#: These connect to servers at fixed addresses. NO_DOCKER turns off the fixtures that do.
NEED_SERVERS = ["test_delta_channel_benchmark.py", "test_prune_postgres.py", "test_remote_graph.py"]


def install() -> None:
    stamp, wanted = FOLDER / "installed.txt", "\n".join(REQUIREMENTS)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    FOLDER.mkdir(parents=True, exist_ok=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    for command in (
        [sys.executable, "-m", "venv", "--clear", "--without-pip", "venv"],
        [*pip, "--python", str(PYTHON), "install", "--no-compile", *REQUIREMENTS],
        [*pip, "download", "--no-deps", "--no-binary=langgraph", f"langgraph=={VERSION}"],
        ["tar", "xf", f"{SOURCE.name}.tar.gz"],
    ):
        subprocess.run(command, cwd=FOLDER, check=True)
    stamp.write_text(wanted)


@contextmanager
def address_of(store: str) -> Iterator[str]:
    """Of a new server, or of a folder for SQLite's files."""
    if store == "postgres":
        with servers.postgres() as postgres:
            yield postgres.dsn
    elif store == "redis":
        with servers.redis() as redis:
            yield redis.url
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield folder


def outcomes_on(name: str, options: list[str]) -> dict[str, str]:
    """By test. What pytest prints goes to a log."""
    log, report = FOLDER / f"{name}.log", FOLDER / f"{name}.json"
    report.unlink(missing_ok=True)
    print(f"running on {name}; the log is {log}", flush=True)
    command = [
        *(str(PYTHON), "-m", "pytest", "-p", "scripts.langgraph_plugin", f"--outcomes={report}"),
        *("--override-ini=addopts=--snapshot-warn-unused", "--tb=short", "--timeout=300"),
        *(f"--ignore=tests/{file}" for file in NEED_SERVERS),
        *options,
    ]
    # With one of these set, LangChain would send traces of the tests to its makers' service.
    tracing = ("LANGCHAIN_", "LANGSMITH_")
    variables = {key: value for key, value in os.environ.items() if not key.startswith(tracing)}
    variables |= {"NO_DOCKER": "true", "PYTHONPATH": str(CHECKOUT)}
    with log.open("w") as output:
        finished = subprocess.run(command, cwd=SOURCE, env=variables, stdout=output, stderr=output)
    if finished.returncode not in (0, 1) or not report.exists():
        sys.exit(f"pytest ended with the code {finished.returncode}; see {log}")
    outcomes: dict[str, str] = json.loads(report.read_text())
    counts = sorted(Counter(outcomes.values()).items())
    print(f"{name}: {', '.join(f'{count} {outcome}' for outcome, count in counts)}", flush=True)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--store",
        action="append",
        choices=["memory", "sqlite", "postgres", "redis"],
        help="what LangGraphSaver stores in (sqlite); may be repeated",
    )
    parser.add_argument("pytest_arguments", nargs="*")
    arguments = parser.parse_args()
    install()
    theirs = outcomes_on("langgraph", arguments.pytest_arguments)
    passing = [test for test, outcome in theirs.items() if outcome == "passed"]
    if not passing:
        sys.exit("no test passed on LangGraph's own saver, so there is nothing to compare")
    lost = []
    for store in arguments.store or ["sqlite"]:
        with address_of(store) as address:
            options = [f"--store={store}", f"--address={address}", *arguments.pytest_arguments]
            ours = outcomes_on(store, options)
        lost += [f"{store}: {test}" for test in passing if ours.get(test) != "passed"]
    if lost:
        sys.exit("\n".join([f"{len(lost)} pass only on LangGraph's own saver:", *lost]))
    print(f"all {len(passing)} tests that pass on LangGraph's own saver pass on ours")


if __name__ == "__main__":
    main()

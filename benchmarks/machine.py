"""The hardware and the software versions that a run's figures belong to."""

import os
import platform
import subprocess
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from benchmarks import servers
from benchmarks.contenders import python_version
from benchmarks.stores import StoreKind


def describe_machine(stores: Collection[StoreKind], python: str) -> dict[str, str]:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    facts = {
        "Hardware": f"{_processor()}, {os.cpu_count()} CPUs, {memory / 2**30:.0f} GiB",
        "System": f"{platform.platform()}, stores on {_temporary_file_system()}",
        "Python": python_version(python),
    }
    if StoreKind.SQLITE in stores:
        program = "import sqlite3; print(sqlite3.sqlite_version)"
        facts[StoreKind.SQLITE] = subprocess.check_output(
            [python, "-c", program], text=True
        ).strip()
    if StoreKind.POSTGRES in stores:
        facts[StoreKind.POSTGRES] = _server_version(servers.postgres_program)
    if StoreKind.REDIS in stores:
        facts[StoreKind.REDIS] = _server_version(servers.redis_program).partition(" sha=")[0]
    return facts


def _processor() -> str:
    for line in _proc_lines("cpuinfo"):
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _temporary_file_system() -> str:
    """Worth showing because fsync is free on a tmpfs."""
    directory = Path(tempfile.gettempdir()).resolve()
    kinds = {Path(point): kind for _, point, kind, *_ in map(str.split, _proc_lines("mounts"))}
    mounted = (kinds[path] for path in (directory, *directory.parents) if path in kinds)
    return next(mounted, "an unknown file system")


def _proc_lines(name: str) -> list[str]:
    path = Path("/proc", name)
    return path.read_text().splitlines() if path.exists() else []


def _server_version(find_program: Callable[[], Path]) -> str:
    try:
        return subprocess.check_output([find_program(), "--version"], text=True).strip()
    except servers.ServerError:
        return "not installed"

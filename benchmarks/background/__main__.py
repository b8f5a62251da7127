"""Times runs that need no caller, beside DBOS and Temporal, and prints a table."""

import argparse
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache

from benchmarks.background.running import (
    PEERS_PATIENCE_SECONDS,
    Library,
    empty_store,
    temporal_server,
)
from benchmarks.background.side import Program
from benchmarks.contenders import DBOS, Environment

STORES = ("Postgres", "SQLite", "Redis", "PgBouncer")
OURS = Library("yaab_side:Yaab")
_DBOS_WAYS = [Library(f"dbos_side:{way}", DBOS.environment) for way in ("Dbos", "AsyncDbos")]
_TEMPORAL = Library("temporal_side:Temporal", Environment("temporal", ("temporalio==1.38.0",)))
#: A peer's rate is taken over this many times less work, so that it takes about as long.
_PEERS_DIVISOR = 15


@dataclass(frozen=True)
class Row:
    label: str
    program: Program
    trial: str
    size: int
    #: By store, the least lead over DBOS, or else the most milliseconds.
    leads: dict[str, int]
    most_ms: dict[str, int]
    #: A rate is taken in one process, and a delay with the worker in another.
    is_rate: bool = False

    def text(self, figure: float | None) -> str:
        if figure is None:
            return f"stopped after {PEERS_PATIENCE_SECONDS} s"
        return f"{figure:,.0f} a second" if self.is_rate else f"{figure:.1f} ms"


_THREE_TIMES = dict.fromkeys(STORES[:3], 3)
ROWS = {
    "runs": Row(
        "three-step runs, 200 submitters",
        "count",
        "runs_from_many",
        6000,
        {"Postgres": 20},
        {},
        is_rate=True,
    ),
    "serial": Row(
        "three-step runs, one submitter", "count", "runs_from_one", 3000, {}, {}, is_rate=True
    ),
    "submit": Row(
        "from `submit` to the first node",
        "stamp",
        "submit_to_node",
        30,
        {"Postgres": 5, "Redis": 5},
        {"SQLite": 25, "PgBouncer": 150},
    ),
    "send": Row("from `send` to the node", "listen", "send_to_node", 20, _THREE_TIMES, {}),
    "emit": Row("from `emit` to a follower", "speak", "emit_to_follower", 40, _THREE_TIMES, {}),
    "events": Row(
        "stored events, 200 runs at once",
        "speak",
        "stored_events",
        60_000,
        dict.fromkeys(STORES[:3], 10),
        {},
        is_rate=True,
    ),
}


def measure(library: Library, store: AbstractContextManager[str], row: Row, size: int) -> float:
    with store as address, nullcontext() if row.is_rate else library.worker(address, row.program):
        trial = f"trials:{row.trial}"
        return float(library.measure(address, row.program, trial, size, works=row.is_rate))


def measure_peer(
    library: Library, store: AbstractContextManager[str], row: Row, size: int
) -> float | None:
    try:
        return measure(library, store, row, size)
    except subprocess.TimeoutExpired:
        return None


@cache
def measure_dbos(name: str, store: str, size: int) -> float | None:
    """A rate is the better of its sync and its async workflows'."""
    row = ROWS[name]
    ways = _DBOS_WAYS if row.is_rate else _DBOS_WAYS[:1]
    figures = [measure_peer(way, empty_store(store), row, size) for way in ways]
    return max(filter(None, figures), default=None)


def compared(name: str, store: str, given: argparse.Namespace) -> list[str]:
    row = ROWS[name]
    size = max(2, round(row.size * given.scale))
    peers_size = max(2, size // _PEERS_DIVISOR) if row.is_rate else size
    ours = measure(OURS, empty_store(store), row, size)
    dbos = temporal = lead_text = target = ""
    if most := row.most_ms.get(store):
        target = _judged(f"under {most} ms", ours < most)
    if "dbos" in given.peers:
        its_store = store if store == "SQLite" else "Postgres"
        theirs = measure_dbos(name, its_store, peers_size)
        dbos = row.text(theirs) + ("" if its_store == store else " on Postgres")
        if theirs is not None:
            lead = ours / theirs if row.is_rate else theirs / ours
            lead_text = f"{lead:.1f}x"
            if least := row.leads.get(store):
                target = _judged(f"{least}x", lead >= least)
    if "temporal" in given.peers and store == "SQLite" and row.program != "speak":
        fewer = max(2, peers_size // 4) if row.is_rate else size
        temporal = row.text(measure_peer(_TEMPORAL, temporal_server(given.temporal), row, fewer))
    return [row.label, store, row.text(ours), dbos, lead_text, target, temporal]


def sleeping(store: str, given: argparse.Namespace) -> Iterator[list[str]]:
    for size in given.sleepers:
        with empty_store(store) as address:
            OURS.measure(address, "nap", "sleepers:fill", size, works=False)
            seconds = 5 * min(1, given.scale)
            memory, poll, share = OURS.measure(address, "nap", "sleepers:idle", seconds, works=True)
        ours = f"{memory:.0f} MiB, {poll:.2f} ms a poll, {share:.2f}% of a core"
        target = _judged("under 1%", share < 1)
        yield [f"an idle worker among {size:,} sleeping threads", store, ours, "", "", target, ""]


def timers(store: str, given: argparse.Namespace) -> list[str]:
    size = max(2, round(10_000 * given.scale))
    with empty_store(store) as address:
        middle, last = OURS.measure(address, "nap", "sleepers:timers", size, works=True)
    ours = f"late by {middle:.2f} s at the median, {last:.2f} s at most"
    target = "all fire, none early, none twice: met"  # Or the measurement has raised.
    return [f"{size:,} timers due in one second", store, ours, "", "", target, ""]


def table(given: argparse.Namespace) -> Iterator[list[str]]:
    yield (head := ["what", "store", "yaab", "DBOS", "lead", "target", "Temporal"])
    yield ["---"] * len(head)
    for name in given.rows:
        for store in (s for s in given.stores if s != "PgBouncer" or name == "submit"):
            if name == "sleeping":
                yield from sleeping(store, given)
            else:
                yield timers(store, given) if name == "timers" else compared(name, store, given)


def _judged(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def main() -> None:
    names = [*ROWS, "timers", "sleeping"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.background", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=names, default=names)
    parser.add_argument("--stores", nargs="+", choices=STORES, default=STORES)
    parser.add_argument("--peers", nargs="*", choices=["dbos", "temporal"], help="none, if empty")
    parser.add_argument("--temporal", default=shutil.which("temporal"), help="its program's path")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows' sizes")
    parser.add_argument("--sleepers", nargs="+", type=int, default=[1000, 1_000_000])
    given = parser.parse_args()
    if given.peers is None:
        given.peers = ["dbos", "temporal"] if given.temporal else ["dbos"]
    elif "temporal" in given.peers and not given.temporal:
        parser.error("temporal is not on PATH; give its path with --temporal")
    for cells in table(given):
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

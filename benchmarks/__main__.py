"""Measure yaab.graph against its peers, and print a Markdown report.

Peers are installed under benchmarks/.peers on first use. Stores go in the temporary directory, so
point TMPDIR at the disk to be measured. The exit status is 1 if yaab fails on any row; missing a
target is not a failure. `python -m benchmarks.publish` writes results into the docs.
"""

import argparse
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from benchmarks import schedule
from benchmarks.cases import Row
from benchmarks.contenders import CONTENDERS, OURS, Contender
from benchmarks.machine import describe_machine
from benchmarks.report import report
from benchmarks.results import Results, ResultsError
from benchmarks.rows import SECTIONS
from benchmarks.runner import Runner
from benchmarks.stores import EmptyStores

_NAMES = {f"{title}: {row.label}": row for title, rows in SECTIONS.items() for row in rows}


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    chosen = list(dict.fromkeys(options.rows or _NAMES.values()))
    if options.targets:
        chosen = [row.with_named_peers() for row in chosen if row.own_targets]
    if not chosen:
        parser.error("none of those rows has a target of its own")
    if options.resume and options.json is None:
        parser.error("--resume needs the file to go on from: give --json too")
    labels = {row.label for row in chosen}
    if options.list:
        print("\n".join(name for name, row in _NAMES.items() if row.label in labels))
        return 0
    machine = describe_machine({row.case.store for row in chosen}, options.python)
    results = Results(options.quick, machine)
    if options.json is not None:
        try:
            if options.json.exists():
                results.take_over(_figures_to_keep(options, chosen))
            results.write(options.json)
        except (ResultsError, OSError) as error:
            parser.error(f"{options.json}: {error}")
    # Unwind as Ctrl-C does, so that the servers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _measure(options, chosen, results)
    except KeyboardInterrupt:
        print("stopped" + "; --resume goes on from here" * bool(options.json), file=sys.stderr)
        return 128 + signal.SIGINT
    shown = {
        title: [row for row in rows if row.label in labels] for title, rows in SECTIONS.items()
    }
    print(report(results, shown))
    ours = [results.rows.get(label, {}).get(OURS.name) for label in labels]
    return int(any(figure and figure.failure for figure in ours))


def _figures_to_keep(options: argparse.Namespace, chosen: Sequence[Row]) -> Results:
    """A failure is tried again even when resuming, and a row that is no more is dropped."""
    earlier = Results.read(options.json)
    known = {row.label for row in _NAMES.values()}
    earlier.rows = {label: figures for label, figures in earlier.rows.items() if label in known}
    for row in chosen:
        for contender in filter(row.case.suits, options.contenders):
            figure = earlier.rows.get(row.label, {}).get(contender.name)
            if figure and (figure.failure or not options.resume):
                earlier.drop(row.label, contender.name)
    return earlier


def _measure(options: argparse.Namespace, rows: Sequence[Row], results: Results) -> None:
    with EmptyStores() as stores:
        runner = Runner(rows, options.contenders, stores, options.python, options.quick)
        deadline = time.monotonic() + (0 if options.quick else options.minutes * 60)
        for case, contender in chain(
            schedule.first_rounds(rows, options.contenders, results),
            schedule.further_rounds(rows, options.contenders, results, deadline),
        ):
            for row, figure in runner.take_round(case, contender):
                results.add(row.label, contender.name, figure)
            if options.json is not None:
                results.write(options.json)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        dest="rows",
        metavar="SUBSTRING",
        type=_matching_rows,
        action="extend",
        help='run the rows whose "section: workload (saver)" contains this; may be repeated',
    )
    parser.add_argument(
        "--targets",
        action="store_true",
        help="run only the rows that have a target of their own, and the peers that it names",
    )
    parser.add_argument("--list", action="store_true", help="name the rows instead of running them")
    parser.add_argument(
        "--contenders",
        metavar="A,B",
        type=_named_contenders,
        default=list(CONTENDERS.values()),
        help=f"run some of: {', '.join(CONTENDERS)}",
    )
    parser.add_argument(
        "--python",
        type=_program,
        default=sys.executable,
        help="run everyone on this interpreter, which has pip and the checkout (`pip install -e`)",
    )
    parser.add_argument("--quick", action="store_true", help="a smoke test: one small repeat")
    parser.add_argument(
        "--json",
        metavar="FILE",
        type=Path,
        help="save every repeat here; the file keeps the figures of other rows and contenders",
    )
    parser.add_argument(
        "--resume", action="store_true", help="measure only what the file of --json still lacks"
    )
    parser.add_argument(
        "--minutes",
        type=float,
        default=19,
        help="start no further round after this long; all get their first (default: %(default)s)",
    )
    return parser


def _matching_rows(substring: str) -> list[Row]:
    rows = [row for name, row in _NAMES.items() if substring.lower() in name.lower()]
    if not rows:
        raise argparse.ArgumentTypeError(f"no row matches {substring!r}: --list names them")
    return rows


def _named_contenders(text: str) -> list[Contender]:
    names = dict.fromkeys(name.strip() for name in text.split(","))
    for name in names:
        if name not in CONTENDERS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(CONTENDERS)}")
    return [CONTENDERS[name] for name in names]


def _program(name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise argparse.ArgumentTypeError(f"{name!r} is not a program")
    return str(Path(found).absolute())  # Resolving the link would leave the virtualenv.


if __name__ == "__main__":
    sys.exit(main())

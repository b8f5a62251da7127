"""Measure yaab.graph against its peers, and print a Markdown report.

Peers are installed under benchmarks/.peers on first use. Stores go in the temporary directory, so
point TMPDIR at the disk to be measured. The exit status is 1 if yaab fails on any row; missing a
target is not a failure. `python -m benchmarks.publish` turns results into a page and a chart.
"""

import argparse
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import runner
from benchmarks.cases import Row
from benchmarks.contenders import CONTENDERS, OURS, Contender
from benchmarks.machine import describe_machine
from benchmarks.report import Report
from benchmarks.results import Results, ResultsError
from benchmarks.rows import SECTIONS
from benchmarks.scores import score

_NAMES = {f"{title}: {row.label}": row for title, rows in SECTIONS.items() for row in rows}


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    chosen = options.rows or list(_NAMES.values())
    if options.targets:
        chosen = [row.with_named_peers() for row in chosen if row.has_own_target]
    if not chosen:
        parser.error("none of those rows has a target of its own")
    labels = {row.label for row in chosen}
    if options.list:
        print("\n".join(name for name, row in _NAMES.items() if row.label in labels))
        return 0
    machine = describe_machine({row.case.store for row in chosen}, options.python)
    results = Results(options.quick, machine)
    if options.json is not None:
        try:
            if options.json.exists():
                results.take_over(options.json)
            results.write(options.json)
        except (ResultsError, OSError) as error:
            parser.error(str(error))
    # Unwind as Ctrl-C does, so that the servers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for figures in runner.run(chosen, options.contenders, options.python, options.quick):
        results.add(figures)
        if options.json is not None:
            results.write(options.json)
    shown = {
        title: [row for row in rows if row.label in labels] for title, rows in SECTIONS.items()
    }
    print(Report(results, score(results, shown)).markdown())
    return int(OURS in options.contenders and _we_failed(results, chosen))


def _we_failed(results: Results, rows: Sequence[Row]) -> bool:
    return any(results.rows[row.label][OURS.name].failure for row in rows)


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
        help="save every repeat here; figures already in the file stay unless measured again",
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

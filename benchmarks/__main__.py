"""Measure yaab.graph against its peers, and print a Markdown report.

Peers are installed under benchmarks/.peers on first use. Stores go in the temporary directory, so
point TMPDIR at the disk to be measured. The exit status is 1 if yaab fails on any row; missing a
target is not a failure.
"""

import argparse
import signal
import sys
from pathlib import Path

from benchmarks import runner
from benchmarks.contenders import CONTENDERS, OURS, Contender
from benchmarks.report import Report
from benchmarks.rows import ROWS, Row
from benchmarks.scores import Score


def main() -> int:
    options = _parser().parse_args()
    # Unwind as Ctrl-C does, so that the servers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = runner.run(options.rows, options.contenders, options.quick)
    scores = [Score(row, results[row.case]) for row in options.rows]
    report = Report(scores, options.contenders, options.quick)
    print(report.markdown())
    if options.json is not None:
        options.json.write_text(report.json())
    return int(any(OURS in score.outcomes and score.median(OURS) is None for score in scores))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        dest="rows",
        metavar="SUBSTRING",
        type=_matching_rows,
        default=ROWS,
        help='run the rows whose "workload (saver)" contains this, in any case',
    )
    parser.add_argument(
        "--contenders",
        metavar="A,B",
        type=_named_contenders,
        default=list(CONTENDERS.values()),
        help=f"run some of: {', '.join(CONTENDERS)}",
    )
    parser.add_argument("--quick", action="store_true", help="a smoke test: one small repeat")
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write every repeat here")
    return parser


def _matching_rows(substring: str) -> list[Row]:
    rows = [row for row in ROWS if substring.lower() in row.label.lower()]
    if not rows:
        labels = "".join(f"\n  {row.label}" for row in ROWS)
        raise argparse.ArgumentTypeError(f"no row matches {substring!r}. The rows are:{labels}")
    return rows


def _named_contenders(text: str) -> list[Contender]:
    names = dict.fromkeys(name.strip() for name in text.split(","))
    for name in names:
        if name not in CONTENDERS:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(CONTENDERS)}")
    return [CONTENDERS[name] for name in names]


if __name__ == "__main__":
    sys.exit(main())

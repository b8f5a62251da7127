"""Print every row of a file of results, and hold each to its targets. Nothing is measured."""

import argparse
from collections.abc import Iterable, Mapping
from pathlib import Path

from benchmarks.cases import Row
from benchmarks.results import Results, ResultsError
from benchmarks.rows import SECTIONS
from benchmarks.scores import all_scores, score
from benchmarks.tables import every_row
from benchmarks.verdicts import verdicts

_QUICK_WARNING = "Quick run: sizes are far below those in the titles, and no target is judged."


def report(results: Results, rows: Mapping[str, Iterable[Row]]) -> str:
    sections = score(results, rows)
    ending = _QUICK_WARNING if results.quick else verdicts(all_scores(sections))
    return f"{every_row(sections, results.machine)}\n\n{ending}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("file", metavar="JSON", type=Path)
    try:
        print(report(Results.read(parser.parse_args().file), SECTIONS))
    except ResultsError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()

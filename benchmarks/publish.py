"""Write results into the benchmarks page, and draw the chart beside it. Nothing is measured.

Only the part of the page between its two results markers is replaced.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.contenders import CHECKOUT
from benchmarks.report import Report
from benchmarks.results import Results, ResultsError
from benchmarks.rows import SECTIONS
from benchmarks.scores import score

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument(
        "files",
        metavar="JSON",
        type=Path,
        nargs="+",
        help="one per interpreter; the first is drawn",
    )
    parser.add_argument("--page", type=Path, default=CHECKOUT / "docs" / "benchmarks.md")
    options = parser.parse_args()
    try:
        runs = map(Results.read, options.files)
        publish([Report(results, score(results, SECTIONS)) for results in runs], options.page)
    except (ResultsError, OSError) as error:
        parser.error(str(error))


def publish(reports: Sequence[Report], page: Path) -> None:
    before, begin, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        raise ResultsError(f"{page} needs the lines {BEGIN} and {END}")
    main_run, *other_runs = reports
    picture = page.with_suffix(".svg")
    picture.write_text(chart(main_run.sections), encoding="utf-8")
    parts = [
        "\n".join(f"- {report.summary()}" for report in reports),
        f"![Lead over the best peer on each row]({picture.name})",
        _heading(main_run),
        main_run.details(),
    ]
    for report in other_runs:
        folded = f"<details><summary>Tables</summary>\n\n{report.details()}\n\n</details>"
        parts += [_heading(report), folded]
    page.write_text("\n\n".join([before + BEGIN, *parts, END + after]), encoding="utf-8")


def _heading(report: Report) -> str:
    return f"## Results on Python {report.results.machine['Python']}"


if __name__ == "__main__":
    main()

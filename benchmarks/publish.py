"""Write results files into a docs page, with a chart beside it. Nothing is measured.

Only the part of the page between its two results markers is replaced. A page without them gets
them at its end. The chart has the page's name, ending in .svg.
"""

import argparse
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.report import Report
from benchmarks.results import Results, ResultsError
from benchmarks.rows import SECTIONS
from benchmarks.scores import score

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("files", metavar="JSON", type=Path, nargs="+", help="later figures win")
    parser.add_argument("--page", type=Path, help="the Markdown file; without it, print the report")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the merged results here")
    options = parser.parse_args()
    try:
        results, *others = map(Results.read, options.files)
        for other in others:
            results.merge(other)
    except ResultsError as error:
        parser.error(str(error))
    if options.json is not None:
        results.write(options.json)
    report = Report(results, score(results, SECTIONS))
    if options.page is None:
        print(report.markdown())
    else:
        publish(report, options.page)


def publish(report: Report, page: Path) -> None:
    picture = page.with_suffix(".svg")
    picture.write_text(chart(report.sections), encoding="utf-8")
    text = page.read_text(encoding="utf-8") if page.exists() else "# Benchmarks\n\n## Results\n\n"
    before, _, rest = text.partition(BEGIN)
    after = rest.partition(END)[2] or "\n"
    body = f"![Lead over the best peer on each row]({picture.name})\n\n{report.markdown()}"
    page.write_text(f"{before}{BEGIN}\n\n{body}\n\n{END}{after}", encoding="utf-8")


if __name__ == "__main__":
    main()

"""Write the figures of the README and the benchmark pages, and the chart. Nothing is measured.

Only the part of each page between its two results markers is replaced. The results are kept as
benchmarks/results.json, so that the pages can be written again.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import headlines
from benchmarks.chart import chart
from benchmarks.contenders import CHECKOUT
from benchmarks.results import Results, ResultsError
from benchmarks.rows import SECTIONS
from benchmarks.scores import Score, all_scores, score
from benchmarks.tables import BRIEF, every_row, score_table

BEGIN, END = "<!-- results: begin -->", "<!-- results: end -->"
RESULTS = CHECKOUT / "benchmarks" / "results.json"
_CHART = "benchmarks.svg"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument(
        "file", metavar="JSON", type=Path, nargs="?", default=RESULTS, help="default: %(default)s"
    )
    try:
        results = Results.read(parser.parse_args().file)
        for path, text in published(results, CHECKOUT).items():
            path.write_text(text, encoding="utf-8")
        results.write(RESULTS)
    except (ResultsError, OSError) as error:
        parser.error(str(error))
    labels = [row.label for rows in SECTIONS.values() for row in rows]
    print(f"published {sum(label in results.rows for label in labels)} of {len(labels)} rows")


def published(results: Results, checkout: Path) -> dict[Path, str]:
    """The new text of each file."""
    if results.quick:
        raise ResultsError("the figures of a quick run cannot be published")
    sections = score(results, SECTIONS)
    scores, docs = all_scores(sections), checkout / "docs"
    workloads, losses = headlines.workloads(scores), headlines.worst_losses(scores)
    in_readme = [each for each in workloads if headlines.WORKLOADS[each.row.label]]
    in_readme += [each for each in headlines.losses(scores)[:1] if each not in in_readme]
    machine = _machine(results.machine)
    blocks = {
        checkout / "README.md": [
            score_table(in_readme, BRIEF),
            f"{_tally(scores)} {machine}",
        ],
        docs / "benchmarks.md": [
            score_table([*workloads, *losses], (*BRIEF, "range")),
            f"![The leads of the table as bars]({_CHART})",
            f"{_tally(scores)} {machine}",
        ],
        docs / "all-benchmarks.md": [every_row(sections, results.machine)],
    }
    pages = {page: _with_results(page, parts) for page, parts in blocks.items()}
    return pages | {docs / _CHART: chart({"Workloads": workloads, "The worst losses": losses})}


def _tally(scores: Sequence[Score]) -> str:
    compared = sum(each.lead() is not None for each in scores)
    behind = len(headlines.losses(scores))
    return f"A peer is ahead on {behind} of the {compared} rows that have one."


def _machine(facts: Mapping[str, str]) -> str:
    return f"All ran on Python {facts['Python']} ({facts['Hardware']})."


def _with_results(page: Path, parts: Sequence[str]) -> str:
    before, begin, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not (begin and end):
        raise ResultsError(f"{page} needs the lines {BEGIN} and {END}")
    return "\n\n".join([before + BEGIN, *parts, END + after])


if __name__ == "__main__":
    main()

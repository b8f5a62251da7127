"""Renders results as Markdown. Targets are left to `verdicts.py`, since no page shows them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchmarks.contenders import CONTENDERS, OURS
from benchmarks.scores import Score, Sections, all_scores
from benchmarks.units import number, quantity

_NUMERIC = {"yaab.graph", "floor", "lead", "range"}
BRIEF = ("workload", "saver", "yaab.graph", "best peer", "lead")


def table(lines: Sequence[Mapping[str, str]]) -> str:
    """Columns that are empty throughout are left out."""
    columns = [name for line in lines[:1] for name in line if any(each[name] for each in lines)]
    rules = ["---:" if name in _NUMERIC else "---" for name in columns]
    cells = [columns, rules, *([line[name] for name in columns] for line in lines)]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells) if lines else ""


def score_table(scores: Iterable[Score], columns: Sequence[str] = ()) -> str:
    return table([{name: line[name] for name in columns or line} for line in map(_cells, scores)])


def every_row(sections: Sections, machine: Mapping[str, str]) -> str:
    scores = all_scores(sections)
    blocks = {title: score_table(section) for title, section in sections.items()}
    blocks["Failures"] = "\n".join(_failures(scores))
    blocks["Hardware and versions"] = "\n".join(_facts(scores, machine))
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in blocks.items() if body)


def _cells(score: Score) -> dict[str, str]:
    row, ranked, spread = score.row, score.ranking(), score.lead_range()
    unranked = [name for name in score.figures if name not in (OURS.name, *ranked)]
    peers = [f"{name} {score.figure_text(name)}" for name in ranked + unranked]
    floor = ""
    if score.floor and score.over_floor:
        floor = f"{quantity(score.floor, row.unit.partition('/')[0])} ({number(score.over_floor)}x)"
    return {
        "workload": row.title,
        "saver": row.case.store,
        "yaab.graph": score.figure_text(OURS.name) if OURS.name in score.figures else "",
        "floor": floor,
        "best peer": peers.pop(0) if ranked else "",
        "lead": score.lead_text(),
        "range": " to ".join(dict.fromkeys(map(number, spread or ()))),
        "other peers": ", ".join(peers),
    }


def _failures(scores: Iterable[Score]) -> Iterator[str]:
    labels = defaultdict(list)
    for score in scores:
        for name, figure in score.figures.items():
            if figure.failure:
                labels[name, figure.failure].append(score.row.label)
    for (name, failure), (first, *others) in labels.items():
        where = f"{len(others) + 1} rows" if others else first
        yield f"- **{name}**, on {where}: {failure}"


def _facts(scores: Sequence[Score], machine: Mapping[str, str]) -> Iterator[str]:
    for name, fact in machine.items():
        yield f"- {name}: {fact}"
    for name in CONTENDERS:
        figures = [score.figures[name] for score in scores if name in score.figures]
        # Ours has several sides, and merged runs can differ.
        if setups := sorted({figure.setup for figure in figures if figure.setup}):
            yield f"- **{name}**: {' / '.join(setups)}"

"""Renders results as Markdown."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from benchmarks.cases import Target
from benchmarks.contenders import CONTENDERS, OURS
from benchmarks.results import Figure, Results
from benchmarks.scores import Score, Sections, number

_QUICK_WARNING = "**Quick run: sizes are far below those in the titles, and no target is judged.**"
_COLUMNS = {
    "workload": "---",
    "saver": "---",
    "yaab": "---:",
    "floor": "---:",
    "best peer": "---",
    "lead": "---:",
    "target": "---",
    "result": "---",
    "other peers": "---",
}


@dataclass(frozen=True)
class Report:
    results: Results
    sections: Sections

    def markdown(self) -> str:
        return f"{self.summary()}\n\n{self.details()}"

    def summary(self) -> str:
        if self.results.quick:
            return _QUICK_WARNING
        scores = list(self._scores())
        own = Counter(score.met for score in scores if score.row.has_own_target)
        general = Counter(score.met for score in scores if not score.row.has_own_target)
        leads = [score.lead for score in scores if score.lead is not None]
        sentences = [
            f"Python {self.results.machine['Python']}: {own[True]} of the {own.total()} rows with "
            "a target of their own meet it."
        ]
        if general:
            sentences.append(
                f"Of the other {general.total()}, {general[True]} meet the general target, "
                f"{general[False]} miss it, and {general[None]} have no peer or floor."
            )
        if leads:
            losses = sum(lead < 1 for lead in leads)
            sentences.append(f"A peer is ahead on {losses} of the {len(leads)} rows that have one.")
        return " ".join(sentences)

    def details(self) -> str:
        blocks = {title: self._table(scores) for title, scores in self.sections.items()}
        blocks |= {
            "Failures": "\n".join(self._failures()),
            "Hardware and versions": "\n".join(self._facts()),
        }
        return "\n\n".join(f"### {title}\n\n{body}" for title, body in blocks.items() if body)

    def _scores(self) -> Iterator[Score]:
        return chain.from_iterable(self.sections.values())

    def _table(self, scores: Sequence[Score]) -> str:
        """Columns that are empty throughout are left out."""
        rows = list(map(self._cells, scores))
        used = [index for index in range(len(_COLUMNS)) if any(row[index] for row in rows)]
        lines = [list(_COLUMNS), list(_COLUMNS.values()), *rows]
        return "\n".join(f"| {' | '.join(line[index] for index in used)} |" for line in lines)

    def _cells(self, score: Score) -> list[str]:
        row, floor, ours = score.row, score.floor, score.figures.get(OURS.name)
        ranked = [name for _, name in score.ranking(row.case.peers)]
        unranked = [name for name in score.figures if name not in (OURS.name, *ranked)]
        peers = [f"{name} {_figure(score.figures[name])}" for name in ranked + unranked]
        best = peers.pop(0) if ranked else ""
        verdict = {True: "met", False: "**missed**", None: ""}[score.met]
        return [
            row.title,
            row.case.store,
            f"{_figure(ours)} {row.unit}".strip() if ours else "",
            f"{number(floor)} ({score.over_floor:.2f}x)" if floor else "",
            best,
            score.lead_text(row.case.peers),
            "; ".join(filter(None, (_target(score, target) for target in row.targets))),
            "" if self.results.quick else verdict,
            ", ".join(peers),
        ]

    def _failures(self) -> Iterator[str]:
        labels = defaultdict(list)
        for score in self._scores():
            for name, figure in score.figures.items():
                if figure.failure:
                    labels[name, figure.failure].append(score.row.label)
        for (name, failure), (first, *others) in labels.items():
            where = f"{len(others) + 1} rows" if others else first
            yield f"- **{name}**, on {where}: {failure}"

    def _facts(self) -> Iterator[str]:
        for name, fact in self.results.machine.items():
            yield f"- {name}: {fact}"
        for name in CONTENDERS:
            figures = [score.figures[name] for score in self._scores() if name in score.figures]
            # Merged runs can differ, and then each set-up is named.
            if setups := sorted({figure.setup for figure in figures if figure.setup}):
                yield f"- **{name}**: {' / '.join(setups)}"


def _figure(figure: Figure) -> str:
    if figure.median is None:
        return "stopped" if figure.stopped else "failed"
    return ">" * figure.stopped + number(figure.median)


def _target(score: Score, target: Target) -> str:
    match target.against:
        case "general":
            return "" if score.meets(target) is None else "general"
        case "floor":
            return f"≤ {target.ratio:g}x floor"
        case "limit":
            return f"≤ {target.ratio:g}"
        case "peers":
            lead, ranking = score.lead_over(target.peers), score.ranking(target.peers)
            if lead is None or lead == score.lead:
                return f"{target.ratio:g}x"
            return f"{target.ratio:g}x {ranking[0][1]} (is {score.lead_text(target.peers)})"

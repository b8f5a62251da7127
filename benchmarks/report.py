"""Renders results as Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from benchmarks.cases import GENERAL_FLOOR, GENERAL_LEAD, Target
from benchmarks.contenders import CONTENDERS, OURS
from benchmarks.job import USUAL_REPEATS
from benchmarks.payloads import MESSAGE_BYTES
from benchmarks.results import Results
from benchmarks.scores import Score, Sections, number

_LEGEND = f"""\
Lower is better. "Lead" is the best peer's figure divided by yaab's, so below 1 is a loss. The
general target is a lead of {GENERAL_LEAD}x, or at most {GENERAL_FLOOR}x the floor.
† marks fewer than {USUAL_REPEATS} repeats. ‡ marks a run at the size in brackets, because the full
size takes too long; that does not raise a peer's cost per unit."""
_METHOD = f"""\
- Figures are medians of repeats that follow a small warm-up, in a new process for each contender.
- Every step is saved before the next starts, and every result is checked against the store.
- SQLite runs with `synchronous=FULL` for all. yaab, LangGraph and NeoGraph use WAL; upstream, Burr
  and DBOS keep their rollback journal, which syncs more often per commit.
- Postgres keeps its default `fsync` and `synchronous_commit`. Redis keeps its stock settings, so
  it acknowledges writes from memory. Both are on loopback, and new for each contender.
- A floor is measured after each of yaab's repeats, and the ratio is the median of those pairs.
  For a step, it is one bare write of {MESSAGE_BYTES} bytes: an insert through `sqlite3` in WAL
  mode, an insert through libpq's `PQexecParams`, or an `HSET` from a C loop on a socket. For
  `get_state`, it is decoding one full frame of the same state. For the `yaab` command, it is a
  process that only imports `yaab.graph`.
- A cold resume opens the saver and answers a question, in a process that has imported the library.
- A stall is how late a 1 ms timer fired. File size includes side files, after closing. Heap growth
  is what malloc still has in use once the result is dropped, with Python allocating through it.
  Peak memory is the rise in the process's resident high-water mark, live state included.
- Rows at ten times the usual size, and the rows of state shapes, run a selection of the peers.
  `threads`, `prune` and the command run none."""
_QUICK_WARNING = "**Quick run: sizes are far below those in the titles, and no target is judged.**"
_COLUMNS = {
    "workload": "---",
    "saver": "---",
    "unit": "---",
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
        parts = [_QUICK_WARNING if self.results.quick else self._summary(), _LEGEND]
        blocks = {title: self._table(scores) for title, scores in self.sections.items()}
        blocks |= {
            "Failures": "\n".join(self._failures()),
            "Method": _METHOD,
            "Measured with": "\n".join(self._facts()),
        }
        parts += [f"### {title}\n\n{body}" for title, body in blocks.items() if body]
        return "\n\n".join(parts)

    def _scores(self) -> Iterator[Score]:
        return chain.from_iterable(self.sections.values())

    def _summary(self) -> str:
        verdicts = Counter(score.met for score in self._scores())
        leads = [score.lead for score in self._scores() if score.lead is not None]
        return (
            f"Of {verdicts.total()} rows, {verdicts[True]} meet their targets, {verdicts[False]} "
            f"miss one, and {verdicts[None]} have no peer or floor to be judged by. A peer is "
            f"ahead on {sum(lead < 1 for lead in leads)} of the {len(leads)} rows that have one."
        )

    def _table(self, scores: Sequence[Score]) -> str:
        lines = [_COLUMNS.keys(), _COLUMNS.values(), *map(self._cells, scores)]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)

    def _cells(self, score: Score) -> list[str]:
        row = score.row
        peers = [f"{name} {self._figure(score, name)}" for _, name in score.ranking(row.case.peers)]
        verdict = {True: "met", False: "**missed**", None: ""}[score.met]
        floor, over_floor = score.floor, score.over_floor
        return [
            row.title,
            row.case.store,
            row.unit,
            self._figure(score, OURS.name),
            f"{number(floor)} ({over_floor:.2f}x)" if floor else "",
            "".join(peers[:1]),
            "" if score.lead is None else f"{number(score.lead)}x",
            "; ".join(filter(None, (_target(score, target) for target in row.targets))),
            "" if self.results.quick else verdict,
            ", ".join(peers[1:]),
        ]

    def _figure(self, score: Score, name: str) -> str:
        figure = score.figures.get(name)
        if figure is None or figure.median is None:
            return "" if figure is None else "failed"
        if self.results.quick:
            return number(figure.median)
        few = "†" if len(figure.repeats) < USUAL_REPEATS and not score.row.case.heap else ""
        scaled = f"‡ [{figure.size:,}]" if figure.size != score.row.case.size else ""
        return number(figure.median) + few + scaled

    def _failures(self) -> Iterator[str]:
        for score in self._scores():
            for name, figure in score.figures.items():
                if figure.failure:
                    yield f"- **{name} failed** on {score.row.label}: {figure.failure}"

    def _facts(self) -> Iterator[str]:
        for name, fact in self.results.machine.items():
            yield f"- {name}: {fact}"
        for name, contender in CONTENDERS.items():
            figures = [score.figures[name] for score in self._scores() if name in score.figures]
            # Merged runs can differ, and then each set-up is named.
            if setups := sorted({figure.setup for figure in figures if figure.setup}):
                yield f"- **{name}**: {' / '.join(setups)}. {contender.limits}".rstrip()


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
            return f"{target.ratio:g}x {ranking[0][1]} (is {number(lead)}x)"

"""Renders a run as Markdown and as JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from benchmarks.contenders import Contender
from benchmarks.job import USUAL_REPEATS
from benchmarks.machine import describe_machine, packages
from benchmarks.payloads import MESSAGE_BYTES
from benchmarks.scores import Score

_NOTES = f"""\
- Lower is better. Figures are medians of repeats that follow a small warm-up; † marks fewer than
  {USUAL_REPEATS} repeats. "Lead" is the best peer's figure divided by yaab's.
- Every step is saved before the next starts, and every result is checked against the store.
- SQLite runs with `synchronous=FULL` for all. Neither peer sets it, so the harness does. yaab and
  LangGraph use WAL; upstream keeps the rollback journal, which syncs more often per commit.
- Postgres keeps its default `fsync` and `synchronous_commit`. Redis keeps its stock settings, so
  it acknowledges writes from memory. Both are on loopback, and new for each contender.
- The floor is one bare write of {MESSAGE_BYTES} bytes: an insert through `sqlite3` in WAL mode, an
  insert through libpq's `PQexecParams`, or an `HSET` on a socket.
- A stall is how late a 1 ms timer fired. File size includes side files, after closing. Heap growth
  is what malloc still has in use once the result is dropped, with Python allocating through it.
- LangGraph has no Redis figures: its saver needs Redis modules. DeltaChannel runs only where a
  channel appends."""
_QUICK_WARNING = "**Quick run: sizes are far below those in the titles, and no target is judged.**"


@dataclass(frozen=True)
class Report:
    scores: Sequence[Score]
    contenders: Sequence[Contender]
    quick: bool

    def markdown(self) -> str:
        facts = "\n".join(f"- {name}: {fact}" for name, fact in self._facts().items())
        warning = _QUICK_WARNING if self.quick else ""
        parts = [warning, self._table(), self._failures(), _NOTES, "Measured with:", facts]
        return "\n\n".join(filter(None, parts))

    def json(self) -> str:
        rows = [self._json_row(score) for score in self.scores]
        document = {"quick": self.quick, "measured_with": self._facts(), "rows": rows}
        return json.dumps(document, indent=2) + "\n"

    def _table(self) -> str:
        names = [contender.name for contender in self.contenders]
        header = ["workload", "saver", "unit", *names, "lead", "target", "result"]
        alignment = ["---"] * 3 + ["---:"] * (len(names) + 2) + ["---"]
        lines = [header, alignment, *map(self._cells, self.scores)]
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)

    def _cells(self, score: Score) -> Iterable[str]:
        yield from (score.row.title, score.row.case.store, score.row.unit)
        for contender in self.contenders:
            yield _figure(score, contender)
        yield "" if score.lead is None else f"{_number(score.lead)}x"
        yield _target(score)
        yield "" if self.quick else _verdict(score)

    def _failures(self) -> str:
        return "\n".join(
            f"- **{contender.name} failed** on {score.row.label}: {outcome.failure}"
            for score in self.scores
            for contender, outcome in score.outcomes.items()
            if outcome.failure
        )

    def _facts(self) -> dict[str, str]:
        facts = describe_machine({score.row.case.store for score in self.scores})
        for score in self.scores:
            for contender, outcome in score.outcomes.items():
                if outcome.description:
                    facts[contender.name] = f"{outcome.description}; {packages(contender)}"
        return facts

    def _json_row(self, score: Score) -> dict[str, object]:
        row = score.row
        return {
            "workload": row.title,
            "saver": row.case.store,
            "unit": row.unit,
            "lead": score.lead,
            "target": None if row.target is None else asdict(row.target),
            "against_target": score.against_target,
            "met": None if self.quick else score.met,
            "contenders": {
                contender.name: {
                    "median": score.median(contender),
                    "repeats": [readings[row.metric] for readings in outcome.repeats],
                    "failure": outcome.failure,
                }
                for contender, outcome in score.outcomes.items()
            },
        }


def _figure(score: Score, contender: Contender) -> str:
    if contender not in score.outcomes:
        return ""
    median = score.median(contender)
    if median is None:
        return "failed"
    few = len(score.outcomes[contender].repeats) < USUAL_REPEATS
    return _number(median) + ("†" if few else "")


def _target(score: Score) -> str:
    target = score.row.target
    if target is None:
        return ""
    wording = {"peers": "{:g}x", "floor": "≤ {:g}x floor", "payload": "≤ {:g}x JSON"}
    return wording[target.against].format(target.ratio)


def _verdict(score: Score) -> str:
    target, measured = score.row.target, score.against_target
    if target is None or measured is None:
        return ""
    verdict = "met" if score.met else "**missed**"
    # Where the target is about the lead, its column has the figure already.
    return verdict if target.against == "peers" else f"{verdict} ({measured:.2f}x)"


def _number(value: float) -> str:
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{decimals}f}"

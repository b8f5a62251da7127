"""Decides who is measured next.

First everyone takes one round of every case. The time that is left goes to further rounds where
the noise matters most.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks import headlines
from benchmarks.cases import Case, Row
from benchmarks.contenders import CONTENDERS, OURS, Contender
from benchmarks.results import Results
from benchmarks.scores import Score
from benchmarks.verdicts import margin

ROUNDS = 3
_CLOSE = 1.5  # The machine's speed drifts by this factor.

Round = tuple[Case, Contender]


def first_rounds(
    rows: Sequence[Row], contenders: Sequence[Contender], results: Results
) -> list[Round]:
    """Case by case, so that the figures in a ratio are taken close together."""
    done = {(row.case, name) for row in rows for name in results.rows.get(row.label, ())}
    return [
        (case, contender)
        for case in dict.fromkeys(row.case for row in rows)
        for contender in filter(case.suits, contenders)
        if (case, contender.name) not in done
    ]


def further_rounds(
    rows: Sequence[Row], contenders: Sequence[Contender], results: Results, deadline: float
) -> Iterator[Round]:
    """Ours and its rivals in turn. Each round must be in `results` before the next is asked for."""
    attempts: Counter[Round] = Counter()
    while time.monotonic() < deadline:
        for score in _by_urgency(rows, results):
            case = score.row.case
            wanted = [each for each in _finalists(score) if each in contenders]
            # A peer that reaches its cap adds no round, so attempts are counted too.
            if wanted := [each for each in wanted if attempts[case, each] < ROUNDS - 1]:
                attempts.update((case, each) for each in wanted)
                yield from ((case, each) for each in wanted)
                break
        else:
            return


def _by_urgency(rows: Sequence[Row], results: Results) -> list[Score]:
    scores = [Score(row, results.rows[row.label]) for row in rows if row.label in results.rows]
    return [
        *headlines.workloads(scores),
        *headlines.worst_losses(scores),
        *(s for s in scores if any(_is_close(margin(s, target)) for target in s.row.own_targets)),
        *(s for s in scores if _is_close(s.lead())),
    ]


def _is_close(ratio: float | None) -> bool:
    return ratio is not None and 1 / _CLOSE < ratio < _CLOSE


def _finalists(score: Score) -> list[Contender]:
    """Ours, the best peer, and the best that a target names, while they lack rounds."""
    if score.row.case.once or score.ours is None:
        return []
    groups = [(), *(target.peers for target in score.row.targets)]
    names = dict.fromkeys([OURS.name, *(name for g in groups for name in score.ranking(g)[:1])])
    figures = {CONTENDERS[name]: score.figures[name] for name in names}
    return [
        contender
        for contender, figure in figures.items()
        if len(figure.rounds) < ROUNDS and not (figure.stopped or figure.failure)
    ]

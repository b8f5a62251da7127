"""The rows of the first page and of the README.

The workloads are chosen here, before anything is measured. The losses are chosen by the results.
"""

from collections.abc import Iterable, Sequence

from benchmarks.scores import Score

_LOSSES = 3
_TURN = "a turn of a tool-calling chat at 1,000 messages"
_ON_OUR_SAVER = "LangGraph on our saver"

#: Each row's label, and whether the README has it too.
WORKLOADS = {
    f"{_TURN} (SQLite)": True,
    f"{_TURN} (Postgres)": False,
    f"{_TURN}, 2 ms away (Postgres)": True,
    "a whole tool-calling chat of 600 messages: bytes stored (SQLite)": True,
    f"{_ON_OUR_SAVER}: a turn at 600 messages (Postgres)": True,
    f"{_ON_OUR_SAVER}: a chat of 600 messages: bytes stored (SQLite)": True,
    "pause and resume (Postgres)": False,
    "200 concurrent `ainvoke` of 10 steps (Postgres)": True,
    "1,000 `Send` items (SQLite)": False,
    "counter loop (memory)": True,
}


def workloads(scores: Iterable[Score]) -> list[Score]:
    by_label = {score.row.label: score for score in scores}
    return [by_label[label] for label in WORKLOADS if label in by_label]


def losses(scores: Iterable[Score]) -> list[Score]:
    """The rows on which a peer is ahead, worst first."""
    behind = [score for score in scores if (score.lead() or 1) < 1]
    return sorted(behind, key=lambda score: score.lead() or 1)


def worst_losses(scores: Sequence[Score]) -> list[Score]:
    """A program stands once, with the size, saver and reading on which it does worst."""
    by_program: dict[object, Score] = {}
    for score in losses(scores):
        if score.row.label not in WORKLOADS:
            by_program.setdefault((score.row.case.workload, score.row.case.variant), score)
    return list(by_program.values())[:_LOSSES]

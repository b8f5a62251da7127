"""The lifecycle's table is complete, and the guide shows the same one."""

from pathlib import Path

from yaab._thread.lifecycle import TABLE, Action, Call, Refusal, Situation

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"
COLUMNS = {
    "unknown": Situation.UNKNOWN,
    "done": Situation.DONE,
    "failed or cancelled": Situation.BROKEN_OFF,
    "abandoned": Situation.ABANDONED,
    "paused": Situation.ASKING,
    "running": Situation.RUNNING,
}
ROWS = {
    "no inputs": Call.CONTINUE,
    "other inputs, even `{}`": Call.START,
    "other inputs with `multi_turn`": Call.NEXT_TURN,
    "`resume=`": Call.RESUME,
    "`answers=`": Call.ANSWER,
}
WORDS = {
    Action.NEW_RUN: {"new run"},
    Action.GO_ON: {"continues"},
    Action.TAKE_ANSWERS: {"continues"},
    Action.REPORT: {"the stored result", "the open questions"},
}


def table_in_the_guide():
    [table] = [part for part in GUIDE.read_text().split("\n\n") if part.startswith("| call |")]
    heading, _, *rows = [line.strip("| ").split(" | ") for line in table.splitlines()]
    cells = {}
    for call, *row in rows:
        meant = None
        for column, cell in zip(heading[1:], row, strict=True):
            meant = cells[COLUMNS[column], ROWS[call]] = meant if cell == "same" else cell
    return cells


def test_every_call_has_a_verdict_in_every_situation():
    assert {situation: set(row) for situation, row in TABLE.items()} == {
        situation: set(Call) for situation in Situation
    }


def test_only_a_restart_drops_an_open_question():
    for situation in (each for each in Situation if "ASKING" in each.name):
        new_runs = [call for call, verdict in TABLE[situation].items() if verdict is Action.NEW_RUN]
        assert new_runs == [Call.RESTART]


def test_the_guide_gives_the_same_verdicts():
    cells = table_in_the_guide()
    assert len(cells) == len(COLUMNS) * len(ROWS)
    for (situation, call), cell in cells.items():
        verdict = TABLE[situation][call]
        words = {f"`{verdict.error.__name__}`"} if type(verdict) is Refusal else WORDS[verdict]
        assert cell in words, (situation, call)

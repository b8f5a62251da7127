"""Random calls, answers, edits, cancellations and crashes on one thread break no rule."""

from collections import Counter

import pytest

from tests.safety.caller import Caller
from tests.torture.sizes import SEED, size
from yaab.graph import MemorySaver

pytestmark = pytest.mark.timeout(size(300, 7200))

CALLS = 20
#: What the long form, and the short one on its usual seed, must come across.
CASES = [
    *("done", "paused", "failed", "cancelled", "abandoned", "refusal", "next turn"),
    *("InvalidUpdateError", "StepLimitError", "CancelledError", "bad answer", "correction"),
    "question that drifted",
    "answer by key to another value",
    "answer in new words after an edit",
]


def play(name, count, *savers):
    reached = Counter()
    for number in range(count):
        caller = Caller(f"{SEED} {name} {number}", *savers)
        caller.play(CALLS)
        reached += caller.ledger.reached
    return reached


def test_in_memory():
    reached = play("memory", size(60, 5000), MemorySaver())
    assert SEED != "0" or [case for case in CASES if not reached[case]] == []


def test_with_crashes(place):
    count = size(40, 2000) if place.kind == "sqlite" else size(6, 500)
    with place.open() as saver, place.open() as observer:
        assert play(place.kind, count, saver, observer)["abandoned"]

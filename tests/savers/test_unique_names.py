"""The names of runs and the ids of questions never come again."""

import re
from itertools import count

from yaab._storage import owner


def test_words_differ_while_the_clock_stands_still(monkeypatch):
    monkeypatch.setattr(owner, "time_ns", lambda: 1)
    words = {owner.unique_word() for _ in range(100)}
    assert len(words) == 100
    assert all(re.fullmatch("[0-9a-f]{16}", word) for word in words)


def test_words_differ_between_copies_of_one_process(monkeypatch):
    monkeypatch.setattr(owner, "time_ns", count().__next__)
    words = set()
    for _ in range(2):
        monkeypatch.setattr(owner, "_serials", count())
        words.add(owner.unique_word())
    assert len(words) == 2

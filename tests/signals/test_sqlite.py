"""The file that carries wake-ups beside a SQLite database."""

from pathlib import Path

import pytest

from tests.signals.hearing import assert_reaches, listening, pass_marker
from tests.waiting import until
from yaab._storage.backends.sqlite import saver
from yaab._storage.backends.sqlite import signals as backend


@pytest.fixture
def place(new_place):
    return new_place("sqlite")


@pytest.fixture
def file(place):
    return Path(f"{place.arguments[0]}-signals")


def test_only_a_listener_makes_it_and_with_the_mode_of_the_database(place, signals_at, file):
    with place.open() as announcing:
        announcing.storage.signals.announce("work")
    assert not file.exists()
    Path(place.arguments[0]).chmod(0o660)
    listening(signals_at(place))
    assert file.stat().st_mode & 0o777 == 0o660


def test_it_works_on_the_reference_connector(place, signals_at, monkeypatch):
    monkeypatch.setattr(saver, "native_is_safe", lambda: False)
    assert_reaches(signals_at(place), signals_at(place))


def test_it_is_emptied_when_it_is_long_and_then_everyone_is_woken(place, signals_at, file):
    sender, receiver = signals_at(place), signals_at(place)
    [ear] = listening(receiver, "work")
    with file.open("ab") as stream:
        stream.write(b"\xff" * backend.MAX_BYTES + b"\n")
    until(lambda: receiver._channel._size > backend.MAX_BYTES)
    assert ear.count == 0
    sender.announce("something else")
    until(lambda: ear.count)
    pass_marker(sender, receiver)
    assert file.stat().st_size < 1000


def test_it_may_be_deleted(place, signals_at, file):
    sender, receiver = signals_at(place), signals_at(place)
    [ear] = listening(receiver, "work")
    file.unlink()
    until(lambda: ear.count >= 2)  # For the loss, and for the new start.
    assert_reaches(sender, receiver)

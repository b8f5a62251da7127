"""Announcements cross processes in the same way on each durable store."""

import multiprocessing
import os
import signal

from tests.processes import run_python
from tests.signals.hearing import Ear, hears, listeners, listening, pass_marker
from tests.waiting import PATIENCE, until
from yaab._storage.broadcast import listener
from yaab.graph import MemorySaver

ODD_TOPICS = ["", "two words\n'quoted' \0 {braces}", "\ud800 é 🦉", "long" * 100_000]


def answer_each(parent, place):
    with place.open() as saver:
        signals = saver.storage.signals
        ears = listening(signals, *ODD_TOPICS)
        parent.tell()
        until(lambda: all(ear.count for ear in ears))
        signals.announce("answer")


def test_topics_of_any_text_reach_another_process_whose_answer_outlives_its_saver(
    place, signals_at, spawn
):
    signals = signals_at(place)
    [answer] = listening(signals, "answer")
    spawn(answer_each, place).hear()
    for topic in ODD_TOPICS:
        signals.announce(topic)
    until(lambda: answer.count)


def test_a_flood_travels_in_few_messages_and_wakes_only_its_topics_once(place, signals_at):
    sender, receiver = signals_at(place), signals_at(place)
    topics = [f"events {number}" for number in range(5000)]
    own, others = listening(sender, *topics), listening(receiver, *topics, "quiet")
    messages, send = [], sender._channel.send
    sender._channel.send = lambda batch: (messages.extend(batch), send(batch))
    for topic in topics:
        sender.announce(topic)
    pass_marker(sender, receiver)
    pass_marker(receiver, sender)
    assert [ear.count for ear in own] == [1] * 5000
    assert [ear.count for ear in others] == [1] * 5000 + [0]
    assert len(messages) < 1000


def test_stores_on_one_server_do_not_wake_each_other(place, new_place, signals_at):
    receiver, neighbour = signals_at(place), signals_at(elsewhere := new_place(place.kind))
    [ear] = listening(receiver, "work")
    [theirs] = listening(neighbour, "work")
    signals_at(elsewhere).announce("work")
    until(lambda: theirs.count)
    pass_marker(signals_at(place), receiver)
    assert ear.count == 0


def test_the_listener_runs_only_while_it_is_wanted(place, monkeypatch):
    monkeypatch.setattr(listener, "LINGER_SECONDS", 0)
    monkeypatch.setattr(listener, "_TICK", 0.01)
    others = listeners()
    with place.open() as saver:
        signals = saver.storage.signals
        signals.announce("work")
        assert listeners() <= others
        ear = Ear(signals, "work")
        until(lambda: ear.count)
        assert hears(signals)
        ear.unsubscribe()
        until(lambda: listeners() <= others)
        assert signals.poll_seconds == 0.1
        ear = Ear(signals, "work")
        until(lambda: ear.count)
    until(lambda: listeners() <= others)
    signals.announce("work")
    Ear(signals, "work")
    assert listeners() <= others


AT_EXIT = """
import atexit
import yaab.graph
saver = yaab.graph.{place.saver_class}(*{place.arguments!r}, **{place.options!r})
atexit.register(lambda: saver.storage.signals.announce("from atexit"))
saver.storage.signals.subscribe("never", lambda: None)
saver.storage.signals.announce("from the last line")
"""


def announce_and_end(parent, place):
    announce_and_end.saver = place.open()
    announce_and_end.saver.storage.signals.announce("from multiprocessing")


def test_what_is_announced_just_before_the_exit_goes_out(place, signals_at, spawn):
    ears = listening(signals_at(place), "from atexit", "from the last line", "from multiprocessing")
    spawn(announce_and_end, place)
    run_python(AT_EXIT.format(place=place))
    until(lambda: all(ear.count for ear in ears))


def talk_across_a_fork(parent, place):
    signals = place.open().storage.signals
    listening(signals)
    to_child, to_parent = multiprocessing.Pipe()
    if not (pid := os.fork()):
        try:
            signal.alarm(PATIENCE)
            [ear] = listening(signals, "down")
            to_parent.send(None)
            until(lambda: ear.count)
            to_parent.recv()
            signals.announce("up")
            to_parent.recv()
            os._exit(0)
        finally:
            os._exit(1)
    to_child.recv()
    signals.announce("down")
    pass_marker(place.open().storage.signals, signals)
    ear = Ear(signals, "up")
    to_child.send(None)
    until(lambda: ear.count)
    to_child.send(None)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_both_sides_of_a_fork_hear_each_other(place, spawn):
    assert spawn(talk_across_a_fork, place).hear() == 0


UNDER_GEVENT = """
import yaab.graph, yaab._storage.broadcast.signals
import gevent.monkey
gevent.monkey.patch_all()
import os
from types import SimpleNamespace
from tests.signals.hearing import Ear, assert_reaches, listening
from tests.waiting import until
from yaab._storage.signals import Alarm

def open_signals():
    return yaab.graph.{place.saver_class}(*{place.arguments!r}, **{place.options!r}).storage.signals

sender, receiver = open_signals(), open_signals()
[ear] = listening(receiver, "work")
receiver.poll_seconds = 600
with Alarm(receiver, "work") as alarm:
    gevent.spawn(sender.announce, "work")
    alarm.wait().block(SimpleNamespace(stop=None, check=lambda: None))
print(ear.count, flush=True)

if not (pid := os.fork()):
    assert_reaches(sender, receiver)
    os._exit(0)
print(os.waitpid(pid, 0)[1])
ear = Ear(receiver, "work")
until(lambda: sender.announce("work") or ear.count)
"""


def test_under_gevent_nobody_holds_up_the_others_and_a_fork_is_survived(place):
    assert run_python(UNDER_GEVENT.format(place=place)) == "1\n0\n"


def test_a_subscriber_that_raises_harms_nobody(caplog):
    signals = MemorySaver().storage.signals
    signals.subscribe("work", lambda: 1 / 0)
    ear = Ear(signals, "work")
    signals.announce("work")
    assert ear.count == 1
    assert "ZeroDivisionError" in caplog.text

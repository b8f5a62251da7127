"""Subscribers that count their wake-ups."""

import threading

from tests.waiting import until


class Ear:
    def __init__(self, signals, topic):
        self.count = 0
        self.unsubscribe = signals.subscribe(topic, self._ring)

    def _ring(self):
        self.count += 1


def hears(signals):
    return signals.poll_seconds == 1.0


def listening(signals, *topics):
    """An Ear for each topic, made after the listener has connected and has woken everyone."""
    was_hearing = hears(signals)
    first = Ear(signals, "first")
    until(lambda: hears(signals) and (first.count or was_hearing))
    first.unsubscribe()
    return [Ear(signals, topic) for topic in topics]


def pass_marker(sender, receiver):
    """Returns when the receiver has dealt with all that the sender announced before."""
    for topic in ("marker", "second marker"):  # The first may share a message with earlier topics.
        ear = Ear(receiver, topic)
        sender.announce(topic)
        until(lambda ear=ear: ear.count)
        ear.unsubscribe()


def assert_reaches(sender, receiver):
    [ear] = listening(receiver, "news")
    sender.announce("news")
    until(lambda: ear.count)


def listeners():
    return {thread for thread in threading.enumerate() if thread.name == "yaab-listener"}

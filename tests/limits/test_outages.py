"""Limits while their store is out of reach."""

from threading import Event

from tests.waiting import PATIENCE
from yaab._storage.clock import ServerClock
from yaab._storage.shares.broker import Broker
from yaab._storage.shares.gate import Ticket
from yaab.exceptions import StorageError
from yaab.graph import Limit, MemorySaver


def test_an_outage_before_the_clock_was_ever_read_fails_each_request_and_hangs_none():
    def refuse(*_):
        raise StorageError("out of reach")

    storage = MemorySaver().storage
    broker = Broker(storage.cells, ServerClock(storage.signals, refuse), storage.signals, 30)
    for _ in range(3):
        has_rung = Event()
        ticket = broker.request(Ticket(Limit("api", concurrency=1), has_rung.set))
        assert has_rung.wait(PATIENCE)
        assert isinstance(ticket.error, StorageError)
        broker.release(ticket)

"""The OS threads that sync code runs on, and how they wake each other.

Under gevent they are greenlets. It may patch the standard library after this module is imported,
so `threading.Thread` is looked up each time.
"""

import os
import sys
import threading
from _queue import Empty, SimpleQueue
from asyncio import CancelledError
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Final, Protocol

_IDLE_SECONDS: Final = 5.0


class Bell(Protocol):
    """Made by the one who waits. Any OS thread may ring it, and so may a finalizer."""

    def ring(self) -> None: ...

    def wait(self, seconds: float = 60) -> bool:
        """Whether it has rung since the last wait."""


class _ThreadBell(SimpleQueue[None]):
    """It waits only on what is written in C, which Ctrl-C cannot leave half locked."""

    __slots__ = ()

    def ring(self) -> None:
        self.put(None)

    def wait(self, seconds: float = 60) -> bool:
        try:
            self.get(timeout=seconds)
        except Empty:
            return False
        return True


class _GreenletBell:
    def __init__(self) -> None:
        self._hub = sys.modules["gevent"].get_hub()
        self._rung = sys.modules["gevent.event"].Event()

    def ring(self) -> None:
        if (loop := self._hub.loop) is not None:
            loop.run_callback_threadsafe(self._rung.set)

    def wait(self, seconds: float = 60) -> bool:
        has_rung: bool = self._rung.wait(seconds)
        self._rung.clear()
        return has_rung


def _gevent_monkey() -> Any:
    """gevent's module of that name, if it has made threads into greenlets."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey if monkey is not None and monkey.is_module_patched("threading") else None


def new_bell() -> Bell:
    return _ThreadBell() if _gevent_monkey() is None else _GreenletBell()


def start_os_thread(target: Callable[[], object], name: str) -> None:
    """A real one, even under gevent."""
    if (monkey := _gevent_monkey()) is None:
        threading.Thread(target=target, name=name, daemon=True).start()
    else:
        monkey.get_original("_thread", "start_new_thread")(target, ())


class Stopped(CancelledError):
    """Stops a run's tasks after `Run.stop`. The call then raises the reason that was given."""


class Stop:
    """Asks work to stop, from any OS thread. The first reason stands."""

    __slots__ = ("listeners", "reasons")

    def __init__(self) -> None:
        self.reasons: list[BaseException] = []
        #: As keys, what is called when it is set. They must not wait.
        self.listeners: dict[Callable[[], object], None] = {}

    def set(self, reason: BaseException) -> None:
        self.reasons.append(reason)
        for listener in self.listeners.copy():
            listener()

    def check(self) -> None:
        if self.reasons:
            raise self.reasons[0]


def sleep_unless(stops: list[Stop], seconds: float) -> None:
    """Raises the reason of the first of `stops` to be set."""
    bell = new_bell()
    try:
        for stop in stops:
            stop.listeners[bell.ring] = None
            stop.check()
        bell.wait(seconds)
    finally:
        for stop in stops:
            stop.listeners.pop(bell.ring, None)
    for stop in stops:
        stop.check()


Job = Callable[[], Any]

#: Where each idle thread takes its next job from. The last to finish is the first to be used.
_idle: dict[Bell, list[Job]] = {}
os.register_at_fork(after_in_child=_idle.clear)


def spawn(job: Job) -> None:
    """Have an idle thread do `job`, or else a new one. `job` must not raise.

    There is no limit, since nodes may wait for each other, and would then never leave a queue.
    If `job` returns a function, that is called once the thread counts as idle. So whoever it wakes
    finds this thread for the next job, with its caches warm.
    """
    try:
        bell, jobs = _idle.popitem()
    except KeyError:
        threading.Thread(target=_serve, args=([job],), name="yaab-node", daemon=True).start()
    else:
        jobs.append(job)
        bell.ring()


def _serve(jobs: list[Job]) -> None:
    bell = new_bell()
    while True:
        if jobs:
            last_words = jobs.pop()()
            _idle[bell] = jobs
            if last_words is not None:
                last_words()
                del last_words
        if not bell.wait(_IDLE_SECONDS) and _idle.pop(bell, None) is not None:
            return


def submit(post: Callable[[Job], object], call: Callable[[], object]) -> Future[None]:
    """Have `call` made wherever `post` takes its jobs."""
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def job() -> None:
        if done.done():
            return
        try:
            call()
        except BaseException as error:
            done.set_exception(error)
        else:
            done.set_result(None)

    post(job)
    return done

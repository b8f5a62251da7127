"""What a sync caller has going on elsewhere: on the shared event loop, or on other OS threads.

Ctrl-C can land anywhere in the caller's half of this, so each of those methods may be called again.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from typing import Any, Final

from .loops import SharedLoop, shared_loop
from .threads import Job, Stop, new_bell, spawn

POLL_SECONDS: Final = 0.01
_STUCK_SECONDS: Final = 0.5


class Errand:
    """While the caller waits for it, it does the jobs that are posted to it."""

    def __init__(self) -> None:
        self._bell = new_bell()
        self._jobs: deque[Job] = deque()
        self._patience = _STUCK_SECONDS
        self.result: Any = None
        self.error: BaseException | None = None

    def start(self) -> None:
        raise NotImplementedError

    def cancel(self, reason: BaseException) -> None:
        """From any OS thread. It does not wait."""
        raise NotImplementedError

    def is_over(self) -> bool:
        raise NotImplementedError

    def post(self, job: Job) -> None:
        """Have the caller's OS thread call `job`. If Ctrl-C comes then, it is called again."""
        self._jobs.append(job)
        self._bell.ring()

    def wait(self) -> None:
        while self._jobs or not self.is_over():
            if self._jobs:
                self._jobs[0]()
                self._jobs.popleft()
            elif not self._bell.wait(self._patience):
                self._while_waiting()

    def inherit(self) -> None:
        """Wait on this OS thread, for a caller who has left."""
        self._bell = new_bell()
        self.wait()

    def _while_waiting(self) -> None:
        pass


class OnLoop(Errand):
    """Awaits what `meet` makes of this errand, on the shared event loop."""

    def __init__(self, meet: Callable[[Errand], Awaitable[Any]]) -> None:
        super().__init__()
        self._meet: Any = meet
        self._variables = copy_context()
        self._shared = shared_loop()
        #: By depth, whether that loop got to it before the caller gave that loop up.
        self._is_taken: dict[int, bool] = {}
        self._task: asyncio.Task[None] | None = None
        self._is_cancelled = self._was_told = self._is_over = False

    def start(self) -> None:
        self._shared.loop.call_soon_threadsafe(self._begin, self._shared)

    def cancel(self, reason: BaseException) -> None:
        self._is_cancelled = True
        self.start()

    def is_over(self) -> bool:
        return self._is_over

    def _while_waiting(self) -> None:
        # The node that blocks the loop may be waiting for this very call.
        shared = self._shared
        if self._task is None and shared.is_waiting_for_a_thread():
            deeper = shared_loop(shared.depth + 1)
            if not self._is_taken.setdefault(shared.depth, False):
                self._shared = deeper
                self.start()

    def _begin(self, shared: SharedLoop) -> None:
        if not self._is_taken.setdefault(shared.depth, True):
            return
        if self._task is None:
            self._task = shared.loop.create_task(self._run(), context=self._variables)
        if self._is_cancelled:  # After its first step, so that it gets to clean up.
            shared.loop.call_soon(self._cancel_task)

    def _cancel_task(self) -> None:
        if self._task is not None and not self._was_told:
            self._was_told = True
            self._task.cancel()

    async def _run(self) -> None:
        meet, self._meet = self._meet, None
        try:
            self.result = await meet(self)
        except BaseException as error:
            self.error = error
        self._is_over = True
        self._bell.ring()


class OnThreads(Errand):
    """Calls each of `workers` on an OS thread of its own, with this errand.

    `on_abort` hears of a cancellation first, and `poll` is called now and then.
    """

    def __init__(
        self,
        workers: list[Callable[["OnThreads"], object]],
        on_abort: Callable[[BaseException], None],
        poll: Job | None,
    ) -> None:
        super().__init__()
        self.stop = Stop()
        self._workers = workers
        self._on_abort = on_abort
        self._poll = poll
        self._patience = _STUCK_SECONDS if poll is None else POLL_SECONDS
        #: By worker, whether it started before it was cancelled.
        self._has_started: dict[int, bool] = {}
        self._unfinished = set(range(len(workers)))

    def start(self) -> None:
        for index in range(len(self._workers)):
            spawn(partial(copy_context().run, self._work, index))

    def cancel(self, reason: BaseException) -> None:
        if self.error is None:
            self.error = reason
        self._on_abort(self.error)
        self.stop.set(asyncio.CancelledError())
        for index in range(len(self._workers)):
            if not self._has_started.setdefault(index, False):
                self._unfinished.discard(index)
        self._bell.ring()

    def is_over(self) -> bool:
        return not self._unfinished

    def _while_waiting(self) -> None:
        if self._poll is not None:
            self._poll()

    def _work(self, index: int) -> None:
        if self._has_started.setdefault(index, True):
            try:
                self._workers[index](self)
            except BaseException as error:
                self.cancel(error)
            self._unfinished.discard(index)
            self._bell.ring()

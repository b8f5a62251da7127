"""What a workload is given for one repeat, and how it checks its results."""

import pkgutil
import reprlib
import uuid
from collections.abc import Callable, Coroutine
from dataclasses import replace

from benchmarks.contenders import OURS
from benchmarks.job import Job
from benchmarks.libraries import App, Library, Setup, State
from benchmarks.meter import Meter
from benchmarks.stores import StoreKind


class WrongResultError(Exception):
    """A contender computed or stored something other than what the workload should give."""


class Trial:
    def __init__(self, job: Job, setup: Setup, meter: Meter, warm_up: bool) -> None:
        self._adapter: Callable[[Setup], Library] = pkgutil.resolve_name(
            f"benchmarks.libraries.{job.adapter}"
        )
        self._near_address = job.address if job.network else setup.address
        self.setup = setup
        self.meter = meter
        self.size = job.warm_up_size if warm_up else job.size
        self.is_small = warm_up or job.quick
        self.variant = job.variant
        self.warm_up = warm_up
        self.open()

    @property
    def is_ours(self) -> bool:
        return self.setup.contender is OURS

    def open(self) -> None:
        """Make `library` one with a new saver. `setup.cleanup` closes it."""
        self.library = self._adapter(self.setup)

    def another_library(self) -> Library:
        """One whose saver shares only the store with `library`, and never goes through a relay."""
        if self.setup.store is StoreKind.MEMORY:
            return self.library
        return self._adapter(replace(self.setup, address=self._near_address))

    def verify(self, app: App, thread: str, state: State, expected: State, steps: int) -> None:
        expect("the returned state", state, expected)
        self.verify_saved(app, thread, expected, steps)

    def verify_items(self, app: App, thread: str, state: State, key: str, items: range) -> None:
        """The order in which siblings' items land is each library's own business."""
        expect("the returned items", sorted(state[key]), list(items))
        self.verify_saved(app, thread, {key: state[key]}, steps=1)

    def verify_saved(self, app: App, thread: str, expected: State, steps: int) -> None:
        expect("the saved state", app.saved_state(thread), expected)
        # Loading a whole history at full size would take longer than writing it did.
        if self.warm_up and (count := app.count_checkpoints(thread)) < steps:
            raise WrongResultError(f"{steps} steps left only {count} checkpoints")


Checks = Callable[[], None]
SyncWorkload = Callable[[Trial], None]
# An async workload returns its checks, which call sync methods, to be run outside the loop.
AsyncWorkload = Callable[[Trial], Coroutine[None, None, Checks]]


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise WrongResultError(f"{what} is {reprlib.repr(actual)}, not {reprlib.repr(expected)}")


def new_threads(count: int) -> list[str]:
    """Ids that no earlier repeat on the same server has used."""
    prefix = uuid.uuid4().hex[:8]
    return [f"{prefix}-{index}" for index in range(count)]

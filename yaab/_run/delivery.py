"""What a call knows of its thread's inbox and of the store's time."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final

from .._needs import Need, Work
from .._storage.loading import Checkpoint, newest
from .._storage.mailbox import Mail, Plan
from .._storage.storage import Storage
from .._thread.letters import INPUTS, REQUESTS, Letter, live_letters, read_letters
from .._thread.snapshot import Snapshot
from .._thread.waits import earliest_deadline, open_waits
from .._values import Overwrite
from ..exceptions import StorageError
from .progress import Progress

if TYPE_CHECKING:
    from .._program.limit import Limit
    from .._storage.shares.gate import Ticket

#: A long call has letters that are done with removed in batches of this many.
SPENT_BATCH: Final = 32


class Delivery:
    """Fetch the letters before the snapshot is read. A letter that is missing is then only late."""

    #: The request that a worker is starting with this call.
    job: Letter | None = None
    #: Whether a worker has taken the thread from the agenda, and will put it back.
    is_attended = False
    #: Whether the call has come as far as its claim.
    has_claimed = False
    #: The limit that the run was parked for, if that is why the worker continues it.
    awaited: "Limit | None" = None

    def __init__(self, storage: Storage, thread_id: str) -> None:
        self.storage = storage
        self.thread_id = thread_id
        self.letters: list[Letter] = []
        self.version: int | None = None
        self.now = 0
        #: What the worker has got for the call, until the run takes it.
        self.shares: dict[Limit, Ticket] = {}
        #: Those of the job's inputs that the schema lacks. Other code may want them.
        self.set_aside: dict[str, Any] = {}
        self._last = 0
        self._nudged_for: int | None = None

    def add(self, mail: Mail) -> None:
        """Siblings may have fetched the same letters."""
        self.version = mail.version
        if entries := [entry for entry in mail.entries if entry.position > self._last]:
            self._last = entries[-1].position
            self.letters = [*self.letters, *read_letters(entries)]

    def forget_letters(self) -> None:
        """Have the next fetch read the whole inbox."""
        self.letters, self._last = [], 0

    def peek(self) -> Need:
        """Gives what `add` takes."""
        return self.storage.mailbox.peek(self.thread_id, self._last)

    def fetch(self) -> Work[None]:
        if self.storage.has_mailbox:
            self.add((yield self.peek()))

    def read_clock(self) -> Work[int]:
        if need := self.storage.clock.refresh():
            yield need
        self.now = self.storage.clock.now()
        return self.now

    def load(self) -> Work[Checkpoint | None]:
        segment = self.storage.journal(self.thread_id, "sync").read()
        if isinstance(segment, Need):
            segment = yield segment
        return newest(self.thread_id, segment)

    def load_outline(self) -> Work[Checkpoint | None]:
        """For one who needs the thread's state at most to run it. It may then read far less."""
        return self.storage.journal(self.thread_id, "sync").load_outline()

    def live(self, snapshot: Snapshot) -> list[Letter]:
        return live_letters(snapshot, self.letters)

    def has_requests(self, snapshot: Snapshot) -> bool:
        return any(letter.kind in REQUESTS for letter in self.live(snapshot))

    def pop_spent(self, snapshot: Snapshot, at_least: int = 1) -> list[int]:
        """The positions of letters that are done with, for the caller to have removed."""
        live = self.live(snapshot)
        if len(self.letters) - len(live) < at_least:
            return []
        kept = {letter.position for letter in live}
        spent = [letter.position for letter in self.letters if letter.position not in kept]
        self.letters = live
        return spent

    def remove(self, positions: list[int]) -> Work[None]:
        if positions:
            yield self.plan("", "", None, None, positions)

    def nudge(self, snapshot: Snapshot, due: int, *, again: bool = False) -> Work[None]:
        """Have a worker look at the thread by `due`. Being too early does no harm."""
        if self.is_attended or "graph" not in snapshot or not self.storage.has_mailbox:
            return
        if again or self._nudged_for is None or due < self._nudged_for:
            yield self.plan(snapshot["graph"], snapshot.get("lane", ""), due, None, [])
            self._nudged_for = due
            self.storage.signals.announce(work_topic(snapshot["graph"]))

    def mark_claim(self, snapshot: Snapshot) -> None:
        """Record which request the run is for, and whether others wait behind it."""
        self.has_claimed = True
        if (job := self.job) is not None and job.kind == INPUTS:
            snapshot.setdefault("inbox", {})["started"] = snapshot["request"] = job.position
            if job.body["lane"]:
                snapshot["lane"] = job.body["lane"]
            if "limit" in job.body:
                snapshot["limit"] = job.body["limit"]
            for key, value in self.set_aside.items():
                values = snapshot.setdefault("set_aside", {}).setdefault(key, [])
                values.append(value.value if type(value) is Overwrite and not values else value)
        for letter in self.letters:  # Its sender has put them in the thread's row.
            if "labels" in letter.body:
                snapshot["labels"] = letter.body["labels"] | snapshot.get("labels", {})
        if self.has_requests(snapshot):
            snapshot.setdefault("posted", "yes")
        else:
            snapshot.pop("posted", None)

    def after_claim(self, snapshot: Snapshot, progress: Progress | None) -> Work[None]:
        """A thread at rest may be off the agenda, as nothing could happen to it by itself."""
        waits = open_waits(progress.tasks) if progress else []
        # A message may have come since the fetch, and a worker have found nothing to do for it.
        if "posted" in snapshot or any("topic" in placed.wait for placed in waits):
            yield from self.nudge(snapshot, self.now)
        elif (due := earliest_deadline(waits)) is not None:
            yield from self.nudge(snapshot, due)

    def after_run(self, snapshot: Snapshot) -> Work[None]:
        """The run's last record is stored. A worker does all this, and more, by itself."""
        if self.is_attended:
            return
        with suppress(StorageError):  # The call has succeeded, and this only saves others time.
            yield from self.remove(self.pop_spent(snapshot))
            if "posted" in snapshot:
                yield from self.nudge(snapshot, self.now, again=True)
        if "inbox" in snapshot:
            self.announce_stop()

    def plan(
        self, graph: str, lane: str, due: int | None, version: int | None, remove: list[int]
    ) -> Need:
        return self.storage.mailbox.plan(Plan(self.thread_id, graph, lane, due, version, remove))

    def amend(self, stored: Checkpoint, note: dict[str, Any]) -> Work[bool]:
        """Add a note to a thread that nobody is running. False if it has changed since `stored`."""
        is_added: bool = yield self.storage.calling(self.storage.amend, stored, note)
        return is_added

    def release_shares(self) -> None:
        self.awaited = None
        while self.shares:
            self.storage.shares.release(self.shares.popitem()[1])

    def announce_stop(self) -> None:
        self.storage.signals.announce(thread_topic(self.thread_id))


def work_topic(graph: str) -> str:
    return f"work {graph}"


def thread_topic(thread_id: str) -> str:
    return f"thread {thread_id}"

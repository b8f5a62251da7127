"""Finds what is wrong with a damaged thread, and what is left of it."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._layout import name_of, parent_of
from .._storage.frames import is_base, stamp_of
from .._storage.loading import replay
from .._storage.records import RecordReader
from .._stores import Store
from ..exceptions import CorruptCheckpointError


@dataclass
class Survey:
    thread_id: str
    problems: list[str] = field(default_factory=list)
    #: The runs of frames that replay, oldest first, and whether anything is lost before each.
    parts: list[tuple[list[bytes], bool]] = field(default_factory=list)
    readable: set[int] = field(default_factory=set)

    def step_ranges(self) -> list[list[int]]:
        ranges: list[list[int]] = []
        for step in sorted(self.readable):
            if ranges and ranges[-1][1] == step - 1:
                ranges[-1][1] = step
            else:
                ranges.append([step, step])
        return ranges


def survey(store: Store, thread_id: str) -> Survey:
    found = Survey(thread_id)
    try:
        _, _, head, _ = store.read(thread_id) or ([], 0, 0, 0)
        chains = list(_chains_backwards(store, thread_id))[::-1] if head else []
    except CorruptCheckpointError:
        return found
    # The name that the next chain must have as its parent. None after damage.
    expected: int | None = 0
    where = "at the start"
    for chain in chains:
        length, problem = _sound_part(thread_id, chain)
        if length and expected not in (None, parent_of(chain[0])):
            found.problems.append(f"{where}: a record is missing")
        if length:
            found.parts.append((chain[:length], expected != parent_of(chain[0])))
            steps = [stamp_of(thread_id, frame).step for frame in chain[:length]]
            found.readable.update(steps)
            where = f"after step {steps[-1]}"
        if problem:
            found.problems.append(f"{where}: {problem}")
        expected = None if problem else name_of(chain[-1])
    if expected not in (None, head):
        found.problems.append(f"{where}: the newest records are missing")
    return found


def problem_in(error: CorruptCheckpointError, thread_id: str) -> str:
    return str(error).removeprefix(f"thread {thread_id!r}: ")


def _chains_backwards(store: Store, thread_id: str) -> Iterator[list[bytes]]:
    number = None
    while number is None or number > 0:
        frames, first, _, _ = store.read(thread_id, number) or ([], 0, 0, 0)
        if frames:
            yield frames
            number = 0 if is_base(frames[0]) else first - 1
        elif number:
            number -= 1
        else:
            # With its newest record gone, Redis does not say how many a thread has.
            number = bisect_left(
                range(1, 2**32), True, key=RecordReader(store, thread_id).is_absent
            )


def _sound_part(thread_id: str, chain: list[bytes]) -> tuple[int, str | None]:
    """How many of the frames replay, and what is wrong with the next."""

    def problem_up_to(length: int) -> str | None:
        try:
            replay(thread_id, (chain[:length], 0, 0, 0))
        except CorruptCheckpointError as error:
            return problem_in(error, thread_id)
        return None

    if (problem := problem_up_to(len(chain))) is None:
        return len(chain), None
    lengths = range(1, len(chain))
    return bisect_left(lengths, True, key=lambda n: problem_up_to(n) is not None), problem

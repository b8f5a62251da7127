"""Loads all of a thread at once."""

from typing import Any

from .._core import engine
from .._layout import is_full
from .._stores import Segment, Store
from ..exceptions import CorruptCheckpointError
from .frames import is_progress, stamp_of
from .loading import newest, replay
from .records import RecordReader, ThreadGone
from .upstream import upstream_checkpoints


def read_whole(store: Store, thread_id: str) -> Segment | None:
    """All of a thread's own frames, in one segment. They are not checked."""
    while True:
        records = RecordReader(store, thread_id)
        try:
            last, head = records.last(), records.head
            chains = [chain for _, chain in records.chains(last)]
        except ThreadGone:
            continue
        except CorruptCheckpointError:
            if records.is_gone():
                continue
            raise
        frames = [frame for chain in reversed(chains) for frame in chain]
        return (frames, last - len(frames) + 1, head, 0) if head else None


def load_history(store: Store, thread_id: str) -> list[tuple[int, dict[Any, Any]]]:
    """Each step's last snapshot, in the order of the steps."""
    whole = read_whole(store, thread_id)
    frames = whole[0] if whole else []
    snapshots = {}
    if whole is None or whole[1] == 1:
        for old in upstream_checkpoints(store, thread_id, None):
            snapshots[old.step] = old.snapshot()

    def keep(step: int, raw: Any) -> None:
        snapshots[step] = engine.materialize(raw)

    newest(thread_id, whole, keep)
    # Progress is not visited, so a step that ends with some is replayed on its own.
    if any(map(is_progress, frames)):
        endings = {stamp_of(thread_id, frame).step: index for index, frame in enumerate(frames)}
        for step, index in endings.items():
            if is_progress(frames[index]):
                chain = _chain_to(frames, index)
                snapshots[step] = replay(thread_id, (chain, 0, 0, 0)).snapshot()
    return sorted(snapshots.items())


def _chain_to(frames: list[bytes], index: int) -> list[bytes]:
    start = next(start for start in range(index, -1, -1) if is_full(frames[start]))
    return frames[start : index + 1]

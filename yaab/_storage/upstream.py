"""Reads the threads that upstream's savers stored."""

from collections.abc import Iterator

from .._stores import Store
from .loading import LOWEST_STEP, Checkpoint, newest


def upstream_checkpoints(
    store: Store, thread_id: str, last_step: int | None
) -> Iterator[Checkpoint]:
    """Newest first."""
    while last_step is None or last_step >= LOWEST_STEP:
        checkpoint = newest(thread_id, store.read_upstream(thread_id, last_step))
        if checkpoint is None:
            return
        yield checkpoint
        last_step = checkpoint.step - 1

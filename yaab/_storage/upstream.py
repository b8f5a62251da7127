"""Reads the threads that upstream's savers stored."""

from collections.abc import Iterator

from .._stores import Store
from .loading import LOWEST_STEP, Checkpoint, newest


def upstream_checkpoints(
    store: Store, thread_id: str, last_step: int | None
) -> Iterator[Checkpoint]:
    """Newest first. Only a database can hold any."""
    read = getattr(store, "read_upstream", None)
    while read is not None and (last_step is None or last_step >= LOWEST_STEP):
        checkpoint = newest(thread_id, read(thread_id, last_step))
        if checkpoint is None:
            return
        yield checkpoint
        last_step = checkpoint.step - 1

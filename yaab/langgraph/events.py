"""Makes the events that store LangGraph's checkpoints and writes."""

from collections.abc import Iterable, Mapping
from time import time_ns
from typing import Any, Final

from langgraph.checkpoint.base import WRITES_IDX_MAP, Checkpoint, CheckpointMetadata

from .._storage.langgraph_threads.layout import Event
from .._storage.langgraph_threads.sharing import Form
from .forms import Forms

#: The fields of a checkpoint that are stored under names of their own.
_APART: Final = ("id", "channel_values", "channel_versions", "updated_channels")


def checkpoint_event(
    forms: Forms,
    namespace: str,
    parent: str | None,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    unchanged: Mapping[str, Form],
) -> Event:
    """`unchanged` has the forms of the channels that need no dumping."""
    updated, run = checkpoint.get("updated_channels"), metadata.get("run_id")
    body = {
        "parent": parent,
        "run": None if run is None else str(run),
        "time": time_ns() // 1000,
        "versions": dict(checkpoint["channel_versions"]),
        "updated": None if updated is None else [*updated],
        "values": {
            channel: unchanged.get(channel) or forms.dump(value)
            for channel, value in checkpoint["channel_values"].items()
        },
        "metadata": forms.dump(metadata),
        "rest": forms.dump_open({k: v for k, v in checkpoint.items() if k not in _APART}),
    }
    return Event("checkpoint", namespace, str(checkpoint["id"]), body)


def writes_event(
    forms: Forms, namespace: str, id_: str, task: str, path: str, writes: Iterable[tuple[str, Any]]
) -> Event:
    stored = [
        [WRITES_IDX_MAP.get(channel, index), channel, forms.dump(value)]
        for index, (channel, value) in enumerate(writes)
    ]
    return Event("writes", namespace, id_, [str(task), path, stored])

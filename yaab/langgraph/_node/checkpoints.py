"""LangGraph's latest checkpoints and pending writes, as the snapshot of a node's task holds them.

The guest's part of the snapshot has, by namespace:

"graphs"  The latest checkpoint of each graph that is under way. "" is the outermost.
"writes"  By checkpoint and then by task, that task's path and its writes.

Interrupts and their answers are not in there. The thread's waits have them.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Final

from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata, PendingWrite

from .packing import Packed, Packer

ROOT: Final = ""
#: Joins the parts of a namespace, and a part's node and task id.
INSIDE: Final = "|"
OF_TASK: Final = ":"

_DELTA_COUNTERS: Final = "counters_since_delta_snapshot"
#: What LangGraph records for a task that wrote nothing.
_NOWHERE: Final = "__no_writes__"


class Checkpoints:
    """A view of `kept`, for as long as nothing else changes that."""

    def __init__(self, kept: dict[str, Any], packer: Packer) -> None:
        self._graphs: dict[str, Any] = kept["graphs"]
        self._writes: dict[str, Any] = kept["writes"]
        self._packer = packer

    def id_of(self, namespace: str) -> str | None:
        return self._graphs[namespace]["head"]["id"] if namespace in self._graphs else None

    def packed_values(self) -> dict[str, Packed]:
        values: dict[str, Packed] = self._graphs[ROOT]["values"]
        return values

    def load(self, namespace: str) -> tuple[Checkpoint, CheckpointMetadata]:
        graph, unpack = self._graphs[namespace], self._packer.unpack
        checkpoint = deepcopy(graph["head"]) | {"channel_values": unpack(graph["values"])}
        return checkpoint, unpack(graph["metadata"])

    def pending_writes(self, namespace: str) -> list[PendingWrite]:
        unpack = self._packer.unpack
        return [(task, channel, unpack(value)) for task, channel, value in self._pending(namespace)]

    def delta_history(self, namespace: str, channel: str) -> Any:
        history = self._graphs[namespace]["deltas"].get(channel, {"writes": []})
        writes = [(task, channel, self._packer.unpack(value)) for task, value in history["writes"]]
        seed = {"seed": self._packer.unpack(history["seed"])} if "seed" in history else {}
        return seed | {"writes": writes}

    def put(
        self, namespace: str, checkpoint: Checkpoint, metadata: Packed, changed: dict[str, Packed]
    ) -> None:
        """`changed` has the values that differ from the last checkpoint's."""
        last = self._graphs.get(namespace, {"values": {}, "deltas": {}})
        held = checkpoint["channel_values"]
        graph = {
            "head": deepcopy({k: v for k, v in checkpoint.items() if k != "channel_values"}),
            "metadata": metadata,
            "values": {k: v for k, v in last["values"].items() if k in held} | changed,
            "deltas": {
                k: self._history_after(namespace, last, k) for k in _replayed(metadata, held)
            },
        }
        self._writes.get(namespace, {}).pop(self.id_of(namespace), None)
        self._graphs[namespace] = graph

    def put_writes(
        self, namespace: str, checkpoint_id: str, task: str, path: str, writes: Sequence[Packed]
    ) -> None:
        self._writes.setdefault(namespace, {}).setdefault(checkpoint_id, {})[task] = [path, writes]

    def end_step(self, namespace: str) -> None:
        """Drop the graphs that its tasks ran. One that outlives its task is not named for it."""
        prefix = namespace and namespace + INSIDE
        for held in (self._graphs, self._writes):
            for inner in [n for n in held if n.startswith(prefix) and OF_TASK in n[len(prefix) :]]:
                del held[inner]

    def replace(self, channel: str, packed: Packed) -> None:
        """In the outermost graph, and so that no finished task undoes it."""
        graph = self._graphs[ROOT]
        graph["values"][channel] = packed
        graph["head"]["channel_versions"].setdefault(channel, 1)
        for _, writes in self._writes.get(ROOT, {}).get(self.id_of(ROOT), {}).values():
            # A task with no writes left would run again.
            writes[:] = [[_NOWHERE, None] if each[0] == channel else each for each in writes]

    def _pending(self, namespace: str) -> list[tuple[str, str, Packed]]:
        """In the order in which LangGraph applies them."""
        tasks = self._writes.get(namespace, {}).get(self.id_of(namespace), {})
        ordered = sorted(tasks, key=lambda task: (tasks[task][0], task))
        return [(task, channel, value) for task in ordered for channel, value in tasks[task][1]]

    def _history_after(self, namespace: str, last: dict[str, Any], channel: str) -> Any:
        """A DeltaChannel is rebuilt from its last whole value, and from all writes since."""
        history = last["deltas"].get(channel, {"writes": []})
        if channel in last["values"]:
            history = {"seed": last["values"][channel], "writes": []}
        new = [[task, value] for task, name, value in self._pending(namespace) if name == channel]
        return history | {"writes": history["writes"] + new}


def _replayed(metadata: Packed, held: dict[str, Any]) -> list[str]:
    return [channel for channel in metadata.get(_DELTA_COUNTERS, ()) if channel not in held]

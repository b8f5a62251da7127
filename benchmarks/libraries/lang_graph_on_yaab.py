"""LangGraph's own loop on our savers, and on a saver that does nothing as its floor."""

from copy import copy
from typing import Any, Self

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from benchmarks.libraries import Setup, lang_graph
from benchmarks.libraries.yaab_graph import open_saver
from yaab.langgraph import LangGraphSaver


class IdleSaver(BaseCheckpointSaver[int]):
    """Keeps a reference to each thread's newest checkpoint, since a chat must go on from there."""

    def __init__(self) -> None:
        super().__init__()
        self._newest: dict[str, CheckpointTuple] = {}

    def get_tuple(self, config: Any) -> CheckpointTuple | None:
        return self._newest.get(config["configurable"]["thread_id"])

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        thread = config["configurable"]["thread_id"]
        place = {"thread_id": thread, "checkpoint_ns": "", "checkpoint_id": checkpoint["id"]}
        newest = CheckpointTuple({"configurable": place}, checkpoint, metadata, None, [])
        self._newest[thread] = newest
        return newest.config

    def put_writes(self, *arguments: Any, **options: Any) -> None:
        """Nothing is kept for a crash."""

    async def aget_tuple(self, config: Any) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        return self.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(self, *arguments: Any, **options: Any) -> None:
        """Nothing is kept for a crash."""


class LangGraph(lang_graph.LangGraph):
    def describe(self) -> str:
        return f"LangGraph on LangGraphSaver, {super().describe()}"

    def open_saver(self, setup: Setup) -> Any:
        return LangGraphSaver(open_saver(setup))

    def with_idle_saver(self) -> Self | None:
        idle = copy(self)
        idle._saver = IdleSaver()
        return idle


class WithDeltas(LangGraph, lang_graph.WithDeltas):
    def with_idle_saver(self) -> None:
        """A DeltaChannel is rebuilt from its writes, so no saver can be idle under it."""

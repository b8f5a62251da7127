"""The checkpointer that LangGraph is given for one attempt of a node."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.constants import START
from langgraph.runtime import RunControl
from langgraph.types import Interrupt

from ..._run.hosting import Host
from ...exceptions import GraphBuildError, SerializationError
from .checkpoints import ROOT, Checkpoints
from .packing import Packed, Packer, pack_as_langgraph_does


class Raised(NamedTuple):
    """An interrupt, and the id of the innermost task that raised it."""

    interrupt: Interrupt
    task: str


class Reader(BaseCheckpointSaver[int]):
    """It has only the latest checkpoint of each namespace."""

    def __init__(self, checkpoints: Checkpoints) -> None:
        super().__init__()
        self._checkpoints = checkpoints

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return _tuple_in(self._checkpoints, config)


class Saver(BaseCheckpointSaver[int]):
    """A checkpoint is stored before LangGraph goes on. A task's writes are stored promptly.

    LangGraph calls it from several OS threads. `shared` has the keys whose values the parent gets.
    """

    def __init__(self, host: Host, packer: Packer, shared: list[str]) -> None:
        super().__init__()
        self._host, self._packer, self._shared = host, packer, shared
        #: Stops LangGraph after a step, once the run is stopping.
        self.control = RunControl()
        #: Those of the graphs that keep checkpoints here.
        self.namespaces: set[str] = set()
        self._superseded: set[str | None] = set()
        #: By namespace and checkpoint, and then by task, the answers taken in this attempt.
        self._answers: dict[tuple[str, str], dict[str, list[Any]]] = {}
        self.begin_pass()

    def begin_pass(self) -> None:
        """Forget how the tasks of LangGraph's last call ended."""
        self._raised: dict[str, Raised] = {}
        self._paths: dict[str, str] = {}
        self.errors: dict[str, Any] = {}
        self.finished: set[str] = set()

    def raised(self) -> list[Raised]:
        """In the order of their tasks."""
        return sorted(self._raised.values(), key=lambda each: self._paths[each.interrupt.id])

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self._host.snapshot["guest"], self._packer)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        self.namespaces.add(namespace := _namespace_of(config))
        with self._host.reading():
            if (found := _tuple_in(self.checkpoints, config)) is not None:
                answers = self._answers.get((namespace, found.checkpoint["id"]), {})
                assert found.pending_writes is not None
                # Copies, as LangGraph adds to them.
                found.pending_writes.extend((k, RESUME, v.copy()) for k, v in answers.items())
            return found

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, Any]:
        with self._host.reading():
            history, namespace = self.checkpoints.delta_history, _namespace_of(config)
            return {channel: history(namespace, channel) for channel in channels}

    def get_transcript(self, **_: Any) -> NoReturn:
        raise transcript_refused(f"a graph inside node {self._host.name!r}")

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if self._keep(config, checkpoint, metadata, new_versions):
            self._host.store()
            self._stop_if_asked()
        return _config_of(config, checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        namespace, checkpoint_id = _namespace_of(config), config["configurable"]["checkpoint_id"]
        by_channel = dict(writes)
        if INTERRUPT in by_channel:
            self._note_interrupts(by_channel[INTERRUPT], task_id, task_path)
            answers = self._answers.setdefault((namespace, checkpoint_id), {})
            answers[task_id] = list(by_channel.get(RESUME, ()))
            return
        if ERROR in by_channel:
            self.errors[task_id] = by_channel[ERROR]
            if writes[-1][0] == ERROR:  # No error handler takes over, so the task runs again.
                return
        else:
            self.finished.add(task_id)
        if namespace == ROOT and task_path.endswith(START):
            return
        packed = [[key, self._pack(key, value)] for key, value in writes if key != RESUME]
        with self._host.changing():
            if checkpoint_id not in self._superseded:
                self.checkpoints.put_writes(namespace, checkpoint_id, task_id, task_path, packed)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, Any]:
        return self.get_delta_channel_history(config=config, channels=channels)

    async def aget_transcript(self, **_: Any) -> NoReturn:
        self.get_transcript()

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if self._keep(config, checkpoint, metadata, new_versions):
            await self._host.astore()
            self._stop_if_asked()
        return _config_of(config, checkpoint["id"])

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)

    def _keep(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> bool:
        """Whether a step has ended."""
        namespace, has_stepped = _namespace_of(config), metadata["source"] != "input"
        if namespace == ROOT and not has_stepped:  # The node has its input anyway.
            return False
        values = checkpoint["channel_values"]
        changed = {key: self._pack(key, values[key]) for key in new_versions if key in values}
        packed_metadata = self._packer.pack(dict(metadata))
        with self._host.changing(ends_step=namespace == ROOT):
            checkpoints = self.checkpoints
            self._superseded.add(checkpoints.id_of(namespace))
            checkpoints.put(namespace, checkpoint, packed_metadata, changed)
            if has_stepped:
                checkpoints.end_step(namespace)
        return has_stepped

    def _stop_if_asked(self) -> None:
        if self._host.is_stopping():
            self.control.request_drain()

    def _note_interrupts(self, interrupts: Sequence[Interrupt], task: str, path: str) -> None:
        """A task raises those of the graphs that it runs too, after them."""
        with self._host.reading():
            for interrupt in interrupts:
                self._raised.setdefault(interrupt.id, Raised(interrupt, task))
                self._paths[interrupt.id] = path + self._paths.get(interrupt.id, "")

    def _pack(self, channel: str, value: Any) -> Packed:
        try:
            return self._packer.pack(value)
        except SerializationError as error:
            if channel not in self._shared and (packed := pack_as_langgraph_does(value)):
                return packed
            error.node = self._host.name
            error.path.insert(0, channel)
            raise


def transcript_refused(graph: str) -> GraphBuildError:
    return GraphBuildError(
        f"{graph} has a TranscriptChannel, which as_node takes only in the outermost graph; use "
        "add_messages there"
    )


def _tuple_in(checkpoints: Checkpoints, config: RunnableConfig) -> CheckpointTuple | None:
    namespace = _namespace_of(config)
    latest = checkpoints.id_of(namespace)
    if latest is None or config["configurable"].get("checkpoint_id") not in (None, latest):
        return None
    pending = checkpoints.pending_writes(namespace)
    return CheckpointTuple(_config_of(config, latest), *checkpoints.load(namespace), None, pending)


def _namespace_of(config: RunnableConfig) -> str:
    namespace: str = config["configurable"].get("checkpoint_ns", ROOT)
    return namespace


def _config_of(config: RunnableConfig, checkpoint_id: str) -> RunnableConfig:
    return {
        "configurable": {
            "thread_id": config["configurable"]["thread_id"],
            "checkpoint_ns": _namespace_of(config),
            "checkpoint_id": checkpoint_id,
        }
    }

"""LangGraph's checkpointer interface, on any of our savers."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, Final

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from .._needs import Work
from .._run.drivers import LoopDriver, drive
from .._storage.langgraph_threads import rewriting
from .._storage.langgraph_threads.listing import listed
from .._storage.langgraph_threads.reading import Found, View
from .._storage.langgraph_threads.sharing import Form
from .._storage.langgraph_threads.threads import Threads, threads_of
from .._storage.loading import check_thread_id
from .._storage.saver import Saver, overrides
from .._thread.labels import Labels, check_labels, with_added
from ..exceptions import InvalidArgumentError
from .events import checkpoint_event, writes_event
from .forms import Forms

_LISTED_AT_ONCE: Final = 16


class LangGraphSaver(BaseCheckpointSaver[str]):
    """A LangGraph checkpointer that keeps its threads in one of our savers.

        graph = builder.compile(checkpointer=LangGraphSaver(SQLiteSaver("threads.db")))

    One serves sync and async callers, on any OS thread. It stores only what each step changed.
    Every method raises `ThreadStateError` for a thread that one of our own graphs has written.

    Args:
        saver: A MemorySaver, SQLiteSaver, PostgresSaver or RedisSaver. It stays yours to close.
        serde: The serializer of values that are not plain data. LangGraph's own by default.

    Attributes:
        saver: The saver that it was given.
    """

    def __init__(self, saver: Saver, *, serde: SerializerProtocol | None = None) -> None:
        if not isinstance(saver, Saver):
            raise InvalidArgumentError(
                "LangGraphSaver takes a MemorySaver, SQLiteSaver, PostgresSaver or RedisSaver, "
                f"not {type(saver).__name__}"
            )
        if overrides(saver, "put") or overrides(saver, "get"):
            raise InvalidArgumentError(
                f"LangGraphSaver would bypass the put and get of {type(saver).__name__}; give it "
                "a saver that overrides neither, with keys= if it is to encrypt"
            )
        super().__init__(serde=serde)
        self.saver = saver
        self._known_forms = Forms(self.serde)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Return the checkpoint that `config` names, or its thread's latest, or None."""
        thread_id, namespace, id_ = _place_in(config)

        def read(view: View) -> CheckpointTuple | None:
            with_added(thread_id, view.labels, _labels_in(config))
            if (found := view.get(namespace, id_)) is None:
                return None
            return self._tuple(view, found, config["configurable"]["thread_id"])

        return self._threads.reading(thread_id, read)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,  # noqa: A002
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Yield checkpoints, newest first. Each is loaded when it is asked for.

        Args:
            config: Names a thread, and perhaps a namespace and a checkpoint. None lists them all.
            filter: Values that a checkpoint's metadata must have.
            before: List only the checkpoints that are older than this one.
            limit: The most to yield.
        """
        given = (config or {}).get("configurable", {})
        shown_id = given.get("thread_id")
        labels = {} if config is None else _labels_in(config)

        def load(view: View, found: Found) -> CheckpointTuple | None:
            if shown_id is None and not labels.items() <= view.labels.items():
                return None
            with_added(view.origin.thread_id, view.labels, labels)
            if filter:
                metadata = self._forms.load(view.body(found)["metadata"])
                if any(metadata.get(key) != value for key, value in filter.items()):
                    return None
            return self._tuple(view, found, view.origin.thread_id if shown_id is None else shown_id)

        tuples = listed(
            self._threads,
            None if shown_id is None else _text_of(shown_id),
            given.get("checkpoint_ns"),
            _id_in(config),
            _id_in(before),
            load,
        )
        return islice(tuples, None if limit is None else max(limit, 0))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Store a child of the checkpoint that `config` names, and return its own config."""
        return drive(self._put(config, checkpoint, metadata, new_versions))

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        """Store what a task wrote. Its checkpoint may be put before this or after it."""
        drive(self._put_writes(config, writes, task_id, task_path))

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """Return each channel's last stored value before a checkpoint, and the writes since."""
        thread_id, namespace, id_ = _place_in(config)
        past = self._threads.past(thread_id, namespace, id_, channels)
        load, histories = self._forms.load, {}
        for channel, stored in past.items():
            writes = [(task, channel, load(form)) for task, form in stored["writes"]]
            history = histories[channel] = DeltaChannelHistory(writes=writes)
            if "seed" in stored:
                history["seed"] = load(stored["seed"])
        return histories

    def delete_thread(self, thread_id: str) -> None:
        """Remove the thread with all its checkpoints, if there is one."""
        self._threads.delete(_text_of(thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Remove the checkpoints whose metadata has one of these as `run_id`.

        It reads every LangGraph thread in the store. Delta channels keep their values.
        """
        rewriting.delete_runs(self._threads, set(map(str, _checked_list("run_ids", run_ids))))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Add all of one thread's checkpoints and writes to another, in one commit."""
        rewriting.copy(self._threads, _text_of(source_thread_id), _text_of(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Free space in some threads. It is safe beside live runs.

        Args:
            thread_ids: The threads to prune.
            strategy: "keep_latest" keeps each namespace's latest checkpoint, with the values of
                its delta channels. "delete" removes the threads.
        """
        if strategy not in ("keep_latest", "delete"):
            raise InvalidArgumentError(
                f"unknown strategy {strategy!r:.40}: use 'keep_latest' or 'delete'"
            )
        threads = self._threads
        for thread_id in [*map(_text_of, _checked_list("thread_ids", thread_ids))]:
            if strategy == "delete":
                threads.delete(thread_id)
            else:
                rewriting.prune(threads, thread_id)

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Return the version that follows. It sorts with those of LangGraph's own savers."""
        if isinstance(current, int | float):  # The thread came from a saver that counts so.
            return current + 1
        return f"{1 if current is None else int(current.partition('.')[0]) + 1:032}"

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """Return a checkpoint, as `get_tuple` does, without blocking the loop."""
        return await self.saver.storage.off_loop(self.get_tuple, config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,  # noqa: A002
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """Yield checkpoints, as `list` does, without blocking the loop."""
        tuples = self.list(config, filter=filter, before=before, limit=limit)
        while page := await self.saver.storage.off_loop(tuple, islice(tuples, _LISTED_AT_ONCE)):
            for each in page:
                yield each

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Store a checkpoint, as `put` does, without blocking the loop."""
        return await LoopDriver().finish(self._put(config, checkpoint, metadata, new_versions))

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        """Store what a task wrote, as `put_writes` does, without blocking the loop."""
        await LoopDriver().finish(self._put_writes(config, writes, task_id, task_path))

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """Return what `get_delta_channel_history` does, without blocking the loop."""
        read = partial(self.get_delta_channel_history, config=config, channels=channels)
        return await self.saver.storage.off_loop(read)

    async def adelete_thread(self, thread_id: str) -> None:
        """Remove the thread, as `delete_thread` does, without blocking the loop."""
        await self.saver.storage.off_loop(self.delete_thread, thread_id)

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Remove runs' checkpoints, as `delete_for_runs` does, without blocking the loop."""
        await self.saver.storage.off_loop(self.delete_for_runs, run_ids)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copy a thread, as `copy_thread` does, without blocking the loop."""
        await self.saver.storage.off_loop(self.copy_thread, source_thread_id, target_thread_id)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Free space in some threads, as `prune` does, without blocking the loop."""
        await self.saver.storage.off_loop(partial(self.prune, strategy=strategy), thread_ids)

    def __repr__(self) -> str:
        return f"LangGraphSaver({self.saver!r})"

    @property
    def _threads(self) -> Threads:
        return threads_of(self.saver.storage)

    @property
    def _forms(self) -> Forms:
        """LangGraph gives a copy of the checkpointer a stricter serializer."""
        if self._known_forms.serde is not self.serde:
            self._known_forms = Forms(self.serde)
        return self._known_forms

    def _put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Work[RunnableConfig]:
        thread_id, namespace, parent = _place_in(config)
        threads, versions = self._threads, checkpoint["channel_versions"]
        unchanged: dict[str, Form] = {}
        if (earlier := threads.body_at_hand(thread_id, namespace, parent)) is not None:
            unchanged = {
                channel: form
                for channel, form in earlier["values"].items()
                if channel not in new_versions
                and versions.get(channel, ...) == earlier["versions"].get(channel)
            }
        metadata = get_checkpoint_metadata(config, metadata)
        event = checkpoint_event(self._forms, namespace, parent, checkpoint, metadata, unchanged)
        yield from threads.add(thread_id, event, _labels_in(config))
        return _config(config["configurable"]["thread_id"], namespace, event.id)

    def _put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task: str, path: str
    ) -> Work[None]:
        thread_id, namespace, id_ = _place_in(config)
        if id_ is None:
            raise InvalidArgumentError("put_writes needs a checkpoint_id in its config")
        if writes:
            event = writes_event(self._forms, namespace, id_, task, path, writes)
            yield from self._threads.add(thread_id, event, _labels_in(config))

    def _tuple(self, view: View, found: Found, thread_id: Any) -> CheckpointTuple:
        body, load = view.body(found), self._forms.load
        checkpoint = load(body["rest"]) | {
            "id": found.id,
            "channel_values": {channel: load(form) for channel, form in body["values"].items()},
            "channel_versions": dict(body["versions"]),
            "updated_channels": None if body["updated"] is None else [*body["updated"]],
        }
        return CheckpointTuple(
            _config(thread_id, found.namespace, found.id),
            checkpoint,
            load(body["metadata"]),
            _config(thread_id, found.namespace, found.parent) if found.parent else None,
            [(task, channel, load(form)) for task, channel, form in found.writes()],
        )


def _config(thread_id: Any, namespace: str, id_: str) -> RunnableConfig:
    return {
        "configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id_}
    }


def _place_in(config: RunnableConfig) -> tuple[str, str, str | None]:
    """The thread's id, the namespace, and the checkpoint's id if there is one."""
    given = config.get("configurable", {})
    if given.get("thread_id") is None:
        raise InvalidArgumentError(
            'the config names no thread; pass {"configurable": {"thread_id": ...}}'
        )
    return _text_of(given["thread_id"]), given.get("checkpoint_ns") or "", _id_in(config)


def _labels_in(config: RunnableConfig) -> Labels:
    labels = config.get("configurable", {}).get("yaab_labels")
    return {} if labels is None else check_labels(labels)


def _id_in(config: RunnableConfig | None) -> str | None:
    id_ = config and config.get("configurable", {}).get("checkpoint_id")
    return str(id_) if id_ else None


def _text_of(thread_id: object) -> str:
    """LangGraph's loop takes any object for its text."""
    return check_thread_id(thread_id if isinstance(thread_id, str) else str(thread_id))


def _checked_list(name: str, ids: Sequence[str]) -> Sequence[str]:
    if isinstance(ids, str | bytes):
        raise InvalidArgumentError(f"{name} is a list of ids; put the one id in a list")
    return ids

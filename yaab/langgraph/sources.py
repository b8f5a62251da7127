"""Reads another checkpointer through its public methods, a few checkpoints at a time."""

from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from xxhash import xxh3_128

_PAGE: Final = 100


class Outline(NamedTuple):
    """What a thread has, without the values."""

    #: Each checkpoint's id and namespace, from the lowest id up.
    keys: list[tuple[str, str]]
    #: It changes whenever the thread moves on.
    digest: bytes


def thread_ids_in(source: BaseCheckpointSaver[Any]) -> list[Any]:
    return list({each.config["configurable"]["thread_id"]: None for each in _listed(source, None)})


def outline_of(source: BaseCheckpointSaver[Any], thread_id: Any) -> Outline:
    entries = []
    for each in _listed(source, {"configurable": {"thread_id": thread_id}}):
        # A task's answers replace each other, as one list that grows.
        writes = [
            (task, channel, len(value) if channel == "__resume__" and type(value) is list else 0)
            for task, channel, value in each.pending_writes or ()
        ]
        namespace = each.config["configurable"].get("checkpoint_ns", "")
        entries.append(((_id_of(each), namespace), _digest(writes)))
    entries.sort()
    return Outline([key for key, _ in entries], _digest(entries))


def checkpoint_in(
    source: BaseCheckpointSaver[Any], thread_id: Any, namespace: str, id_: str
) -> CheckpointTuple | None:
    place = {"thread_id": thread_id, "checkpoint_ns": namespace, "checkpoint_id": id_}
    if (found := source.get_tuple({"configurable": place})) is None:
        return None
    values = found.checkpoint["channel_values"]
    for channel, value in values.items():
        # It points into the source, and its class is private. The channel also takes a plain list.
        if type(value).__name__ == "_TranscriptRef":
            transcript = source.get_transcript(config=found.config, ref=value)
            values[channel] = [entry.value for entry in transcript.entries]
    return found


def _listed(
    source: BaseCheckpointSaver[Any], config: RunnableConfig | None
) -> Iterator[CheckpointTuple]:
    """LangGraph's Postgres savers fetch a whole listing at once, so they are asked for pages.

    Its others load as they go. Pages would also lose threads of any that does not list them all in
    the order of their ids, as InMemorySaver does not.
    """
    modules = (cls.__module__ for cls in type(source).__mro__)
    if not any(module.startswith("langgraph.checkpoint.postgres") for module in modules):
        yield from source.list(config)
        return
    before, limit = None, _PAGE
    while len(page := list(source.list(config, before=before, limit=limit))) == limit:
        # A copied thread has the ids of its original, so the next page may go on with the last id.
        if complete := [each for each in page if _id_of(each) != _id_of(page[-1])]:
            yield from complete
            before, limit = complete[-1].config, _PAGE
        else:
            limit *= 2
    yield from page


def _digest(value: object) -> bytes:
    return xxh3_128(ascii(value).encode()).digest()


def _id_of(each: CheckpointTuple) -> str:
    return str(each.checkpoint["id"])

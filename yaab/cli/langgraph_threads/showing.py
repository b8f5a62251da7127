"""What a LangGraph thread's root graph holds and waits for, in the shape of our own snapshots."""

from collections.abc import Container, Iterator
from typing import Any, Final, NamedTuple

from ..._storage.langgraph_threads.layout import Body, is_langgraphs, record_in
from ..._storage.langgraph_threads.reading import Found, View
from ..._storage.langgraph_threads.sharing import Form
from ..._storage.langgraph_threads.threads import threads_of
from ..._storage.loading import Checkpoint
from ..._storage.storage import Storage
from ..._thread.lifecycle import LANGGRAPH, status_of
from .blobs import fields_of, raw_of, structure

_BUILT_IN: Final = ("__", "branch:", "join:")
_NOT_RESULTS: Final = ("__error__", "__error_source_node__", "__interrupt__", "__resume__")


class Tasks(NamedTuple):
    """Those of the superstep that follows a checkpoint."""

    #: The nodes of them all, and of those that have yet to finish.
    nodes: list[str]
    unfinished: list[str]
    #: Each task's last question, and those that are open: an "id", a "node" and a raw "value".
    asked: list[dict[str, Any]]
    interrupts: list[dict[str, Any]]
    error: str | None


def readable(storage: Storage, stored: Checkpoint) -> Checkpoint:
    """Gives a LangGraph thread a "state", a "frontier" of nodes, "interrupts" and an "error"."""
    if not is_langgraphs(stored.raw):
        return stored

    def read(view: View) -> dict[str, Any]:
        if stored.step < view.origin.since:
            return {}
        last = record_in(stored.step, stored.raw, 0, with_body=True)
        view = View(storage.store, view.origin, [last], view.labels)
        if (found := view.get("")) is None:
            return {}
        tasks = tasks_after(found, view.body(found))
        parent = view.get("", found.parent) if found.parent else None
        return {
            "checkpoint_id": found.id,
            "parent_step": parent and parent.record and parent.record.step,
            "state": _state_at(view, found),
            "frontier": tasks.unfinished,
            "interrupts": tasks.interrupts,
            "error": tasks.error,
        }

    empty: dict[str, Any] = {"state": {}, "frontier": [], "interrupts": []}
    empty |= dict.fromkeys(("checkpoint_id", "parent_step"))
    own = {key: stored.raw[key] for key in (LANGGRAPH, "graph", "labels") if key in stored.raw}
    run = {"started": 0, "status": status_of(stored.raw)}
    shown = threads_of(storage).reading(stored.thread_id, read)
    return stored._replace(raw=empty | own | run | shown)


def values_in(body: Body, but: Container[str] = ()) -> dict[str, Form]:
    """The forms of the user's channels."""
    values = body["values"].items()
    return {name: form for name, form in values if not (name.startswith(_BUILT_IN) or name in but)}


def metadata_in(body: Body) -> dict[str, Any]:
    """Empty if the serializer has encrypted it."""
    metadata = raw_of(body["metadata"])
    return metadata if type(metadata) is dict else {}


def delta_channels_in(body: Body) -> list[str]:
    """Those that have no value of their own at this checkpoint."""
    counters = metadata_in(body).get("counters_since_delta_snapshot", ())
    return [name for name in counters if name in body["versions"] and name not in body["values"]]


def _state_at(view: View, found: Found) -> dict[str, Any]:
    body = view.body(found)
    state = {name: raw_of(form) for name, form in values_in(body).items()}
    # Only the graph has the reducer that would fold these.
    for name, past in view.past("", found.id, delta_channels_in(body)).items():
        seed = {"snapshot": raw_of(past["seed"])} if "seed" in past else {}
        writes = [raw_of(form) for _, form in past["writes"]]
        state[name] = structure("DeltaChannel", **seed, writes=writes)
    return dict(sorted(state.items()))


def tasks_after(found: Found, body: Body) -> Tasks:
    sends = _sends_in(body)
    nodes = [*_triggered_in(body), *sends]
    paths = {task: path for task, path, _ in found.tasks}
    writes = found.writes()
    finished = {task for task, channel, _ in writes if channel not in _NOT_RESULTS}
    unfinished = list(nodes)
    for task in finished:
        if (node := _node_of(paths[task], sends)) in unfinished:
            unfinished.remove(node)
    asked: list[dict[str, Any]] = []
    interrupts: list[dict[str, Any]] = []
    errors = []
    for task, channel, form in writes:
        if channel in ("__error__", "__interrupt__"):
            node = _node_of(paths[task], sends) or " or ".join(dict.fromkeys(nodes))
            if channel == "__interrupt__":
                asked += (own := [each | {"node": node} for each in _interrupts_in(raw_of(form))])
                interrupts += () if task in finished else own
            elif task not in finished:
                errors.append(f"{node}: {raw_of(form)}")
    return Tasks(nodes, unfinished, asked, interrupts, "\n".join(errors) or None)


def _triggered_in(body: Body) -> Iterator[str]:
    for name, form in body["values"].items():
        if name == "__start__" or name.startswith("branch:to:"):
            yield name.removeprefix("branch:to:")
        elif name.startswith("join:"):
            sources, _, node = name.removeprefix("join:").rpartition(":")
            if _has_all(raw_of(form), sources.split("+")):
                yield node


def _has_all(seen: Any, names: list[str]) -> bool:
    """A join keeps the set of the nodes that have come. A deferred one keeps a flag beside it."""
    if type(seen) is not list:
        return False
    return sorted(map(str, seen)) == sorted(names) or any(_has_all(part, names) for part in seen)


def _sends_in(body: Body) -> list[str]:
    kind, sends = form = body["values"].get("__pregel_tasks", ["data", []])
    if kind == "items" and all(send[0] == "send" for send in sends):
        return [node for _, (node, _) in sends]  # Their arguments may each be the whole state.
    return [fields_of(send).get("node", "?") for send in raw_of(form)]


def _node_of(path: str, sends: list[str]) -> str | None:
    """None for the writes of an input or an edit, and for imported ones, whose path is lost."""
    kind, _, rest = path.partition(", ")
    if kind == "~__pregel_pull":
        return rest
    index = rest.partition(",")[0]
    is_send = kind == "~__pregel_push" and index.isdecimal() and int(index) < len(sends)
    return sends[int(index)] if is_send else None


def _interrupts_in(raw: Any) -> Iterator[dict[str, Any]]:
    for each in [raw] if fields_of(raw) or type(raw) is not list else raw:
        fields = fields_of(each)
        yield {"id": fields.get("id", "?"), "value": fields.get("value", each)}

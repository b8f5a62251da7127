"""What a raw snapshot says about its thread. `put` takes any dict, so not all are a graph's."""

from typing import Any

from .._storage.langgraph_threads.layout import is_langgraphs
from .._storage.loading import Checkpoint
from .._thread.format2 import tasks_in
from .._thread.lifecycle import status_of
from .._thread.outcomes import unfinished_in
from .changes import Render
from .terminal import without_passwords
from .waits import questions_of, waits_of


def is_graphs(raw: Any) -> bool:
    return type(raw) is dict and "state" in raw and type(raw.get("frontier")) is list


def state_of(raw: Any) -> Any:
    return raw["state"] if is_graphs(raw) else raw


def run_fields(fields: Any) -> dict[str, Any]:
    """The runtime's own fields, and none that only happen to have their names."""
    if not is_graphs(fields):
        return {}
    if type(fields.get("started")) is int:
        return dict(fields)
    return {"frontier": [name for name in fields["frontier"] if type(name) is str]}


def waiting_tasks(fields: Any) -> dict[int, str]:
    """By their index in the frontier, the nodes of the tasks that have yet to finish."""
    return unfinished_in(fields, tasks_in(fields))


def error_of(fields: dict[str, Any]) -> str | None:
    # Database libraries like to quote their connection string.
    return without_passwords(fields["error"]) if fields.get("error") else None


def labels_text(labels: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in labels.items())


def if_any(**lists: list[Any] | dict[str, Any]) -> dict[str, Any]:
    """For the fields that are left out while they are empty."""
    return {name: items for name, items in lists.items() if items}


def summary_of(checkpoint: Checkpoint, render: Render, *, is_newest: bool) -> dict[str, Any]:
    fields = run_fields(checkpoint.fields())
    return {
        "thread_id": checkpoint.thread_id,
        "graph": fields.get("graph"),
        **if_any(labels=fields.get("labels", {})),
        "status": checkpoint.current_status() if is_newest else status_of(checkpoint.fields()),
        "step": checkpoint.step,
        **({"checkpoint_id": fields["checkpoint_id"]} if is_langgraphs(fields) else {}),
        "created_at": checkpoint.created_at,
        "next": list(waiting_tasks(fields).values()),
        "retries": fields.get("retries", {}),
        "interrupts": questions_of(fields, render),
        **if_any(waits=waits_of(fields)),
        "error": error_of(fields),
        "state": render(state_of(checkpoint.raw)),
    }

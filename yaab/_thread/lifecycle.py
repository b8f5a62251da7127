"""A thread's statuses."""

from typing import Any

STATUSES = ("running", "paused", "failed", "done")


def status_of(snapshot: dict[Any, Any]) -> str:
    """The status that a snapshot states, or the one that its frontier implies."""
    status = snapshot.get("status")
    if type(status) is str and status in STATUSES and "started" in snapshot:
        return status
    frontier = snapshot.get("frontier")
    waiting = type(frontier) is list and any(name != "__end__" for name in map(str, frontier))
    return "paused" if waiting else "done"

"""Settles a call's limits, and stores them so that they still hold when a worker carries on."""

from collections.abc import Mapping
from typing import Final

from .._program.program import Program
from .._thread.snapshot import Limits, Snapshot, TaskProgress, supersteps_at
from .request import Request

DEFAULT_MAX_SUPERSTEPS: Final = 10_000


def limit_new_run(program: Program, request: Request, snapshot: Snapshot) -> None:
    steps = request.max_supersteps or program.max_supersteps
    width = request.max_concurrency or program.max_concurrency
    if steps or width or request.deps is not None:
        request.max_supersteps, request.max_concurrency = steps, width
        snapshot["limits"] = _limits_of(request, {})
    request.max_supersteps = steps or DEFAULT_MAX_SUPERSTEPS


def limit_later_call(
    program: Program,
    request: Request,
    snapshot: Snapshot,
    finished: dict[str, int],
    *,
    was_abandoned: bool,
) -> None:
    """A caller gets a fresh allowance of steps. One who stands in for a worker keeps its size."""
    stored = snapshot.get("limits", {})
    inherited = stored.get("max_supersteps") if was_abandoned else None
    request.max_supersteps = request.max_supersteps or inherited or program.max_supersteps
    request.max_concurrency = (
        request.max_concurrency or stored.get("max_concurrency") or program.max_concurrency
    )
    limits = snapshot["limits"] = _limits_of(request, stored)
    limits["since"] = finished
    request.max_supersteps = request.max_supersteps or DEFAULT_MAX_SUPERSTEPS


def limit_recovery(
    program: Program, request: Request, snapshot: Snapshot, finished: dict[str, int]
) -> None:
    """A worker gets what is left of the last caller's allowance, and may only lower a limit."""
    if "inputs" not in snapshot and "limits" not in snapshot:  # Format 2 kept none.
        limit_later_call(program, request, snapshot, finished, was_abandoned=True)
        return
    stored = snapshot.get("limits", {})
    request.max_supersteps = (
        stored.get("max_supersteps") or program.max_supersteps or DEFAULT_MAX_SUPERSTEPS
    )
    widths = filter(None, (request.max_concurrency, stored.get("max_concurrency")))
    request.max_concurrency = min(widths, default=program.max_concurrency)
    since = stored.get("since", {})
    if since.get("", 0) != finished[""]:  # The subgraphs of that superstep have ended.
        since = {"": since.get("", 0)}
    request.used_steps = {key: max(n - since.get(key, 0), 0) for key, n in finished.items()}


def limit_waking(
    program: Program, request: Request, snapshot: Snapshot, finished: dict[str, int]
) -> None:
    """A run that nobody has capped may sleep and wake for ever."""
    if "max_supersteps" in snapshot.get("limits", ()):
        limit_recovery(program, request, snapshot, finished)
    else:
        limit_later_call(program, request, snapshot, finished, was_abandoned=False)


def finished_steps(
    snapshot: Snapshot, step: int, tasks: Mapping[str, TaskProgress]
) -> dict[str, int]:
    """By subgraph that is under way, and under "" for the thread's own graph."""
    finished = {"": supersteps_at(snapshot, step)}
    for key, task in tasks.items():
        if "graph" in task:
            finished[key] = task["graph"]["steps"]
    return finished


def _limits_of(request: Request, earlier: Limits) -> Limits:
    limits: Limits = {}
    if request.max_supersteps:
        limits["max_supersteps"] = int(request.max_supersteps)
    if request.max_concurrency:
        limits["max_concurrency"] = int(request.max_concurrency)
    if request.deps is not None or "has_deps" in earlier:
        limits["has_deps"] = True
    return limits

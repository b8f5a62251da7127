"""Imported when a program first names `current_context`, from when on any node may emit."""

from .._run import streaming
from .._run.attempt import current_context

__all__ = ["current_context"]

streaming.expect_events_from_any_node()

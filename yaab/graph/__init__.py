"""A durable graph runtime: build a StateGraph, compile it with a saver, and invoke it."""

from yaab.graph import checkpoint, state
from yaab.graph.checkpoint import *  # noqa: F403
from yaab.graph.state import *  # noqa: F403

__all__ = []
__all__ += checkpoint.__all__
__all__ += state.__all__

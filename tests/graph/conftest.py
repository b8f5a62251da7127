from tests.graphs import invoke, vanishing
from tests.processes import spawn

__all__ = ["invoke", "spawn", "vanishing"]

from tests.graphs import invoke
from tests.processes import spawn

__all__ = ["invoke", "spawn"]

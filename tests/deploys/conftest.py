from tests.graphs import invoke
from tests.processes import ledger, spawn

__all__ = ["invoke", "ledger", "spawn"]

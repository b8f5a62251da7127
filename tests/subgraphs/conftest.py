from tests.processes import ledger, spawn

__all__ = ["ledger", "spawn"]

from tests.graphs import invoke, vanishing
from tests.operating.threads import open_kind
from tests.processes import ledger, spawn

__all__ = ["invoke", "ledger", "open_kind", "spawn", "vanishing"]

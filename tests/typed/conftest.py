from tests.processes import spawn

__all__ = ["spawn"]

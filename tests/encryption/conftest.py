from tests.cli.conftest import yaab
from tests.processes import spawn

__all__ = ["spawn", "yaab"]

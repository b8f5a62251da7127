from tests.processes import spawn  # noqa: F401

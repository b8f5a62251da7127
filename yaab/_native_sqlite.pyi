from collections.abc import Callable

from ._stores import Connector

# `statements` is (name, SQL) for each of statements.sql.
#
# A request to `run` is (one statement, ((a parameter's name, its value), ...)), and the results are
# the rows of all requests. Unless the first request starts with SELECT, the call holds the writers'
# lock. A transaction that it leaves open is rolled back.
def open_connector(path: str, statements: tuple[tuple[str, str], ...], /) -> Connector: ...
def shares_library(connect: Callable[[], object], /) -> bool: ...

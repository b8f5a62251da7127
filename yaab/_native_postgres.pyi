from collections.abc import Callable

from ._stores import Connector

# A request to `run` is (one statement, its parameters), and the results are the rows of all
# requests. An int is sent as a bigint, and a tuple as an array of its first item's type. Columns
# are booleans, integers, bigints, text or bytea. With None for its parameters, a request may have
# many statements, which are one transaction and give no rows.
def open_connector(
    servers: tuple[str, ...],
    password: Callable[[], str] | None,
    connect_ms: int,
    silence_ms: int,
    # The statements of these names in statements.sql.
    commit_one: str,
    commit: str,
    read: str,
    /,
) -> Connector: ...
def parse_dsn(dsn: str, /) -> dict[str, bytes] | None: ...

from collections.abc import Callable

from ._stores import Connector

# A request to `run` is (one statement, its parameters), and the results are the rows of all
# requests. An int is sent as a bigint, and a tuple as an array of its first item's type. Columns
# are booleans, integers, bigints, text or bytea. With None for its parameters, a request may have
# many statements, which are one transaction and give no rows. The server goes on with those after a
# timeout, and is told to stop any other request.
#
# The request "heard" neither waits nor connects. Its results are the connection's socket, and the
# payload of each notification that has arrived.
def open_connector(
    # It is called for each attempt to connect, with whether to leave the last server for the next.
    # It gives a connection string, the milliseconds for which that server may stay silent, and
    # whether to go on at once if it cannot be reached.
    pick_server: Callable[[bool], tuple[str, int, bool]],
    silence_ms: int,
    # The statements of these names in statements.sql.
    commit_one: str,
    commit: str,
    read: str,
    /,
) -> Connector: ...
def parse_dsn(dsn: str, /) -> dict[str, bytes] | None: ...
def complete_dsn(dsn: str, /) -> dict[str, bytes]: ...

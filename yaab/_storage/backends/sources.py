"""Reads the SQL and the Lua that lie beside the backends."""

from functools import cache


@cache
def read_source(path: str) -> str:
    with open(path, "rb") as file:
        return file.read().decode()


def without_comments(sql: str) -> str:
    """Comments have lines of their own in our files."""
    return "\n".join(
        [line for line in sql.split("\n") if not line.lstrip().startswith("--")]
    ).strip()


@cache
def named_sql(path: str) -> dict[str, str]:
    """The sections of a file, each of which starts with a line `-- name: <name>`."""
    sections = [section.partition("\n") for section in read_source(path).split("-- name: ")[1:]]
    return {name: without_comments(sql).removesuffix(";") for name, _, sql in sections}

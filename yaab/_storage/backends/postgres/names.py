"""Names a store's tables and functions after its `table`, and puts those names into SQL."""

import re
from collections.abc import Mapping
from hashlib import sha256

from ....exceptions import InvalidArgumentError

_MAX_NAME_BYTES = 63
_MAX_SUFFIX_BYTES = len("records")

_PLAIN = r"(?:[A-Za-z_]|[^\0-\x7f])(?:[A-Za-z0-9_$]|[^\0-\x7f])*"
_QUOTED = r'"(?:[^"]|"")+"'
_QUALIFIED = re.compile(
    rf"(?:(?:(?:{_PLAIN}|{_QUOTED})\.)?(?P<schema>{_QUOTED}|[\w$-]+)\.)?(?P<table>.+)", re.DOTALL
)


class Names:
    """Fills in the braces of our SQL.

    `{x}` is the first of these that applies: one of `values`; a section of statements.sql; the
    schema, for `home`; upstream's table, for `upstream`; else the table or function `<table>_x`.
    `{x_name}` is that name as a string, and `{x_bare}` is it without its schema, for a new index.
    Without a schema, the server looks along the search path.
    """

    def __init__(
        self, schema: str | None, table: str, sections: Mapping[str, str], values: dict[str, str]
    ) -> None:
        self._schema, self._table, self._sections, self._values = schema, table, sections, values
        self._stem = _shortened(table)
        # A name may hold any text, but must not end the body of a function.
        self._quote = "$body$"
        while self._quote in f"{schema}{table}":
            self._quote = f"$_{self._quote[1:]}"

    def fill(self, sql: str) -> str:
        return sql.replace("$$", self._quote).format_map(self)

    def bare(self, suffix: str) -> str:
        """Without the schema, as a new index is named."""
        assert len(suffix) <= _MAX_SUFFIX_BYTES, f"the server could cut {suffix!r} short"
        return _identifier(f"{self._stem}_{suffix}")

    def __getitem__(self, key: str) -> str:
        if key in self._values:
            return self._values[key]
        if key in self._sections:
            return self._values.setdefault(key, self.fill(self._sections[key]))
        if key.endswith("_name"):
            return _literal(self[key.removesuffix("_name")])
        if key.endswith("_bare"):
            return self.bare(key.removesuffix("_bare"))
        home = "" if self._schema is None else _identifier(self._schema)
        if key == "home":
            return home
        name = _identifier(self._table) if key == "upstream" else self.bare(key)
        return f"{home}.{name}" if home else name


def parse_table(table: str) -> tuple[str | None, str]:
    """The schema and the name. What upstream's bare SQL accepted means the same here."""
    match = _QUALIFIED.fullmatch(table) if isinstance(table, str) and table.isprintable() else None
    if match is None:
        raise InvalidArgumentError(f"table is a name such as 'app.checkpoints', not {table!r:.80}")
    return match["schema"] and _unquote(match["schema"]), _unquote(match["table"])


def _unquote(part: str) -> str:
    if re.fullmatch(_QUOTED, part):
        return part[1:-1].replace('""', '"')
    # Postgres folds only ASCII letters, as bytes.lower does.
    return part.encode().lower().decode() if re.fullmatch(_PLAIN, part) else part


def _shortened(name: str) -> str:
    """The server would cut a long name short, suffix first."""
    room = _MAX_NAME_BYTES - len("_") - _MAX_SUFFIX_BYTES
    if len(encoded := name.encode()) <= room:
        return name
    digest = sha256(encoded).hexdigest()[:12]
    return f"{encoded[: room - len(digest) - 1].decode(errors='ignore')}_{digest}"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(text: str) -> str:
    """This form means the same whatever standard_conforming_strings is."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"

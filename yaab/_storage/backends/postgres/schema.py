"""The tables that a PostgresSaver keeps, and the functions through which it uses them.

Each operation is a function on the server. That makes it one round trip, and the server keeps its
plans even behind a pooler, where nothing can be prepared.
"""

import re
from hashlib import sha256
from typing import NamedTuple

from ....exceptions import InvalidArgumentError

_MAX_NAME_BYTES = 63

# Ids are UTF-8 in a bytea, so that neither the database's encoding nor its collation matters.
# Moving a head changes no indexed value, and the low fillfactor leaves it room on its page.
_TABLES = """
CREATE TABLE {threads} (
    id bigint GENERATED ALWAYS AS IDENTITY,
    sequence bigint NOT NULL,
    head bigint NOT NULL,
    step bigint NOT NULL,
    updated_at timestamptz NOT NULL,
    lease_until timestamptz NOT NULL,
    thread_id bytea PRIMARY KEY,
    status text COLLATE "C" NOT NULL,
    owner text NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX ON {threads} (status, thread_id);
CREATE TABLE {records} (
    thread bigint,
    sequence bigint,
    frame bytea NOT NULL,
    PRIMARY KEY (thread, sequence)
);
ALTER TABLE {records} ALTER frame SET STORAGE EXTERNAL;
"""

# The fence. A batch fills it in from its arrays, and the shortcut from its parameters.
_MOVE_HEAD = """
SET head = {2}, status = {3}, step = {4}, owner = {6}, sequence = t.sequence + {7},
    updated_at = clock_timestamp(), lease_until = clock_timestamp() + {5} * interval '1 ms'
WHERE t.thread_id = {0} AND t.head = {1}
RETURNING t.id, t.sequence"""
_FENCE_ARRAYS = ("ids", "parents", "heads", "statuses", "steps", "leases", "owners", "counts")

# Frames are stored uncompressed, so these fetch only the bytes that they name (see csrc/layout.h).
_IS_BASE = "substr(r.frame, 6, 1) = decode('04', 'hex')"
_CHECKSUM = "substr(r.frame, length(r.frame) - 7)"
_EXPRESSIONS = {
    "move_head": _MOVE_HEAD.format(*(f"{array}[i]" for array in _FENCE_ARRAYS)),
    "is_full": f"(substr(r.frame, 6, 1) = decode('01', 'hex') OR {_IS_BASE})",
    "checksum": _CHECKSUM,
    "frame_name": f"CASE WHEN {_IS_BASE} THEN substr(r.frame, 11, 8) ELSE {_CHECKSUM} END",
    "lease_left": "floor(date_part('epoch', t.lease_until - clock_timestamp()) * 1000)::bigint",
    "updated": "floor(date_part('epoch', t.updated_at) * 1000)::bigint",
}

# A plan is kept for long, and one made for a nearly empty table must still walk the index.
_BY_INDEX = "SET enable_seqscan = off"
_IN_INDEX_ORDER = f"{_BY_INDEX} SET enable_sort = off SET jit = off"


class _Function(NamedTuple):
    parameters: str
    returns: str
    body: str


# Returns the positions of the writes that it refused. Under READ COMMITTED, a write that meets a
# transaction in progress waits for it and then sees its outcome; stricter levels raise a
# serialization failure, and the saver calls again.
_COMMIT = _Function(
    "ids bytea[], parents bigint[], heads bigint[], statuses text[], steps bigint[],"
    " leases bigint[], owners text[], counts bigint[], frames bytea[]",
    f"SETOF integer {_BY_INDEX}",
    """
DECLARE
    key bigint;
    newest bigint;
    passed integer := 0;
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        IF parents[i] = 0 THEN
            INSERT INTO {threads} AS t
                (thread_id, sequence, head, status, step, owner, updated_at, lease_until)
            VALUES (ids[i], counts[i], heads[i], statuses[i], steps[i], owners[i],
                    clock_timestamp(), clock_timestamp() + leases[i] * interval '1 ms')
            ON CONFLICT DO NOTHING
            RETURNING t.id, t.sequence INTO key, newest;
        ELSE
            UPDATE {threads} t {move_head} INTO key, newest;
        END IF;
        IF FOUND THEN
            FOR j IN 1 .. counts[i] LOOP
                INSERT INTO {records} VALUES (key, newest - counts[i] + j, frames[passed + j]);
            END LOOP;
        ELSIF NOT {stored}(ids[i], parents[i], heads[i], counts[i]) THEN
            RETURN NEXT i;
        END IF;
        passed := passed + counts[i];
    END LOOP;
END
""",
)

# Whether a write that missed the fence is an earlier attempt's twin. If so it lies after its
# parent, so the search goes back no further than that.
_STORED = _Function(
    "wanted bytea, parent bigint, name bigint, frame_count bigint",
    f"boolean STABLE {_IN_INDEX_ORDER}",
    """
BEGIN
    RETURN EXISTS (
        SELECT FROM {threads} t
        WHERE t.thread_id = wanted AND (t.head = name OR int8send(name) = (
            SELECT {frame_name} FROM {records} r
            WHERE r.thread = t.id
                AND r.sequence <= CASE parent WHEN 0 THEN frame_count ELSE t.sequence END
                AND {frame_name} IN (int8send(name), int8send(parent))
            ORDER BY r.sequence DESC LIMIT 1
        ))
    );
END
""",
)

# Each thread's frames, newest first. Being STABLE, it sees one snapshot throughout.
_READ = _Function(
    "ids bytea[], lasts bigint[], upstream_only bigint[]",
    "TABLE (item integer, head bigint, lease_left bigint, number bigint, frame bytea)"
    f" STABLE {_IN_INDEX_ORDER}",
    """
DECLARE
    key bigint;
    old_id text;
    has_upstream boolean := to_regclass({upstream_name}) IS NOT NULL;
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        item := i;
        SELECT t.id, t.head, {lease_left} INTO key, head, lease_left
        FROM {threads} t WHERE t.thread_id = ids[i];
        IF FOUND AND upstream_only[i] = 0 THEN
            RETURN QUERY
            SELECT i, head, lease_left, r.sequence, r.frame FROM {records} r
            WHERE r.thread = key AND r.sequence <= lasts[i] AND r.sequence >= coalesce((
                SELECT r.sequence FROM {records} r
                WHERE r.thread = key AND r.sequence <= lasts[i] AND {is_full}
                ORDER BY r.sequence DESC LIMIT 1
            ), 0)
            ORDER BY r.sequence DESC;
            IF NOT FOUND THEN
                RETURN NEXT;
            END IF;
        ELSIF has_upstream THEN
            old_id := {old_id}(ids[i]);
            CONTINUE WHEN old_id IS NULL;
            RETURN QUERY
            SELECT i, 0::bigint, 0::bigint, u.step::bigint, u.blob FROM {upstream} u
            WHERE u.thread_id = old_id AND u.step <= lasts[i] ORDER BY u.step DESC LIMIT 1;
        END IF;
    END LOOP;
END
""",
)

# A thread's id in upstream's table. NULL if there is no such table, if some other program's has
# its name, or if the database's encoding cannot spell the id.
_OLD_ID = _Function(
    "wanted bytea",
    "text STABLE",
    """
BEGIN
    RETURN (
        SELECT CASE count(*) WHEN 3 THEN convert_from(wanted, 'UTF8') END
        FROM pg_catalog.pg_attribute a
        WHERE a.attrelid = to_regclass({upstream_name}) AND (a.attname, a.atttypid) IN (
            ('thread_id', 'text'::regtype), ('thread_id', 'varchar'::regtype),
            ('step', 'integer'::regtype), ('step', 'bigint'::regtype), ('blob', 'bytea'::regtype)
        )
    );
EXCEPTION WHEN untranslatable_character THEN
    RETURN NULL;
END
""",
)

# Asking for a range of statuses, not for one, leaves the planner no other index to pick.
_LIST = _Function(
    "wanted text, after bytea, most bigint",
    "TABLE (thread_id bytea, status text, owner text, step bigint, updated bigint,"
    f" lease_left bigint) STABLE {_IN_INDEX_ORDER}",
    """
DECLARE
    lowest bytea := coalesce(after || decode('00', 'hex'), '');
BEGIN
    IF wanted IS NULL THEN
        RETURN QUERY
        SELECT t.thread_id, t.status, t.owner, t.step, {updated}, {lease_left} FROM {threads} t
        WHERE t.thread_id >= lowest ORDER BY t.thread_id LIMIT most;
    ELSE
        RETURN QUERY
        SELECT t.thread_id, t.status, t.owner, t.step, {updated}, {lease_left} FROM {threads} t
        WHERE (t.status, t.thread_id) >= (wanted, lowest) AND t.status <= wanted
        ORDER BY t.status, t.thread_id LIMIT most;
    END IF;
END
""",
)

# Like every writer, these two lock the thread's row before they touch its records.
_TRIM = _Function(
    "wanted bytea, number bigint, checksum bigint, base bytea",
    f"boolean {_BY_INDEX}",
    """
DECLARE
    key bigint;
BEGIN
    SELECT t.id INTO key FROM {threads} t WHERE t.thread_id = wanted FOR UPDATE;
    UPDATE {records} r SET frame = base
    WHERE r.thread = key AND r.sequence = number AND {checksum} = int8send(checksum);
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    DELETE FROM {records} r WHERE r.thread = key AND r.sequence < number;
    RETURN true;
END
""",
)

_ERASE = _Function(
    "wanted bytea, expected bigint",
    f"boolean {_IN_INDEX_ORDER}",
    """
DECLARE
    key bigint;
    head bigint;
    old_id text := {old_id}(wanted);
BEGIN
    SELECT t.id, t.head INTO key, head FROM {threads} t WHERE t.thread_id = wanted FOR UPDATE;
    IF FOUND THEN
        IF expected NOT IN (0, head) THEN
            RETURN false;
        END IF;
        DELETE FROM {records} r WHERE r.thread = key;
        DELETE FROM {threads} t WHERE t.thread_id = wanted;
    END IF;
    IF old_id IS NOT NULL THEN
        DELETE FROM {upstream} u WHERE u.thread_id = old_id;
    END IF;
    RETURN true;
END
""",
)

_OPERATIONS = {"commit": _COMMIT, "read": _READ, "list": _LIST, "trim": _TRIM, "erase": _ERASE}
_FUNCTIONS = {"stored": _STORED, "old_id": _OLD_ID, **_OPERATIONS}
_TABLE_SUFFIXES = ("threads", "records")

# Runs on each new connection, and needs no rights when all is there. Locking a catalog makes the
# session refresh its caches, so that whoever waited for its turn sees what the first has made.
_SETUP = """
DECLARE
    home text := {home};
    upstream text;
BEGIN
    IF home IS NULL THEN
        RAISE invalid_schema_name USING MESSAGE = 'the search_path has no schema for the tables';
    END IF;
    upstream := format('%I.%I', home, {table});
    FOR turn IN 1 .. 2 LOOP
        IF {has_tables} AND {has_functions} THEN
            RETURN;
        END IF;
        PERFORM pg_advisory_xact_lock({lock});
        LOCK pg_catalog.pg_namespace IN ACCESS SHARE MODE;
    END LOOP;
    IF to_regnamespace(quote_ident(home)) IS NULL THEN
        EXECUTE format('CREATE SCHEMA IF NOT EXISTS %I', home);
    END IF;
    IF NOT ({has_tables}) THEN
        EXECUTE {create_tables};
    END IF;
    {create_functions}
END
"""
SETUP_LOCK = int.from_bytes(b"yaab.ddl")

_PLAIN = r"(?:[A-Za-z_]|[^\0-\x7f])(?:[A-Za-z0-9_$]|[^\0-\x7f])*"
_QUOTED = r'"(?:[^"]|"")+"'
_QUALIFIED = re.compile(
    rf"(?:(?:(?:{_PLAIN}|{_QUOTED})\.)?(?P<schema>{_QUOTED}|[\w$-]+)\.)?(?P<table>.+)", re.DOTALL
)


def statements(table: str) -> list[str]:
    """A new connection's setup, the shortcut for a lone frame, and each operation's call."""
    schema, name = _parse(table)
    prefix = "" if schema is None else f"{_identifier(schema)}."
    move_head = _MOVE_HEAD.format("$1", "$2", "$3", "$4", "$5", "$6", "$7", 1)
    shortcut = (
        f"WITH moved AS (UPDATE {prefix}{_derived(name, 'threads')} t {move_head})"
        f" INSERT INTO {prefix}{_derived(name, 'records')} SELECT id, sequence, $8 FROM moved"
    )
    calls = []
    for suffix, function in _OPERATIONS.items():
        marks = ", ".join(f"${n + 1}" for n in range(len(function.parameters.split(","))))
        calls.append(f"SELECT * FROM {prefix}{_derived(name, suffix)}({marks})")
    return [_setup(schema, name), shortcut, *calls]


def _parse(table: str) -> tuple[str | None, str]:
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


def _derived(name: str, suffix: str) -> str:
    """The server would cut a long name short, suffix first."""
    room = _MAX_NAME_BYTES - len("_records")
    if len(encoded := name.encode()) > room:
        digest = sha256(encoded).hexdigest()[:12]
        name = f"{encoded[: room - len(digest) - 1].decode(errors='ignore')}_{digest}"
    return _identifier(f"{name}_{suffix}")


def _setup(schema: str | None, name: str) -> str:
    # Only the server knows its default schema, so its format() puts the last names in.
    names = {
        suffix: "%1$I." + _derived(name, suffix).replace("%", "%%")
        for suffix in (*_TABLE_SUFFIXES, *_FUNCTIONS)
    }
    fields = {**names, **_EXPRESSIONS, "upstream": "%2$s", "upstream_name": "%2$L"}

    def on_server(text: str) -> str:
        return f"format({_literal(text)}, home, upstream)"

    def exist(lookup: str, suffixes: tuple[str, ...]) -> str:
        return " AND ".join(f"{lookup}({on_server(names[s])}) IS NOT NULL" for s in suffixes)

    def create(suffix: str, function: _Function) -> str:
        start = (
            f"CREATE OR REPLACE FUNCTION {names[suffix]}({function.parameters})"
            f" RETURNS {function.returns} LANGUAGE plpgsql AS "
        )
        body = "#variable_conflict use_variable" + function.body.format_map(fields)
        return f"EXECUTE {on_server(start)} || quote_literal({on_server(body)});"

    block = _SETUP.format(
        home="current_schema()" if schema is None else _literal(schema),
        table=_literal(name),
        lock=SETUP_LOCK,
        has_tables=exist("to_regclass", _TABLE_SUFFIXES),
        has_functions=exist("to_regproc", tuple(_FUNCTIONS)),
        create_tables=on_server(_TABLES.format_map(fields)),
        create_functions="\n".join(create(*item) for item in _FUNCTIONS.items()),
    )
    return f"DO {_literal(block)}"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(text: str) -> str:
    """This form means the same whatever standard_conforming_strings is."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"

"""Puts what upstream wrote into a real store, and looks at it there."""

import json
import sqlite3
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import redis

from tests.postgres.servers import sql

DUMPS = {
    name: json.loads(Path(__file__).with_name("recorded").joinpath(f"{name}.json").read_bytes())
    for name in ("upstream", "upstream-core")
}


def restore(place, dump):
    stored = dump[place.kind]
    if place.kind == "redis":
        with _redis(place) as client:
            for key, step, text in stored["rows"]:
                client.hset(key.replace("yaab:checkpoint", place.options["prefix"]), step, text)
        return
    if place.kind == "sqlite":
        with _sqlite(place) as file:
            file.executescript(
                f"PRAGMA journal_mode = {stored['journal_mode']}; {stored['schema']}"
            )
    else:
        _postgres(place, f"CREATE TABLE @ ({stored['columns']}, PRIMARY KEY (thread_id, step))")
    write_rows(
        place, [(thread_id, step, text.encode()) for thread_id, step, text in stored["rows"]]
    )


def write_rows(place, rows):
    """As upstream's `put` does. A row is a thread id, a step and a blob."""
    if place.kind == "sqlite":
        with _sqlite(place) as file, file:
            file.executemany("REPLACE INTO checkpoints VALUES (?, ?, ?)", rows)
    elif place.kind == "postgres":
        values = ", ".join(f"('{name}', {step}, '\\x{blob.hex()}')" for name, step, blob in rows)
        replace = "ON CONFLICT (thread_id, step) DO UPDATE SET blob = EXCLUDED.blob"
        _postgres(place, f"INSERT INTO @ VALUES {values} {replace}")
    else:
        with _redis(place) as client:
            for thread_id, step, blob in rows:
                client.hset(f"{place.options['prefix']}:{thread_id}", step, b64encode(blob))


def upstream_rows(place):
    """A set of (thread id, step, blob), in whatever form the store gives them."""
    if place.kind == "sqlite":
        with _sqlite(place) as file:
            return set(file.execute("SELECT * FROM checkpoints"))
    if place.kind == "postgres":
        return {tuple(row.split("|")) for row in _postgres(place, "TABLE @").splitlines()}
    start = f"{place.options['prefix']}:"
    with _redis(place) as client:
        keys = [key.decode() for key in client.keys(f"{start}[^{{]*")]
        return {
            (k.removeprefix(start), *field) for k in keys for field in client.hgetall(k).items()
        }


def _sqlite(place):
    return closing(sqlite3.connect(*place.arguments))


def _postgres(place, script):
    return sql(*place.arguments, script.replace("@", place.options["table"]))


def _redis(place):
    return redis.Redis.from_url(*place.arguments)

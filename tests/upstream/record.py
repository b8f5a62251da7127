"""Runs in upstream's virtualenv: fills its three stores, and prints their raw contents as JSON."""

import json
import runpy
import sqlite3
import sys
from pathlib import Path

import psycopg
import redis

from yaab.graph import PostgresSaver, RedisSaver, SQLiteSaver


def _rows(connection, table):
    rows = connection.execute(f"SELECT thread_id, step, blob FROM {table}").fetchall()
    return sorted([thread_id, step, bytes(blob).decode()] for thread_id, step, blob in rows)


def _sqlite(path):
    file = sqlite3.connect(path)
    return {
        "journal_mode": file.execute("PRAGMA journal_mode").fetchone()[0],
        "schema": file.execute("SELECT sql FROM sqlite_master WHERE type = 'table'").fetchone()[0],
        "rows": _rows(file, "checkpoints"),
    }


def _postgres(dsn):
    server = psycopg.connect(dsn)
    columns = server.execute(
        "SELECT string_agg(column_name || ' ' || data_type, ', ' ORDER BY ordinal_position)"
        " FROM information_schema.columns WHERE table_name = 'yaab_checkpoints'"
    )
    return {"columns": columns.fetchone()[0], "rows": _rows(server, "yaab_checkpoints")}


def _redis(url):
    server = redis.Redis.from_url(url, decode_responses=True)
    keys = sorted(server.keys())
    return {"rows": [[key, *field] for key in keys for field in server.hgetall(key).items()]}


if __name__ == "__main__":
    path, dsn, url = sys.argv[1:]
    fill = runpy.run_path(str(Path(__file__).with_name("programs.py")))["fill"]
    refused = [fill(saver) for saver in (SQLiteSaver(path), PostgresSaver(dsn), RedisSaver(url))]
    stores = {"sqlite": _sqlite(path), "postgres": _postgres(dsn), "redis": _redis(url)}
    print(json.dumps({"refused": refused[0], **stores}))

"""Copies all that a store holds into a file, and back, without the help of a saver.

On Postgres that includes the functions.
"""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import redis

from benchmarks.servers import postgres_program
from tests.postgres.servers import sql

FILES = {"sqlite": "threads.sqlite", "postgres": "postgres.sql", "redis": "redis.json"}
#: The table and the prefix in the files.
NAME = "golden"
#: Of the encrypted stores.
KEY = bytes(range(32))


def folder_of(version):
    return Path(__file__).with_name(f"format-{version}")


def dump(place, folder):
    """Leases are ended, so that a crashed thread is free whatever the reader's clock says."""
    path, [address] = folder / FILES[place.kind], place.arguments
    if place.kind == "sqlite":
        with closing(sqlite3.connect(address, isolation_level=None)) as file:
            file.executescript("UPDATE yaab_threads SET lease_until = 0; VACUUM")
        shutil.copyfile(address, path)
    elif place.kind == "postgres":
        sql(address, f"UPDATE {NAME}_threads SET lease_until = 'epoch'")
        command = [postgres_program().with_name("pg_dump"), "-O", address]
        script = subprocess.check_output(command, text=True)
        # What is left out differs between versions of Postgres.
        path.write_text(re.sub(r"(?m)^(SET \w+_timeout .*|\\(un)?restrict .*)\n", "", script))
    else:
        with redis.Redis.from_url(address) as client:
            keys = {_text(key): _contents(client, key) for key in sorted(client.keys())}
        path.write_text(json.dumps(keys, indent=1) + "\n")


def _text(name):
    return name.decode(errors="surrogateescape")


def _bytes(name):
    return name.encode(errors="surrogateescape")


def _contents(client, key):
    """A sorted set's members, each with its score unless that is 0, or a hash's fields in hex."""
    if client.type(key) == b"zset":
        members = client.zrange(key, 0, -1, withscores=True)
        return [[_text(member), score] if score else _text(member) for member, score in members]
    fields = client.hgetall(key)
    if b"row" in fields:
        step, written_at, _, owner = fields[b"row"].split(b" ", 3)
        fields[b"row"] = b" ".join([step, written_at, b"0", owner])
    return {_text(name): value.hex() for name, value in sorted(fields.items())}


def restore(place, folder):
    path, [address] = folder / FILES[place.kind], place.arguments
    if place.kind == "sqlite":
        shutil.copyfile(path, address)
    elif place.kind == "postgres":
        sql(address, path.read_text().replace(NAME, place.options["table"]))
    else:
        with redis.Redis.from_url(address) as client:
            for stored_key, contents in json.loads(path.read_text()).items():
                key = _bytes(stored_key.replace(NAME, place.options["prefix"], 1))
                if isinstance(contents, list):
                    members = ([each, 0] if isinstance(each, str) else each for each in contents)
                    client.zadd(key, {_bytes(member): score for member, score in members})
                else:
                    fields = {_bytes(name): bytes.fromhex(data) for name, data in contents.items()}
                    client.hset(key, mapping=fields)

"""Copies all that a store holds into a file, and back, without the help of a saver.

`dump` knows the tables and keys of release 0.5.0. On Postgres it takes the functions too.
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
            keys = {key.decode(): _contents(client, key) for key in sorted(client.keys())}
        path.write_text(json.dumps(keys, indent=1) + "\n")


def _contents(client, key):
    """A sorted set's members, or a hash's fields in hex."""
    if client.type(key) == b"zset":
        return [member.decode() for member in client.zrange(key, 0, -1)]
    fields = client.hgetall(key)
    step, written_at, _, owner = fields[b"row"].split(b" ", 3)
    fields[b"row"] = b" ".join([step, written_at, b"0", owner])
    return {name.decode(): value.hex() for name, value in sorted(fields.items())}


def restore(place, folder):
    path, [address] = folder / FILES[place.kind], place.arguments
    if place.kind == "sqlite":
        shutil.copyfile(path, address)
    elif place.kind == "postgres":
        sql(address, path.read_text().replace(NAME, place.options["table"]))
    else:
        with redis.Redis.from_url(address) as client:
            for stored_key, contents in json.loads(path.read_text()).items():
                key = stored_key.replace(NAME, place.options["prefix"], 1)
                if isinstance(contents, list):
                    client.zadd(key, dict.fromkeys(contents, 0))
                else:
                    client.hset(key, mapping={k: bytes.fromhex(v) for k, v in contents.items()})

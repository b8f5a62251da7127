"""Records recorded.zip. It runs only on the released code, and replaces nothing.

git worktree add ../released 3f6dba3
cp -r tests/golden ../released/tests
cd ../released && scripts/setup dev && rm tests/golden/release/recorded.zip
.venv/bin/python -m tests.golden.release.record
"""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import yaab
from benchmarks import servers
from tests.golden.dumps import NAME, dump, restore
from tests.golden.release.threads import THREADS, Caller
from tests.golden.release.transcripts import ARCHIVE, split, transcript
from tests.stores import DURABLE, Place

RELEASED = "3f6dba3"


def is_released_code():
    compare = ["git", "diff", "--quiet", RELEASED, "--", "yaab", "csrc"]
    return subprocess.run(compare, cwd=Path(yaab.__file__).parent.parent).returncode == 0


def place_of(kind, name, scratch, postgres, redis):
    return {
        "sqlite": Place(kind, "SQLiteSaver", (f"{scratch}/{name}.db",)),
        "postgres": Place(kind, "PostgresSaver", (postgres.dsn,), {"table": name}),
        "redis": Place(kind, "RedisSaver", (redis.url,), {"prefix": name}),
    }[kind]


def fill(place):
    with place.open() as saver:
        for thread in THREADS.values():
            thread.leave(Caller(thread, saver, "native", place))


def continue_a_copy(place, folder, engine):
    restore(place, folder)
    with place.open() as saver:
        return {name: transcript(thread, saver, engine) for name, thread in THREADS.items()}


def record(folder, new_place):
    shared, particulars = [], {}
    for kind in DURABLE:
        fill(new_place(kind, NAME))
        dump(new_place(kind, NAME), folder)
        native, python = (
            continue_a_copy(new_place(kind, f"copy_{engine}"), folder, engine)
            for engine in ("native", "python")
        )
        for name in THREADS:
            assert native[name] == python[name], f"{name!r} does not go on the same way each time"
        shared.append({name: split(lines)[0] for name, lines in native.items()})
        particulars[kind] = {name: " ".join(split(lines)[1]) for name, lines in native.items()}
    assert all(each == shared[0] for each in shared), "the stores differ in more than ids and times"
    (folder / "transcripts.json").write_text(json.dumps(shared[0], indent=0) + "\n")
    (folder / "particulars.json").write_text(json.dumps(particulars, indent=0) + "\n")


def main():
    if ARCHIVE.exists():
        raise SystemExit(f"{ARCHIVE} exists. Stored data is never recorded again.")
    if not is_released_code():
        raise SystemExit(f"Run this in a checkout of {RELEASED}.")
    with TemporaryDirectory() as scratch, servers.postgres() as postgres, servers.redis() as redis:
        folder = Path(scratch, "data")
        folder.mkdir()
        record(folder, partial(place_of, scratch=scratch, postgres=postgres, redis=redis))
        shutil.make_archive(str(ARCHIVE.with_suffix("")), "zip", folder)


if __name__ == "__main__":
    main()

"""Recorded the data in format-3: `python -m tests.golden.record`. It records no other format."""

import shutil
import signal
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import servers
from tests.golden import desk
from tests.golden.dumps import KEY, NAME, dump, folder_of
from tests.golden.later_values import LATER_EDITS, later_types
from tests.golden.orders import LAST_ANSWERS, World, answer, build, call
from tests.golden.values import EDITS, every_type
from tests.processes import Child
from tests.stores import Place
from yaab._core import encode_checkpoint

VERSION = 3


def pause(app, thread_id):
    call(app, thread_id, World(), {"total": 1, "customer": "Zoë"})
    return answer(app, thread_id, World(), {"review/approve": "ann"})


def crash(_, place, where):
    app, thread_id = build(place.open(), "native"), f"crashed in a {where}"
    pause(app, thread_id)
    answer(app, thread_id, World(crashes_in=where), LAST_ANSWERS)


def fill_with_orders(place):
    with place.open() as saver:
        saver.put("values {é}", 0, every_type())
        for thread_id in ("edits", "pruned"):
            for step, snapshot in enumerate(EDITS if thread_id == "edits" else EDITS[:4]):
                saver.put(thread_id, step, snapshot)
        saver.prune("pruned", keep_last=2)

        # The Python engine words its deltas differently.
        for thread_id, engine in (("done", "native"), ("done in python", "python")):
            pause(build(saver, engine), thread_id)
            answer(build(saver, engine), thread_id, World(), LAST_ANSWERS)

        app = build(saver, "native")
        questions = pause(app, "paused").interrupts
        saver.put("question ids", 0, {question.node: question.id for question in questions})
        for where in ("send", "subgraph"):
            pause(app, f"failed in a {where}")
            with suppress(RuntimeError):
                answer(app, f"failed in a {where}", World(fails_in=where), LAST_ANSWERS)
            with closing(Child(crash, place, where)) as child:
                assert child.exit_code() == -signal.SIGKILL


def fill(place):
    from tests.golden import agents

    fill_with_orders(place)
    with place.open() as saver:
        saver.put("later values", 0, later_types())
        for step, snapshot in enumerate(LATER_EDITS):
            saver.put("later edits", step, snapshot)
        desk.fill(saver)
        agents.fill(saver)


def record_stores(folder, **options):
    folder.mkdir(parents=True)
    with TemporaryDirectory() as scratch, servers.postgres() as postgres, servers.redis() as redis:
        for place in (
            Place("sqlite", "SQLiteSaver", (f"{scratch}/threads.db",), options),
            Place("postgres", "PostgresSaver", (postgres.dsn,), {"table": NAME, **options}),
            Place("redis", "RedisSaver", (redis.url,), {"prefix": NAME, **options}),
        ):
            fill(place)
            dump(place, folder)


def main():
    if folder_of(VERSION).exists():
        raise SystemExit(f"{folder_of(VERSION)} exists. Stored data is never recorded again.")
    if (written := encode_checkpoint(None)[4]) != VERSION:
        raise SystemExit(f"This code writes format {written}, and this script records {VERSION}.")
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "dumps")
        record_stores(folder / "clear")
        record_stores(folder / "encrypted", keys=[KEY])
        (folder / "value.frame").write_bytes(encode_checkpoint([every_type(), later_types()]))
        folder_of(VERSION).mkdir()
        shutil.make_archive(folder_of(VERSION) / "recorded", "zip", folder)


if __name__ == "__main__":
    main()

"""Plants a word in every kind of place that a store has, and looks for it in the raw data."""

import subprocess
from datetime import timedelta
from hashlib import blake2b
from pathlib import Path

import pytest
import redis

from benchmarks.servers import postgres_program
from tests.waiting import PATIENCE, until
from yaab.exceptions import RunFailedError
from yaab.graph import START, Channel, Limit, StateGraph

OLD, NEW, OTHER = (bytes([number]) * 32 for number in (0xA1, 0xB2, 0xC3))
WORD = "rumpelstiltskin"
LABELS = {"tenant": "acme"}
TENANT = Limit(f"{WORD} tenant", rate=1000, per=3600)
#: What a store in clear makes of the keys that `plant` uses.
DIGESTS = [
    blake2b(text.encode(), digest_size=16, person=purpose).digest()
    for purpose, text in [(b"message", f"{WORD} webhook"), (b"inputs", f"{WORD} order")]
]


def serve(state, ctx):
    ctx.emit(f"{WORD} token")
    if state["job"] == "fail":
        raise ValueError(f"{WORD} error")
    if state["job"] == "ask":
        ctx.once("look up", lambda: f"{WORD} once")
        answers = [ctx.interrupt(f"{WORD} question {number}") for number in (1, 2)]
        return {"log": [*answers, ctx.receive(f"{WORD} topic")]}
    return {"log": [f"{WORD} update"]}


def desk(saver, **options):
    graph = StateGraph(channels={"log": Channel("append")})
    return graph.add_node(serve).add_edge(START, "serve").compile(saver, name="desk", **options)


def order(app):
    return app.submit({"job": "done", "log": [f"{WORD} input"]}, key=f"{WORD} order", limit=TENANT)


def plant(saver, **options):
    """Returns the id of the thread that was submitted with a key."""
    app = desk(saver, **options)
    for step in range(3):
        saver.put("put", step, {f"{WORD} key": f"{WORD} {step}"})
    saver.prune("put", keep_last=2)
    with app.worker():
        ordered = order(app)
        assert ordered.result(PATIENCE).status == "done"
        with pytest.raises(RunFailedError, match=WORD):
            app.submit({"job": "fail"}, thread_id="failed").result(PATIENCE)
        asking = app.submit({"job": "ask"}, thread_id="asking", labels=LABELS)
        assert asking.result(PATIENCE).interrupted
    assert app.invoke(thread_id="asking", resume=f"{WORD} answer").interrupted
    assert app.send("asking", f"{WORD} topic", f"{WORD} message", key=f"{WORD} webhook")
    app.fork("asking", to="forked")
    app.submit({"job": "done", "log": [f"{WORD} queued"]}, thread_id="queued", limit=TENANT)
    app.submit({"job": "done", "log": [WORD]}, thread_id="later", delay=timedelta(days=9))
    app.schedule("yearly", "0 0 29 2 *", {"job": "done", "log": [f"{WORD} schedule"]})
    return ordered.thread_id


def check_what_was_planted(saver, ordered, *, has_cells=True, **options):
    """It carries the threads on, so it can be called only once."""
    app = desk(saver, **options)
    assert saver.history("put") == [(step, {f"{WORD} key": f"{WORD} {step}"}) for step in (1, 2)]
    assert f"{WORD} error" in app.get_state("failed").error
    assert [(each.thread_id, each.value) for each in saver.questions(LABELS)] == [
        (thread_id, f"{WORD} question 2") for thread_id in ("asking", "forked")
    ]
    assert [event.data for event in app.follow(ordered, kinds=["custom"])] == [f"{WORD} token"]
    assert [each.name for each in app.schedules()] == ["yearly"] * has_cells
    assert order(app).thread_id == ordered
    assert not app.send("asking", f"{WORD} topic", "again", key=f"{WORD} webhook")
    with app.worker():
        answered = app.submit(thread_id="asking", resume="yes").result(PATIENCE)
        until(lambda: app.get_state("queued").status == "done")
    assert answered.state["log"] == [f"{WORD} answer", "yes", f"{WORD} message"]
    assert app.get_state("queued").state["log"] == [f"{WORD} queued", f"{WORD} update"]
    assert [past.step for past in app.history(ordered)] == [1, 0]
    assert saver.delete_threads(LABELS) == 2


def raw_data(place, suffixes="*"):
    """SQLite's files, a pg_dump of the store's tables, or all that Redis has under the prefix."""
    [address] = place.arguments
    if place.kind == "sqlite":
        # In another process, since closing a file drops all of this one's locks on it.
        files = sorted(Path(address).parent.glob(f"{Path(address).name}{suffixes}"))
        return subprocess.check_output(["cat", *files])
    if place.kind == "postgres":
        pg_dump, tables = postgres_program().with_name("pg_dump"), f"{place.options['table']}*"
        dump = subprocess.check_output([pg_dump, "--data-only", "-t", tables, address])
        return b"\n".join(line for line in dump.split(b"\n") if b"restrict " not in line)
    with redis.Redis.from_url(address) as client:
        client.config_set("rdbcompression", "no")
        keys = sorted(client.keys(f"{place.options['prefix']}*"))
        return b"".join(key + client.dump(key) for key in keys)


def found_in(place, *needles):
    """Those of the needles that the raw data holds, as they are or in hexadecimal."""
    data = raw_data(place)
    return [each for each in needles if each in data or each.hex().encode() in data]


def leaks_of(place):
    return found_in(place, WORD.encode(), *DIGESTS, OLD, NEW)

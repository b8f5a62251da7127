import sqlite3
from contextlib import closing
from uuid import uuid4

import pytest

from benchmarks.servers import HOST, free_port
from tests.cli import shop
from tests.cli.commands import SHOP, at
from tests.postgres.servers import dsn_of, sql
from tests.redis.servers import ask
from tests.upstream import programs
from tests.upstream.dumps import DUMPS, restore

COMMANDS = [
    ["threads"],
    ["show", "t"],
    ["history", "t"],
    ["diff", "t"],
    ["view", "t"],
    ["verify"],
    ["copy", "new.db"],
    ["prune", "--keep-last=1"],
    ["delete", "t"],
]


@pytest.fixture
def contents(request, folder):
    """All that a store holds, in a form that can be compared."""

    def look(place):
        if place.kind == "sqlite":
            return {path.name: path.read_bytes() for path in folder.glob("t*.db*")}
        if place.kind == "redis":
            return set(ask(request.getfixturevalue("redis_server"), "KEYS", "*"))
        names = "SELECT relname FROM pg_class UNION SELECT proname FROM pg_proc ORDER BY 1"
        return sql(*place.arguments, names)

    return look


def test_a_mistyped_path_is_an_error_and_makes_no_file(yaab, folder):
    for command, *rest in COMMANDS:
        assert yaab(command, "shpo.db", *rest, code=1).err == "yaab: no such file: 'shpo.db'\n"
    assert "no such file" in yaab("worker", SHOP, "--store", "shpo.db", code=1).err
    assert list(folder.iterdir()) == []


def test_a_file_that_is_no_store_is_left_alone(yaab, folder, file):
    file.open().close()
    (folder / "notes.txt").write_text("some notes\n" * 20)
    (folder / "empty.db").touch()
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE checkpoints (thread_id, checkpoint)")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for name, reason in {"notes.txt": "not a database", "other.db": "not a yaab store"}.items():
        assert reason in yaab("threads", name, code=1).err
        assert reason in yaab("copy", *at(file), name, code=1).err
    assert "not a yaab store" in yaab("threads", "empty.db", code=1).err
    assert "is not a file" in yaab("threads", ".", code=1).err
    assert "no folder" in yaab("copy", *at(file), "nowhere/new.db", code=1).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_mistyped_table_is_an_error_and_makes_none(yaab, new_place, contents):
    place = new_place("postgres")
    before = contents(place)
    for command, *rest in COMMANDS:
        assert "no yaab store named" in yaab(command, *at(place), *rest, code=1).err
    assert "no yaab store" in yaab("threads", *place.arguments, "--table=no.such", code=1).err
    assert contents(place) == before


def test_an_unused_prefix_gets_a_warning_and_no_key(yaab, new_place, contents):
    place = new_place("redis")
    before = contents(place)
    assert "check --prefix" in yaab("threads", *at(place)).err
    assert "check --prefix" in yaab("verify", *at(place)).err
    assert contents(place) <= before


@pytest.mark.parametrize("author", ["us", "upstream"])
def test_reading_creates_nothing(yaab, place, contents, author):
    shop.fill(place) if author == "us" else restore(place, DUMPS["upstream"])
    before = contents(place)
    for command in ("show", "history", "diff", "view", "verify"):
        yaab(command, *at(place), "done")
    yaab("threads", *at(place))
    yaab("prune", *at(place), "--keep-last=1", "--dry-run")
    yaab("copy", *at(place), "new.db", "done")
    assert contents(place) <= before if place.kind == "redis" else contents(place) == before


def test_a_role_that_may_only_select_can_read(yaab, new_place, postgres_server):
    place, role = shop.fill(new_place("postgres")), f"r{uuid4().hex}"
    table = place.options["table"]
    grant = f"GRANT SELECT ON {table}_threads, {table}_records TO {role}"
    sql(postgres_server.dsn, f"CREATE ROLE {role} LOGIN; {grant}")
    store = [dsn_of(postgres_server.port, user=role), "--table", table]
    assert yaab("verify", *store, "--json").json["threads"] == 3
    assert "requests and messages are left out" in yaab("show", *store, "paused").err
    assert "permission denied" in yaab("delete", *store, "done", code=1).err


def test_upstreams_threads_are_read_and_deleted(yaab, place):
    restore(place, DUMPS["upstream"])
    shown = yaab("show", *at(place), "paused", "--json").json
    assert (shown["status"], shown["next"], shown["created_at"]) == ("paused", ["ask"], None)
    history = yaab("history", *at(place), "done", "--json").json
    assert [event["step"] for event in history] == [1, 2, 3]
    assert "+ log[2]: 'paid yes'" in yaab("diff", *at(place), "done").out
    yaab("delete", *at(place), "done")
    yaab("show", *at(place), "done", code=1)


def test_an_empty_listing_of_redis_says_where_upstreams_threads_are(yaab, new_place):
    place = new_place("redis")
    restore(place, DUMPS["upstream"])
    assert "upstream's are not listed" in yaab("threads", *at(place)).err
    assert yaab("verify", *at(place), "--json").json["threads"] > 0


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_upstreams_threads_are_listed_among_ours(yaab, new_place, kind):
    def listed(*options):
        rows = yaab("threads", *at(place), "--json", *options).json
        return [(row["thread_id"], row["status"]) for row in rows]

    place = new_place(kind)
    restore(place, DUMPS["upstream"])
    before = listed()
    assert [name for name, _ in before] == sorted(
        {row[0] for row in DUMPS["upstream"][kind]["rows"]}
    )
    with place.open() as saver:
        programs.approval().compile(saver).invoke(thread_id="paused", resume="yes")
    after = list((dict(before) | {"paused": "done"}).items())
    assert listed() == after
    assert listed("--status=paused") == [row for row in after if row[1] == "paused"]
    assert listed("--after=numbers", "--limit=2") == [("paused", "done"), ("put", "done")]
    assert yaab("verify", *at(place), "--json").json["threads"] == len(before)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["memory:"], "in memory"),
        ([":memory:"], "in memory"),
        (["mysql://db/shop"], "no saver for mysql"),
        (["shop.db", "--table=t"], "--table is for Postgres"),
        (["shop.db", "--prefix=p"], "--prefix is for Redis"),
    ],
)
def test_a_store_that_cannot_be_meant_is_refused(yaab, arguments, reason):
    assert reason in yaab("threads", *arguments, code=2).err


@pytest.mark.parametrize(
    ("address", "code"),
    [
        ("postgresql://app:hunter2@{}/shop", 1),
        ("postgresql://app@{}/shop?password=hunter2", 1),
        ("postgresql://app:hunter2@hunter2/hunter2@{}/shop", 2),
        ("postgresql:/app:hunter2/ hunter2@{}/shop", 2),
        ("postgresql//app:hunter2/ hunter2@{}/shop", 1),
        ("postgresql//app:hunter2@{}/shop", 2),
        ("app:hunter2@{}", 2),
        ("dbname=shop password=hunter2", 2),
        ("redis://:hunter2@{}/0", 1),
        ("rediss://app:hunter2@{}/0", 1),
        ("mysql://app:hunter2@{}/shop", 2),
    ],
)
def test_a_password_is_never_printed(yaab, file, address, code, caplog):
    url = address.format(f"{HOST}:{free_port()}")
    shop.fill(file)
    outcomes = [
        yaab("threads", url, "--timeout=0.05", code=code),
        yaab("copy", *at(file), url, "--timeout=0.05", code=code),
        yaab("threads", *at(file), url, code=2),
        yaab(url, code=2),
    ]
    assert "hunter2" not in f"{outcomes}{caplog.text}"

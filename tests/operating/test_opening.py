from pathlib import Path

import pytest

from yaab.exceptions import InvalidArgumentError
from yaab.graph import MemorySaver, PostgresSaver, RedisSaver, open_saver


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "url",
    [
        Path("a.db"),
        *("a.db", "./a.db", "{here}/a.db", "sqlite:a.db", "SQLite:{here}/a.db", "sqlite://a.db"),
        *("sqlite:///a.db", "sqlite://{here}/a.db", "sqlite:///{here}/a.db"),
        "sqlite+aiosqlite:///a.db",
    ],
)
def test_each_spelling_of_a_file_opens_that_file(url, tmp_path):
    with open_saver(url.format(here=tmp_path) if isinstance(url, str) else url) as saver:
        assert Path(saver.path).resolve() == tmp_path / "a.db"
    assert (tmp_path / "a.db").exists()


@pytest.mark.parametrize("url", ["memory:", "memory://", ":memory:", "sqlite:///:memory:"])
def test_memory_makes_no_file_and_takes_the_options_that_all_others_share(url, tmp_path):
    assert type(open_saver(url, lease_seconds=5, timeout=5)) is MemorySaver
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "PostgreSQL", "postgresql+psycopg"])
def test_a_postgres_url_opens_its_server_with_the_options(new_place, scheme):
    place = new_place("postgres")
    with open_saver(place.arguments[0].replace("postgresql", scheme), **place.options) as saver:
        saver.put("t", 0, {})
    with place.open() as direct:
        assert (type(saver), direct.get("t")) == (PostgresSaver, (0, {}))


@pytest.mark.parametrize("scheme", ["redis", "REDIS"])
def test_a_redis_url_opens_its_server_with_the_options(new_place, scheme):
    place = new_place("redis")
    with open_saver(place.arguments[0].replace("redis", scheme), **place.options) as saver:
        saver.put("t", 0, {})
    with place.open() as direct:
        assert (type(saver), direct.get("t")) == (RedisSaver, (0, {}))


def test_a_rediss_url_asks_for_tls(redis_server):
    with open_saver(redis_server.url.replace("redis", "rediss")) as saver:
        assert "rediss://" in repr(saver)


@pytest.mark.parametrize(
    "url",
    [
        *(None, b"a.db", "", "sqlite:", "mysql://me:secret@db/app", "me:secret@db/app"),
        *("host=db password=secret", "postgresql:/me:secret@db", "postgres:/db", "redis:db"),
    ],
)
def test_what_names_no_store_is_refused_without_making_a_file_or_showing_a_password(url, tmp_path):
    with pytest.raises(InvalidArgumentError) as refusal:
        open_saver(url)
    assert "secret" not in str(refusal.value)
    assert list(tmp_path.iterdir()) == []

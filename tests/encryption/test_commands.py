"""The `yaab` command takes its keys from the environment."""

from base64 import b64encode, urlsafe_b64encode

import pytest

from tests.cli.commands import at
from tests.encryption.planting import (
    NEW,
    OLD,
    OTHER,
    WORD,
    check_what_was_planted,
    desk,
    leaks_of,
    plant,
)
from yaab.graph import MemorySaver

pytestmark = pytest.mark.slow

APP = "tests.encryption.test_commands:app"


def app():
    return desk(MemorySaver())


@pytest.fixture
def file(new_place):
    place = new_place("sqlite")
    with place.open(keys=[OLD]) as saver:
        desk(saver).invoke({"job": "ask"}, thread_id="asking")
    return place


def test_each_command_works_with_keys_and_says_so_without(file, yaab, use_keys):
    [store] = file.arguments
    reading = [("show", store, "asking"), ("history", store, "asking")]
    reading.append(("view", store, "asking", "-o", "-"))
    others = [
        ("verify", store),
        ("diff", store, "asking"),
        ("check", APP, "--store", store),
        ("prune", store, "--keep-last", 1),
        ("delete", store, "asking"),
    ]
    for keys, message in [([], "set YAAB_KEYS"), ([OTHER], "wrong key")]:
        use_keys(*keys)
        assert "asking" in yaab("threads", store).out
        for command in reading + others:
            outcome = yaab(*command, code=1)
            assert message in outcome.err + outcome.out
    use_keys(NEW, OLD)
    yaab("resume", APP, "asking", "--store", store, "--text", "yes", code=3)
    for command in reading:
        assert f"{WORD} question 2" in yaab(*command).out
    for command in others:
        yaab(*command)
    assert leaks_of(file) == []


def test_keys_are_hexadecimal_or_base64_and_are_never_shown(file, yaab, monkeypatch):
    odd = b"\xfb\xff" * 16
    for text in [
        f" {odd.hex().upper()} , {b64encode(OLD).decode()}\n",
        f"{urlsafe_b64encode(odd).decode().rstrip('=')} {b64encode(odd).decode()} {OLD.hex()}",
    ]:
        monkeypatch.setenv("YAAB_KEYS", text)
        yaab("show", *at(file), "asking")
    monkeypatch.setenv("YAAB_KEYS", f"{OLD.hex()},{NEW.hex()[1:]}")
    error = yaab("show", *at(file), "asking", code=2).err
    assert "key 2 of YAAB_KEYS is not 32 bytes" in error
    assert "b2b2" not in error
    monkeypatch.delenv("YAAB_KEYS")
    assert "set YAAB_KEYS" in yaab("rekey", *at(file), code=2).err


def test_a_copy_goes_between_keys_and_still_knows_what_was_submitted(new_place, yaab, use_keys):
    clear, first, second = map(new_place, ["sqlite", "redis", "postgres"])
    with clear.open() as saver:
        ordered = plant(saver)
    use_keys(OLD, variable="YAAB_TARGET_KEYS")
    yaab("copy", *at(clear), *at(first, "--to-"))
    use_keys(OLD)
    with first.open(keys=[OLD]) as saver:
        keyed = desk(saver).submit({"job": "done"}, key="late").thread_id
    use_keys(NEW, variable="YAAB_TARGET_KEYS")
    for copied in (8, 0):
        assert yaab("copy", *at(first), *at(second, "--to-"), "--json").json["copied"] == copied
    assert leaks_of(first) == leaks_of(second) == []
    with second.open(keys=[NEW]) as saver:
        assert desk(saver).submit({"job": "done"}, key="late").thread_id == keyed
        check_what_was_planted(saver, ordered, has_cells=False)


def test_a_copy_is_in_clear_only_when_that_is_asked_for(
    file, new_place, yaab, use_keys, monkeypatch
):
    use_keys(OLD)
    yaab("copy", *at(file), *at(target := new_place("sqlite")))
    assert leaks_of(target) == []
    monkeypatch.setenv("YAAB_TARGET_KEYS", "none")
    assert "no key was given" in yaab("copy", *at(file), *at(target), code=1).err
    yaab("copy", *at(file), *at(target := new_place("sqlite")))
    with target.open() as saver:
        assert desk(saver).get_state("asking").status == "paused"

"""A saver with keys works as any other, and its store holds nothing of the user's in clear."""

import asyncio
import sqlite3
from contextlib import closing
from threading import Event

import pytest

from tests.encryption.planting import (
    NEW,
    OLD,
    WORD,
    check_what_was_planted,
    desk,
    found_in,
    leaks_of,
    order,
    plant,
)
from tests.processes import run_python
from yaab._layout import checksum_of
from yaab.graph import MemorySaver


def test_nothing_that_was_planted_is_found(place):
    with place.open(keys=[OLD]) as saver:
        ordered = plant(saver)
        # Each of these would confirm a guess.
        checksums = [checksum_of(f).to_bytes(8) for f in saver.storage.read_whole("asking")[0]]
        assert found_in(place, *checksums) == []
        assert ordered != order(desk(MemorySaver())).thread_id
        assert leaks_of(place) == []
    with place.open(keys=[NEW, OLD]) as saver:
        check_what_was_planted(saver, ordered, engine="python")
    assert leaks_of(place) == []


def test_async_runs_alone_and_together(place):
    async def main():
        async with place.open(keys=[OLD]) as saver:
            app = desk(saver)

            async def ask(thread_id):
                await app.ainvoke({"job": "ask"}, thread_id=thread_id)
                await app.ainvoke(thread_id=thread_id, resume=thread_id)
                return (await app.aget_state(thread_id)).interrupts[0].value

            return [await ask("alone"), *await asyncio.gather(*map(ask, "abcd"))]

    assert asyncio.run(main()) == [f"{WORD} question 2"] * 5


@pytest.mark.slow
def test_a_huge_write_on_its_own_connection_is_encrypted(new_place):
    place, state = new_place("redis"), {"text": WORD * 300_000}
    with place.open(keys=[OLD]) as saver:
        saver.put("huge", 0, state)
        assert saver.get("huge") == (0, state)
    assert leaks_of(place) == []


def test_topics_are_keyed_and_savers_that_share_a_key_agree_on_them(new_place):
    place, heard = new_place("sqlite"), []
    for keys in ([NEW, OLD], [OLD], None):
        with place.open(keys=keys) as saver:
            signals, woken = saver.storage.signals, Event()
            signals.subscribe(WORD, woken.set)
            heard.append(set(signals.subscribers))
            signals.announce(WORD)
            assert woken.is_set()
    both, old, clear = heard
    assert old < both
    assert not clear & both


@pytest.mark.slow
def test_the_python_engine_and_store_share_a_file_with_the_c(new_place):
    place = new_place("sqlite")
    with place.open(keys=[OLD]) as saver:
        ordered = plant(saver)
    code = f"""
import sys
from tests.encryption.planting import *
from yaab.graph import SQLiteSaver
with SQLiteSaver({place.arguments[0]!r}, keys=[NEW, OLD]) as saver:
    check_what_was_planted(saver, {ordered!r}, engine="python")
print([name for name in sys.modules if name.startswith("yaab._native")])
"""
    assert run_python(code, YAAB_NO_NATIVE="1") == "[]\n"
    with place.open(keys=[NEW, OLD]) as saver:
        assert desk(saver).get_state("queued").status == "done"
    assert leaks_of(place) == []


@pytest.mark.slow
def test_forked_children_use_nonces_of_their_own(new_place):
    [path] = new_place("sqlite").arguments
    run_python(f"""
import os
from yaab.graph import SQLiteSaver
saver = SQLiteSaver({path!r}, keys=[bytes(32)])
saver.put("parent", 0, {{}})
for child in "ab":
    if not os.fork():
        saver.put(child, 0, {{}})
        os._exit(0)
    os.wait()
saver.put("parent", 1, {{}})
""")
    with closing(sqlite3.connect(path)) as file:
        query = "SELECT count(*), count(DISTINCT substr(frame, 23, 12)) FROM yaab_records"
        assert file.execute(query).fetchall() == [(4, 4)]


@pytest.mark.slow
def test_a_saver_without_keys_imports_none_of_this(new_place):
    code = f"""
import sys
from yaab.graph import SQLiteSaver
SQLiteSaver({new_place("sqlite").arguments[0]!r}).put("t", 0, {{}})
print([name for name in sys.modules if "crypt" in name or "cipher" in name])
"""
    assert run_python(code) == "[]\n"

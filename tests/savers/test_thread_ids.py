from enum import IntEnum, StrEnum
from uuid import UUID

import pytest

from tests.graphs import Logs, chain
from yaab.exceptions import InvalidArgumentError

ODD_IDS = [
    *["", " ", "a", "A", "a ", "a\n", "1", "01", "1.0", "NULL"],
    *["\N{LATIN SMALL LETTER E WITH ACUTE}", "e\N{COMBINING ACUTE ACCENT}", "🙂"],
    *["a:b", "a:", "{a}", "{a", "a}", "{}", "*", "a*", "%", "_", "\\", "../a", "%s", "$1"],
    *["'; DROP TABLE yaab_threads; --", '"'],
    *["x" * 1024, "x" * 1023 + "y", "🙂" * 256],
]


def test_any_text_is_an_id_of_its_own(saver):
    for thread_id in ODD_IDS:
        saver.put(thread_id, 0, {"id": thread_id})
    for thread_id in ODD_IDS:
        assert saver.history(thread_id) == [(0, {"id": thread_id})]
        saver.delete_thread(thread_id)
        assert saver.get(thread_id) is None


def test_an_empty_id_names_a_thread(saver):
    node = Logs("a")
    app = chain(a=node).compile(saver)
    assert app.invoke({}, thread_id="") == app.invoke(thread_id="")
    assert (node.calls, saver.get("default")) == (1, None)


def test_a_str_enum_names_the_thread_of_its_value(saver):
    saver.put(StrEnum("Threads", {"MAIN": "main"}).MAIN, 0, {})
    assert saver.get("main") == (0, {})


@pytest.mark.parametrize(
    "thread_id",
    ["x" * 1025, "🙂" * 256 + "x", "a\0b", "\ud800", True, 7.0, 10**5000, b"t"],
    ids=["too long", "too many bytes", "NUL", "lone surrogate", "bool", "float", "huge", "bytes"],
)
def test_a_bad_id_is_refused_by_reads_and_writes_alike(saver, thread_id):
    calls = [
        lambda: saver.put(thread_id, 0, {}),
        lambda: saver.get(thread_id),
        lambda: saver.history(thread_id),
        lambda: saver.delete_thread(thread_id),
        lambda: chain(a=Logs("a")).compile(saver).invoke({}, thread_id=thread_id),
    ]
    for call in calls:
        with pytest.raises(InvalidArgumentError, match="thread id"):
            call()


@pytest.mark.parametrize(
    ("thread_id", "text"),
    [
        (0, "0"),
        (IntEnum("Ids", {"SEVEN": 7}).SEVEN, "7"),
        (UUID(int=10), "00000000-0000-0000-0000-00000000000a"),
    ],
)
def test_a_uuid_or_an_int_stands_for_its_text(saver, invoke, thread_id, text):
    app = chain(a=lambda state, ctx: {"log": [ctx.thread_id]}).compile(saver)
    assert invoke(app, {}, thread_id=thread_id).state["log"] == [text]
    assert saver.get(thread_id) == saver.get(text) == saver.history(thread_id)[-1]
    assert app.update_state(thread_id, {"n": 1}) == next(app.history(thread_id))
    app.fork(thread_id, to=99)
    assert [thread.thread_id for thread in saver.threads(after=thread_id)] == ["99"]
    assert saver.prune(thread_id, keep_last=1).trimmed == [text]
    saver.delete_thread(thread_id)
    assert saver.get(text) is None

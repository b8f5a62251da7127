"""No command shows a secret that is in a thread."""

from collections import defaultdict
from types import MappingProxyType

import pytest
from pydantic import BaseModel, PostgresDsn, Secret, SecretBytes, SecretStr

from tests.cli.commands import at
from tests.values.samples import Page, Unregistered
from yaab._native import to_raw
from yaab.cli.values import as_json, as_text
from yaab.graph import START, Send, StateGraph

WORD = "hunter2"


class Login(BaseModel):
    key: SecretStr


def secrets(text):
    # Long enough to be changed by a splice.
    text = WORD * 20 + text
    return {
        "text": SecretStr(text),
        "bytes": SecretBytes(text.encode()),
        "any": Secret({text: [text], "same": [WORD] * 50 + [text]}),
        "model": Login(key=text),
        "keys": {SecretStr(text): 1},
        "dsn": PostgresDsn(f"postgresql://user:{text}@localhost/db"),
    }


def ask(sent, ctx):
    ctx.once("login", lambda: secrets("once"))
    return {"answer": ctx.interrupt(secrets("question")), "again": ctx.interrupt(sent)}


graph = StateGraph().add_node("rotate", lambda state: secrets("b") | {"pair": SecretStr(WORD)})
graph.add_node(ask).add_edge(START, "rotate")
graph.add_conditional_edges("rotate", lambda state: [Send("ask", secrets("sent"))])


def test_every_command_masks_secrets(yaab, file, engine, tmp_path):
    with file.open() as saver:
        app = graph.compile(saver, engine=engine)
        app.invoke(secrets("a") | {"pair": ["x", "y"]}, thread_id="t")
        app.invoke(thread_id="t", resume=secrets("answer"))
    thread, page = [*at(file), "t"], tmp_path / "page.html"
    resume = ["resume", f"{__name__}:graph", "t", "--store", *at(file), "--answer", "1"]
    commands = [["show", *thread], ["history", *thread], ["diff", *thread, "0", "1"]]
    commands += [["threads", *at(file)], ["verify", *at(file)]]
    printed = [yaab(*command, *more) for command in commands for more in ([], ["--json"])]
    printed += [yaab("view", *thread, "--output", page), yaab(*resume)]
    printed.append(yaab("history", *thread))
    assert "SecretStr(**********)" in printed[0].out
    assert "**********" in page.read_text()
    assert WORD not in str(printed) + page.read_text()


@pytest.mark.parametrize(
    ("value", "text", "in_json"),
    [
        (defaultdict(list, a=[1]), "defaultdict({'a': [1]})", {"a": [1]}),
        (MappingProxyType({"a": 1}), "mappingproxy({'a': 1})", {"a": 1}),
        (KeyError("a"), "KeyError: 'a'", "KeyError: 'a'"),
        (
            PostgresDsn("postgres://u:p@h/db"),
            "PostgresDsn(postgres://u:***@h/db)",
            "postgres://u:***@h/db",
        ),
        (
            Page[Unregistered](items=[]),
            "Page[Unregistered](items=[])",
            {"$type": "Page[Unregistered]", "items": []},
        ),
    ],
)
def test_libraries_values_are_shown_by_name(value, text, in_json):
    raw = to_raw(value)
    assert (as_text(raw), as_json(raw)) == (text, in_json)

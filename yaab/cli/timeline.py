"""The `view` command: a thread's events, and the page that draws them, in one file."""

import re
import sys
import webbrowser
from argparse import Namespace
from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import fields
from hashlib import sha256
from importlib.resources import files
from itertools import islice
from pathlib import Path
from string import Template
from typing import Any

from .._distribution import COMMAND
from ..exceptions import InvalidArgumentError
from .events import story_of
from .inbox import inbox_of, message_text, request_text
from .snapshots import state_of, summary_of
from .stores import open_store
from .stories import Event, Story
from .terminal import CommandError, Exit, say, to_json
from .values import as_lines, as_text
from .waits import ending_text, until, wait_text

# What the page leaves to `diff` and `show`, so that a browser can open any thread's.
_PREVIEW = 500
_MOST_CHANGES = 500
_MOST_STATE_LINES = 2000
_DOCTYPE = b"<!doctype html"
_EVENT_FIELDS = [field.name for field in fields(Event)]
_WORDS: dict[str, Callable[[dict[str, Any]], str]] = {
    "interrupts": until,
    "waits": wait_text,
    "endings": ending_text,
    "requests": request_text,
    "messages": message_text,
}


def view(arguments: Namespace) -> Exit:
    if arguments.output == "-" and arguments.open:
        raise InvalidArgumentError("--open needs a file, not stdout")
    with open_store(arguments) as saver:
        story = story_of(saver, arguments.thread, _preview)
        page = _page(story, {} if story.damage else inbox_of(saver.storage, story.last, _preview))
    if arguments.output == "-":
        sys.stdout.write(page)
    else:
        _save(page, arguments)
    return story.verdict()


def _save(page: str, arguments: Namespace) -> None:
    name = re.sub(r"[^\w-]+", "_", arguments.thread).strip("_-")[:60] or "thread"
    path = Path(arguments.output or f"{name}.html")
    _check_replaceable(path)
    path.write_text(page, encoding="ascii")
    say(str(path))
    if arguments.open and not webbrowser.open(path.resolve().as_uri()):
        raise CommandError("found no browser to open the page in")


def _check_replaceable(path: Path) -> None:
    """A slip such as `-o store.db` must not cost the store."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_DOCTYPE)).lower() not in (b"", _DOCTYPE):
                raise CommandError(
                    f"{str(path)!r} exists and is not a page; choose another --output"
                )


def _preview(raw: Any) -> str:
    return as_text(raw, _PREVIEW)


def _page(story: Story, inbox: dict[str, Any]) -> str:
    data = summary_of(story.last, _preview, is_newest=True) | inbox
    _add_words(data)
    if story.damage:
        data |= {"status": "damaged", "error": f"{story.damage}; only the readable steps are shown"}
    data["state"] = _cut(as_lines(state_of(story.last.raw)))
    data["command"] = COMMAND
    data["events"] = list(map(_compact, story.events))
    folder = files(__package__) / "page"
    style, script = ((folder / f"timeline.{kind}").read_text("ascii") for kind in ("css", "js"))
    return Template((folder / "timeline.html").read_text("ascii")).substitute(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # Without "<", nothing in the data can end its element.
        data=to_json(data).replace("<", "\\u003c"),
    )


def _compact(event: Event) -> dict[str, Any]:
    entry = {name: value for name in _EVENT_FIELDS if (value := getattr(event, name)) or value == 0}
    if len(event.changes) > _MOST_CHANGES:
        entry["changes"] = event.changes[:_MOST_CHANGES]
        entry["omitted"] = len(event.changes) - _MOST_CHANGES
    _add_words(entry)
    return entry


def _add_words(data: dict[str, Any]) -> None:
    """So that the page and the terminal say the same."""
    for name in _WORDS.keys() & data.keys():
        data[name] = [item | {"text": _WORDS[name](item)} for item in data[name]]


def _cut(lines: Iterable[str]) -> list[str]:
    rest = (line if len(line) <= _PREVIEW else f"{line[:_PREVIEW]}…" for line in lines)
    kept = list(islice(rest, _MOST_STATE_LINES))
    return [*kept, f"… `{COMMAND} show` prints the rest"] if next(rest, None) else kept


def _hash(source: str) -> str:
    return f"sha256-{b64encode(sha256(source.encode()).digest()).decode()}"

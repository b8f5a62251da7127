"""All that the command prints goes through here, so that stored text cannot act on a terminal."""

import io
import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence, Sized
from datetime import datetime
from enum import IntEnum
from itertools import islice
from time import monotonic
from traceback import format_exception
from typing import Any, TypeVar

from .._distribution import COMMAND
from ..exceptions import YaabError

T = TypeVar("T")

# Greedy, because a password that was not percent-encoded can hold almost any character.
_PASSWORD = re.compile(
    r"(://[^\s:/]*:)\S*(?=@)|(password\s*=\s*)(?:'[^']*'|[^\s&]+)", re.IGNORECASE
)
_LOGIN = re.compile(r"(:(?:/+[^\s:/]*:)?)[^\s].*(?=@)", re.DOTALL)
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_QUIET_SECONDS = 0.5
_WIDEST_COLUMN = 48
NAMES_SHOWN = 6
_JSON = json.JSONEncoder(default=datetime.isoformat)
# Enough to give each item of a list in the state a line.
_JSON_LEVELS_SPREAD = 3


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    #: The thread is paused or waiting.
    UNFINISHED = 3
    TIMED_OUT = 4
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class CommandError(YaabError):
    """The command cannot do what was asked. The message is all that the user sees."""


def safe(text: str) -> str:
    """With escapes in place of control characters, bidi controls and lone surrogates."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)


def without_logins(text: str) -> str:
    """For what may be a mistyped address. In other text it would hide too much."""
    return _LOGIN.sub(r"\1***", text)


def say(line: str = "") -> None:
    sys.stdout.write(f"{safe(line)}\n")


def warn(message: str) -> None:
    # A progress bar may be on the line.
    clear = "\r\x1b[K" if sys.stderr.isatty() else ""
    sys.stderr.write(f"{clear}{COMMAND}: {safe(without_passwords(message))}\n")


def show_traceback(error: BaseException) -> None:
    """From the first frame that is the user's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OUR_FOLDER):
        frames = frames.tb_next
    for line in "".join(format_exception(type(error), error, frames)).rstrip().split("\n"):
        sys.stderr.write(f"{safe(without_passwords(line))}\n")


def to_json(data: Any) -> str:
    """ASCII only, which is safe on a terminal too."""
    return _JSON.encode(data)


def say_json(data: Any) -> None:
    print("".join(_spread_json(data, _JSON_LEVELS_SPREAD, "\n")))


def _spread_json(data: Any, levels: int, margin: str) -> Iterator[str]:
    """Only the outer levels are indented, as `json` is several times slower when it indents."""
    is_dict = isinstance(data, dict)
    if not (levels and data and (is_dict or isinstance(data, list))):
        yield to_json(data)
        return
    lead, closing = "{}" if is_dict else "[]"
    for key, value in data.items() if is_dict else enumerate(data):
        yield f"{lead}{margin}  {to_json(str(key))}: " if is_dict else f"{lead}{margin}  "
        yield from _spread_json(value, levels - 1, f"{margin}  ")
        lead = ","
    yield margin + closing


def say_json_list(items: Iterable[Any]) -> None:
    """One array with an item on each line, written as the items come."""
    lead = "["
    for item in items:
        sys.stdout.write(f"{lead}\n{to_json(item)}")
        lead = ","
    print("[]" if lead == "[" else "\n]")


def say_table(rows: Iterable[Sequence[str]]) -> None:
    """Columns widen as they must, a thousand rows at a time, so that a long list starts at once."""
    widths: dict[int, int] = {}
    for batch in batches(([safe(cell) for cell in row] for row in rows), 1000):
        for index, column in enumerate(zip(*batch, strict=True)):
            widths[index] = min(max(widths.get(index, 0), *map(len, column)), _WIDEST_COLUMN)
        for row in batch:
            say("  ".join([*map(str.ljust, row[:-1], widths.values()), row[-1]]).rstrip())


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def progress(items: Iterable[T], doing: str, unit: str = "threads") -> Iterable[T]:
    return _with_bar(items, doing, unit) if sys.stderr.isatty() else items


def _with_bar(items: Iterable[T], doing: str, unit: str) -> Iterator[T]:
    """Importing tqdm takes longer than most jobs, so that waits until the bar is due."""
    rest, due = iter(items), monotonic() + _QUIET_SECONDS
    for done, item in enumerate(rest, 1):
        yield item
        if monotonic() >= due:
            from tqdm import tqdm

            total = len(items) if isinstance(items, Sized) else None
            yield from tqdm(rest, doing, total, leave=False, unit=f" {unit}", initial=done)
            return


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(counts: dict[str, int], most: int | None = NAMES_SHOWN) -> str:
    names = [name if n == 1 else f"{name} x{n}" for name, n in islice(counts.items(), most)]
    rest = len(counts) - len(names)
    return ", ".join(names) + (f" and {rest:,} more" if rest else "")


def clock(moment: datetime | None) -> str:
    return "-" if moment is None else f"{moment.isoformat(' ', 'seconds')[:19]}Z"


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def set_up_streams() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Only the last resort, so that an application's own logging setup takes over.
    logging.lastResort = _LogHandler(logging.WARNING)

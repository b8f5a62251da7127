"""Turns the words of a command line into values, or explains what is wrong with them."""

import json
import re
import sys
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NoReturn

from .terminal import Exit, warn, without_logins

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # The message quotes arguments, which may hold a password.
        self.print_usage(sys.stderr)
        warn(without_logins(message))
        self.exit(Exit.USAGE)


class CommandParser(Parser):
    """Plain argparse takes no THREAD or STEP once an option has followed STORE."""

    _is_parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # In older Pythons, intermixed parsing calls this for each of its two passes.
        if self._is_parsing:
            return super().parse_known_args(args, namespace)
        self._is_parsing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._is_parsing = False


class AddLabel(Action):
    """Collects each NAME=VALUE in a dict."""

    def __call__(
        self, parser: ArgumentParser, arguments: Namespace, text: Any, flag: str | None = None
    ) -> None:
        name, sign, value = text.partition("=")
        if not (name and sign):
            raise ArgumentError(self, f"expected NAME=VALUE, as in tenant=acme, not {text!r:.80}")
        labels = arguments.labels = arguments.labels or {}
        if labels.setdefault(name, value) != value:
            raise ArgumentError(self, f"the label {name!r} can have only one value")


def count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**63:
        raise ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip())
    if match is None:
        raise ArgumentTypeError(f"expected a duration such as 45s, 90m, 12h or 30d, not {text!r}")
    return float(match[1]) * _SECONDS[match[2]]


def seconds_or_zero(text: str) -> float:
    return duration(f"{text}s" if text[-1:].isdecimal() else text)


def seconds(text: str) -> float:
    if not 0 < (length := seconds_or_zero(text)) <= 10**9:
        raise ArgumentTypeError(f"expected more than 0 seconds and less than 30 years: {text!r}")
    return length


def age(text: str) -> float | datetime:
    """A bare number is refused: whoever means 30 days must not lose all but 30 seconds."""
    with suppress(ArgumentTypeError):
        return duration(text)
    with suppress(ValueError):
        if "-" in text:
            moment = datetime.fromisoformat(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ArgumentTypeError(
        f"expected an age such as 90m, 12h or 30d, or a date such as 2026-01-31, not {text!r}"
    )


def delay(text: str) -> float | datetime:
    with suppress(ArgumentTypeError):
        return seconds_or_zero(text)
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment
    raise ArgumentTypeError(
        "expected a duration such as 45s, 90m or 3d, or a time with its offset such as "
        f"2027-01-31T09:00Z, not {text!r}"
    )


def json_value(text: str) -> Any:
    """A dash stands for standard input, which other users of the host cannot see."""
    try:
        return json.loads(sys.stdin.read() if text == "-" else text)
    except (ValueError, RecursionError):
        what = "standard input" if text == "-" else f"{text!r:.80}"
        raise ArgumentTypeError(
            f'{what} is not JSON, such as true, 42 or {{"ok": true}}; for text use --text'
        ) from None


def json_object(example: str) -> Callable[[str], dict[str, Any]]:
    def parse(text: str) -> dict[str, Any]:
        with suppress(ArgumentTypeError):
            if isinstance(found := json_value(text), dict):
                return found
        raise ArgumentTypeError(f"expected a JSON object such as {example}")

    return parse

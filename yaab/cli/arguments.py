"""The command line's grammar and its help. Nothing here imports the runtime."""

import json
import re
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NoReturn

from .. import __version__
from .._stores import FILTERS
from .terminal import Exit, warn, without_logins

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_STORE = "a SQLite file, or a postgresql://, redis:// or rediss:// URL"

_EPILOG = f"""\
STORE is {_STORE}.
MODULE:APP names a compiled graph, as in shop.orders:app or orders.py:app.
`yaab COMMAND --help` says more about each command.

exit codes:
  0  success           2  wrong usage                130  interrupted
  1  failure, damage   3  resume: still has to wait  141  the output was closed
"""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # The message quotes arguments, which may hold a password.
        self.print_usage(sys.stderr)
        warn(without_logins(message))
        self.exit(Exit.USAGE)


class _CommandParser(_Parser):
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


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**63:
        raise ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)


def _duration(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip())
    if match is None:
        raise ArgumentTypeError(f"expected a duration such as 45s, 90m, 12h or 30d, not {text!r}")
    return float(match[1]) * _SECONDS[match[2]]


def _seconds(text: str) -> float:
    seconds = _duration(f"{text}s" if text[-1:].isdecimal() else text)
    if not 0 < seconds <= 10**9:
        raise ArgumentTypeError(f"expected more than 0 seconds and less than 30 years: {text!r}")
    return seconds


def _age(text: str) -> float | datetime:
    """A bare number is refused: whoever means 30 days must not lose all but 30 seconds."""
    with suppress(ArgumentTypeError):
        return _duration(text)
    with suppress(ValueError):
        if "-" in text:
            moment = datetime.fromisoformat(text)
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ArgumentTypeError(
        f"expected an age such as 90m, 12h or 30d, or a date such as 2026-01-31, not {text!r}"
    )


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ArgumentTypeError(
            f'{text!r:.80} is not JSON, such as true, 42 or {{"ok": true}}; for text use --text'
        ) from None


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ArgumentTypeError):
        if isinstance(answers := _json(text), dict):
            return answers
    raise ArgumentTypeError('expected a JSON object such as {"QUESTION_ID": true}')


def _add_store_options(parser: ArgumentParser, *, has_target: bool = False) -> None:
    group = parser.add_argument_group("store options")
    for lead, of in [("--", "")] + [("--to-", " of TARGET")] * has_target:
        group.add_argument(
            f"{lead}table", metavar="NAME", help=f"the Postgres table{of} (yaab_checkpoints)"
        )
        group.add_argument(
            f"{lead}prefix", metavar="TEXT", help=f"the Redis key prefix{of} (yaab:checkpoint)"
        )
    group.add_argument(
        "--timeout", type=_seconds, metavar="SECONDS", help="how long to wait for a store (30)"
    )


def _add_ttl(parser: ArgumentParser, flag: str) -> None:
    parser.add_argument(
        flag, type=_seconds, metavar="DURATION", help="let what is written to Redis expire, e.g. 7d"
    )


class _Commands:
    """Each command is the function of its name in `module`."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._choices = parser.add_subparsers(
            dest="command", metavar="COMMAND", required=True, parser_class=_CommandParser
        )

    def add(
        self, module: str, name: str, summary: str, more: str = "", *, has_json: bool = True
    ) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}. {more}"
        parser = self._choices.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        parser.set_defaults(module=module)
        if has_json:
            parser.add_argument("--json", action="store_true", help="print JSON")
        return parser

    def on_store(
        self, module: str, name: str, summary: str, more: str = "", *, has_json: bool = True
    ) -> ArgumentParser:
        parser = self.add(module, name, summary, more, has_json=has_json)
        parser.add_argument("store", metavar="STORE", help=_STORE)
        _add_store_options(parser, has_target=name == "copy")
        return parser


def _add_thread(parser: ArgumentParser) -> None:
    parser.add_argument("thread", metavar="THREAD", help="the thread's id")


def _add_threads(parser: ArgumentParser) -> None:
    parser.add_argument(
        "threads", metavar="THREAD", nargs="*", default=[], help="only these threads (all)"
    )


def _add_app(parser: ArgumentParser) -> None:
    parser.add_argument(
        "app", metavar="MODULE:APP", help="a graph, or a function that returns one, e.g. shop:app"
    )


def _add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument("--deps", metavar="MODULE:NAME", help="the object that is ctx.deps")
    parser.add_argument(
        "--max-concurrency", type=_count, metavar="N", help="how many siblings run at a time"
    )
    parser.add_argument("--store", help="use this store in place of the graph's checkpointer")
    _add_ttl(parser, "--ttl")
    _add_store_options(parser)


def _add_reading(commands: _Commands) -> None:
    parser = commands.on_store(
        "reading",
        "threads",
        "list threads, in the order of their ids",
        "On Redis it omits those that only upstream has written, which are in no index.",
    )
    parser.add_argument(
        "--status",
        choices=FILTERS,
        help="abandoned means that its runner handed it over, or is gone",
    )
    amount = parser.add_mutually_exclusive_group()
    amount.add_argument("--limit", type=_count, default=100, metavar="N", help="how many (100)")
    amount.add_argument("--all", action="store_true", help="list them all")
    parser.add_argument("--after", metavar="THREAD", help="start after this id")

    parser = commands.on_store(
        "reading", "show", "print a thread's state, open questions and last error"
    )
    _add_thread(parser)
    parser.add_argument("--step", type=int, help="as it was at this step")

    parser = commands.on_store("reading", "history", "list what happened in a thread, oldest first")
    _add_thread(parser)
    parser.add_argument("--limit", type=_count, metavar="N", help="only the last N events")

    parser = commands.on_store(
        "reading",
        "diff",
        "compare a thread's state at two steps",
        "With one step, print what that step changed; with none, what the newest one did.",
    )
    _add_thread(parser)
    parser.add_argument("first", metavar="STEP", type=int, nargs="?", help="the step to start from")
    parser.add_argument("second", metavar="OTHER", type=int, nargs="?", help="the step to end at")

    parser = commands.on_store(
        "timeline",
        "view",
        "write a thread's timeline as one HTML page",
        "The page needs no network. It holds the thread's state, so share it with care.",
        has_json=False,
    )
    _add_thread(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="where to write it; - is stdout (THREAD.html)"
    )
    parser.add_argument("--open", action="store_true", help="open it in a browser")


def _add_upkeep(commands: _Commands) -> None:
    parser = commands.on_store(
        "removing",
        "prune",
        "remove old steps or old threads",
        "With both options it removes only steps, and only those that meet both. "
        "It is safe beside live runs.",
    )
    _add_threads(parser)
    parser.add_argument(
        "--keep-last", type=_count, metavar="N", help="keep only each thread's last N steps"
    )
    parser.add_argument(
        "--older-than",
        type=_age,
        metavar="AGE",
        help="delete done, failed and cancelled threads, idle since: 30d, 12h, 2026-01-31",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would be removed")

    parser = commands.on_store("removing", "delete", "delete threads, with all their history")
    parser.add_argument("threads", metavar="THREAD", nargs="+", help="their ids")
    parser.add_argument("--force", action="store_true", help="even if a thread is being run")

    parser = commands.on_store(
        "verifying",
        "verify",
        "check every checksum and chain",
        "For a damaged thread it says which steps can still be read, and exits with 1.",
    )
    _add_threads(parser)

    parser = commands.on_store(
        "copying",
        "copy",
        "copy threads to another store",
        "It overwrites nothing. Run it again to finish an interrupted copy, or to add newer steps.",
    )
    parser.add_argument("target", metavar="TARGET", help="a store, which is created if need be")
    _add_threads(parser)
    _add_ttl(parser, "--to-ttl")

    commands.on_store(
        "migrating",
        "migrate",
        "bring a store's schema up to date, or create the store",
        "Savers do this as they connect. Run it for those that lack the rights.",
    )


def _add_running(commands: _Commands) -> None:
    parser = commands.add(
        "running",
        "resume",
        "answer a paused thread, or continue one that failed or crashed",
        "It exits with 3 if the thread is paused afterwards.",
    )
    _add_app(parser)
    _add_thread(parser)
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument(
        "--answer", type=_json, default=SUPPRESS, metavar="JSON", help="the answer, e.g. true"
    )
    answer.add_argument(
        "--text", dest="answer", default=SUPPRESS, metavar="TEXT", help="the answer, as a string"
    )
    answer.add_argument(
        "--answers", type=_json_object, metavar="JSON", help='answers by id: {"ID": true, ...}'
    )
    parser.add_argument(
        "--max-supersteps", type=_count, metavar="N", help="the step limit of this call (10000)"
    )
    _add_run_options(parser)

    parser = commands.add(
        "running",
        "worker",
        "recover abandoned threads until stopped",
        "SIGTERM or Ctrl-C lets the thread in hand finish. A second signal leaves it to the next "
        "worker.",
    )
    _add_app(parser)
    parser.add_argument(
        "--interval", type=_seconds, default=5, metavar="SECONDS", help="how often to look (5)"
    )
    parser.add_argument("--once", action="store_true", help="look once, then exit")
    _add_run_options(parser)

    _add_app(commands.add("running", "draw", "print a graph as Mermaid", has_json=False))
    parser = commands.add(
        "health",
        "doctor",
        "report the engine, the backends and what is missing",
        "It exits with 1 if the native engine is missing, or an extension does not load.",
    )
    parser.add_argument(
        "store", metavar="STORE", nargs="?", help="also report whether this store can lose writes"
    )
    _add_store_options(parser)


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="yaab",
        description="Inspect, maintain and run the threads of yaab.graph.",
        epilog=_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"yaab {__version__}")
    commands = _Commands(parser)
    _add_reading(commands)
    _add_upkeep(commands)
    _add_running(commands)
    return parser

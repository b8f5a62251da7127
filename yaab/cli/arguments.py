"""The command line's grammar and its help. Nothing here imports the runtime."""

from argparse import SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter

from .._distribution import COMMAND, PACKAGE, __version__
from .._stores import FILTERS
from . import parsing

_STORE = "a SQLite file, or a postgresql://, redis:// or rediss:// URL"

_EPILOG = f"""\
STORE is {_STORE}.
MODULE:APP names a compiled graph, as in shop.orders:app or orders.py:app.
YAAB_KEYS holds an encrypted store's keys, newest first, in hexadecimal or base64.
`{COMMAND} COMMAND --help` says more about each command.

exit codes:
  0  success           3  the thread still has to wait  130  interrupted
  1  failure, damage   4  --wait-for ran out            141  the output was closed
  2  wrong usage
"""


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
        "--timeout",
        type=parsing.seconds,
        metavar="SECONDS",
        help="how long to wait for a store (30)",
    )


def _add_ttl(parser: ArgumentParser, flag: str) -> None:
    parser.add_argument(
        flag,
        type=parsing.seconds,
        metavar="DURATION",
        help="let what is written to Redis expire, e.g. 7d",
    )


class _Commands:
    """Each command is the function of its name in `module`."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._choices = parser.add_subparsers(
            dest="command", metavar="COMMAND", required=True, parser_class=parsing.CommandParser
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

    def on_app(self, module: str, name: str, summary: str, more: str = "") -> ArgumentParser:
        parser = self.add(module, name, summary, more)
        _add_app(parser)
        parser.add_argument("--name", help="the name to compile a StateGraph with")
        parser.add_argument("--store", help="use this store in place of the graph's checkpointer")
        _add_ttl(parser, "--ttl")
        _add_store_options(parser)
        return parser


def _add_thread(parser: ArgumentParser) -> None:
    parser.add_argument("thread", metavar="THREAD", help="the thread's id")


def _add_threads(parser: ArgumentParser) -> None:
    parser.add_argument(
        "threads", metavar="THREAD", nargs="*", default=[], help="only these threads (all)"
    )


def _add_labels(parser: ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--label",
        action=parsing.AddLabel,
        dest="labels",
        metavar="NAME=VALUE",
        help=f"{meaning}; it may be repeated",
    )


def _add_paging(parser: ArgumentParser) -> None:
    _add_labels(parser, "only threads that have this label")
    parser.add_argument("--graph", metavar="NAME", help="only threads of the graph with this name")
    amount = parser.add_mutually_exclusive_group()
    amount.add_argument(
        "--limit", type=parsing.count, default=100, metavar="N", help="how many (100)"
    )
    amount.add_argument("--all", action="store_true", help="list them all")
    parser.add_argument("--after", metavar="THREAD", help="start after this id, or this cursor")


def _add_app(parser: ArgumentParser) -> None:
    parser.add_argument(
        "app", metavar="MODULE:APP", help="a graph, or a function that returns one, e.g. shop:app"
    )


def _add_answers(parser: ArgumentParser) -> None:
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument(
        "--answer",
        type=parsing.json_value,
        default=SUPPRESS,
        metavar="JSON",
        help="the answer, e.g. true",
    )
    answer.add_argument(
        "--text", dest="answer", default=SUPPRESS, metavar="TEXT", help="the answer, as a string"
    )
    by_id = parsing.json_object('{"QUESTION_ID": true}')
    answer.add_argument(
        "--answers", type=by_id, metavar="JSON", help='answers by id: {"ID": true, ...}'
    )
    _add_count(parser, "--max-supersteps", "the step limit of this call (10000)")


def _add_count(parser: ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(flag, type=parsing.count, metavar="N", help=meaning)


def _add_run_options(parser: ArgumentParser, *, has_deps: bool = True) -> None:
    if has_deps:
        parser.add_argument(
            "--deps", metavar="MODULE:NAME", help="ctx.deps, or a context manager that gives it"
        )
    _add_count(parser, "--max-concurrency", "how many siblings run at a time")


def _add_reading(commands: _Commands) -> None:
    parser = commands.on_store(
        "reading",
        "threads",
        "list threads",
        "On Redis it omits those that only upstream has written, which are in no index.",
    )
    parser.add_argument(
        "--status",
        choices=FILTERS,
        help="abandoned means that its runner handed it over, or is gone",
    )
    _add_paging(parser)
    parser.add_argument(
        "--order",
        choices=("id", "newest", "oldest"),
        default="id",
        help="by id, or by the last write (id)",
    )
    parser.add_argument(
        "--waits", action="store_true", help="add what each waits for, and what is in its inbox"
    )

    _add_paging(commands.on_store("tenants", "questions", "list the open questions"))

    parser = commands.on_store(
        "reading", "show", "print a thread's state, waits, inbox and last error"
    )
    _add_thread(parser)
    parser.add_argument("--step", type=int, help="as it was at this step")

    parser = commands.on_store("history", "history", "list what happened in a thread, oldest first")
    _add_thread(parser)
    parser.add_argument("--limit", type=parsing.count, metavar="N", help="only the last N events")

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
    _add_labels(parser, "only threads that have this label")
    parser.add_argument(
        "--keep-last", type=parsing.count, metavar="N", help="keep only each thread's last N steps"
    )
    parser.add_argument(
        "--older-than",
        type=parsing.age,
        metavar="AGE",
        help="delete done, failed and cancelled threads, idle since: 30d, 12h, 2026-01-31",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would be removed")

    parser = commands.on_store("removing", "delete", "delete threads, with all their history")
    parser.add_argument("threads", metavar="THREAD", nargs="*", default=[], help="their ids")
    _add_labels(parser, "erase all threads that have this label, and stop their runs")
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
        "It overwrites nothing. Run it again to finish an interrupted copy, or to add newer steps. "
        "TARGET is encrypted with YAAB_KEYS, unless YAAB_TARGET_KEYS has other keys or is 'none'.",
    )
    parser.add_argument("target", metavar="TARGET", help="a store, which is created if need be")
    _add_threads(parser)
    _add_labels(parser, "only threads that have this label")
    _add_ttl(parser, "--to-ttl")

    commands.on_store(
        "rekeying",
        "rekey",
        "encrypt a store with the first key of YAAB_KEYS",
        "It rotates keys beside live runs. Stop a store's workers before it is first encrypted. "
        "Run it again if it is interrupted.",
    )

    commands.on_store(
        "migrating",
        "migrate",
        "bring a store's schema up to date, or create the store",
        "Savers do this as they connect. Run it for those that lack the rights.",
    )


def _add_running(commands: _Commands) -> None:
    parser = commands.on_app(
        "running",
        "resume",
        "answer a paused thread, or continue one that failed, crashed or is due",
        "It exits with 3 if the thread is paused or waiting afterwards.",
    )
    _add_thread(parser)
    _add_answers(parser)
    _add_labels(parser, "give the thread this label")
    _add_run_options(parser)

    parser = commands.on_app(
        "working",
        "worker",
        "run the threads that are queued, due or abandoned, until stopped",
        "SIGTERM or Ctrl-C gives the runs in hand their grace period. A second signal leaves them "
        "to the next worker at once. A graph with no name only has its abandoned threads "
        "recovered, one at a time.",
    )
    _add_count(parser, "--concurrency", "how many threads it runs at a time (100)")
    parser.add_argument(
        "--grace",
        type=parsing.seconds_or_zero,
        metavar="SECONDS",
        help="how long runs may go on once it is told to stop (10)",
    )
    parser.add_argument(
        "--interval",
        type=parsing.seconds,
        default=2,
        metavar="SECONDS",
        help="how often to look for abandoned threads (2)",
    )
    parser.add_argument(
        "--keep-events",
        type=parsing.seconds,
        metavar="DURATION",
        help="how long after its end a run can be followed (1d)",
    )
    parser.add_argument("--once", action="store_true", help="exit when nothing more is due")
    _add_run_options(parser)

    commands.on_app(
        "checking",
        "check",
        "list the unfinished threads that this code could not continue",
        "It runs the graph's migrations and no node, and writes nothing. It exits with 1 if it "
        "finds any.",
    )
    _add_app(commands.add("running", "draw", "print a graph as Mermaid", has_json=False))


def _add_submit(commands: _Commands) -> None:
    parser = commands.on_app(
        "submitting",
        "submit",
        "ask the workers for a run, or give them an answer",
        "It prints the thread's id once the request is stored.",
    )
    parser.add_argument(
        "inputs",
        metavar="INPUTS",
        nargs="?",
        type=parsing.json_object('{"items": 2}'),
        help="a JSON object, or - to read one from standard input",
    )
    parser.add_argument("--thread", metavar="THREAD", help="the thread's id (a new one)")
    parser.add_argument("--key", help="a repeat of the request with this key adds nothing")
    parser.add_argument(
        "--if-busy",
        choices=("enqueue", "reject", "interrupt"),
        default="enqueue",
        help="what to do if the thread has an unfinished run (enqueue)",
    )
    parser.add_argument(
        "--delay", type=parsing.delay, metavar="WHEN", help="start then: 90m, 2027-01-31T09:00Z"
    )
    parser.add_argument("--priority", type=int, default=0, metavar="N", help="higher goes first")
    limit = '{"name": "acme", "concurrency": 2}'
    parser.add_argument(
        "--limit", type=parsing.json_object(limit), metavar="JSON", help=f"a Limit, e.g. {limit}"
    )
    _add_answers(parser)
    _add_labels(parser, "give the thread this label")
    _add_run_options(parser, has_deps=False)
    parser.add_argument(
        "--wait", action="store_true", help="wait until the run ends or asks, and print its result"
    )
    parser.add_argument(
        "--wait-for",
        type=parsing.seconds_or_zero,
        metavar="DURATION",
        help="the same, but exit with 4 after this long",
    )


def _add_background(commands: _Commands) -> None:
    _add_submit(commands)

    parser = commands.on_app("submitting", "send", "send a message to a thread")
    _add_thread(parser)
    parser.add_argument("topic", metavar="TOPIC", help="what the node gives to ctx.receive")
    parser.add_argument(
        "data", metavar="JSON", nargs="?", help="the message, or - to read it from standard input"
    )
    parser.add_argument("--text", help="the message, as a string")
    parser.add_argument("--key", help="a repeat of the message with this key is ignored")

    parser = commands.on_app("submitting", "cancel", "stop a thread's run, and empty its queue")
    _add_thread(parser)

    parser = commands.on_app(
        "following",
        "follow",
        "print a submitted run's events as they come",
        "It ends when the run does, or with exit code 3 when the run opens a question.",
    )
    _add_thread(parser)
    parser.add_argument("--after", metavar="CURSOR", help="start behind this event")
    parser.add_argument(
        "--kinds",
        type=lambda text: text.split(","),
        metavar="KINDS",
        help="some of update,custom,retry,reset,interrupt,result (all)",
    )

    commands.on_app("submitting", "schedules", "list a graph's schedules")


def _add_doctor(commands: _Commands) -> None:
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
    parser = parsing.Parser(
        prog=COMMAND,
        description=f"Inspect, maintain and run the threads of {PACKAGE}.graph.",
        epilog=_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"{COMMAND} {__version__}")
    commands = _Commands(parser)
    _add_reading(commands)
    _add_upkeep(commands)
    _add_running(commands)
    _add_background(commands)
    _add_doctor(commands)
    return parser

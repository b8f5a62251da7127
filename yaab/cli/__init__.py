"""The `yaab` command. docs/cli.md describes it."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..exceptions import InvalidArgumentError, YaabError
from .arguments import build_parser
from .terminal import Exit, set_up_streams, warn

# Values nest 500 deep, and showing one takes a few calls a level.
_RECURSION_LIMIT = 4000


def main(argv: Sequence[str] | None = None) -> int:
    set_up_streams()
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    try:
        try:
            return _run(argv)
        finally:
            _flush()
    except KeyboardInterrupt:
        warn("interrupted")
        return Exit.INTERRUPTED
    except BrokenPipeError:
        return Exit.CLOSED_PIPE
    except (YaabError, OSError) as error:
        warn(str(error))
        return Exit.USAGE if isinstance(error, InvalidArgumentError) else Exit.FAILED


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def _run(argv: Sequence[str] | None) -> int:
    parser = build_parser()
    if not (sys.argv[1:] if argv is None else argv):
        parser.print_help(sys.stderr)
        return Exit.USAGE
    arguments = parser.parse_args(argv)
    # Imported only now, so that help and usage errors do not wait for the runtime to load.
    command = getattr(import_module(f".{arguments.module}", __package__), arguments.command)
    return command(arguments) or Exit.OK

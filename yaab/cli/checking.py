"""The `check` command."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from typing import Any

from .._needs import Work
from .._run.drivers import drive
from .._worker.checking import check_inputs, check_thread, unfinished_ids
from .._worker.schedules import stored_inputs
from ..exceptions import StorageError, YaabError
from .apps import load_with_store
from .terminal import Exit, counted, say, say_json


def check(arguments: Namespace) -> Exit:
    runtime = load_with_store(arguments).runtime
    problems: list[dict[str, str]] = []

    def has_tried(work: Work[Any], **subject: str) -> bool:
        try:
            with redirect_stdout(sys.stderr):  # A migration may print.
                return bool(drive(runtime.with_classes(work)))
        except StorageError:
            raise
        except YaabError as error:
            problems.append(subject | {"problem": str(error)})
            return True

    ids = dict.fromkeys(unfinished_ids(runtime))
    threads = sum(has_tried(check_thread(runtime, id_), thread_id=id_) for id_ in ids)
    if runtime.program.name is not None:
        for name, parcel in drive(stored_inputs(runtime)).items():
            has_tried(check_inputs(runtime, parcel, f"schedule {name!r}", None), schedule=name)

    if arguments.json:
        say_json({"threads": threads, "problems": problems})
    else:
        for problem in problems:
            is_thread = "thread_id" in problem
            what = (
                f"thread {problem['thread_id']!r}"
                if is_thread
                else f"schedule {problem['schedule']!r}"
            )
            say(f"{what} would not go on")
            say(f"  {problem['problem']}")
        say(f"{counted(threads, 'thread')} checked, {counted(len(problems), 'problem')}")
    return Exit.FAILED if problems else Exit.OK

"""The `verify` command."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from .._storage.durable import DurableSaver
from ..exceptions import CorruptCheckpointError
from .damage import problem_in, survey
from .fetching import UnknownThread, each_thread, upstream_steps, whole_thread
from .inbox import damage_in_inboxes
from .stores import Place
from .terminal import Exit, counted, say, say_json

_INBOXES_AT_ONCE = 50


def verify(arguments: Namespace) -> Exit:
    threads = records = 0
    damaged = []
    # Upstream's threads have none, and their store may lack our tables.
    with_inboxes: list[str] = []
    place = Place(arguments)
    with place.open_as_it_is() as saver:
        for thread_id, segment in each_thread(place, saver, arguments.threads, "verifying"):
            try:
                whole = whole_thread(saver, thread_id, segment)
                records += len(whole.frames) + len(upstream_steps(saver, whole))
                if whole.frames:
                    with_inboxes.append(thread_id)
            except UnknownThread:  # It was deleted just now.
                continue
            except CorruptCheckpointError as error:
                damaged.append(_report(saver, thread_id, error))
            threads += 1
            if len(with_inboxes) >= _INBOXES_AT_ONCE:
                damaged += _inbox_reports(saver, with_inboxes)
                with_inboxes.clear()
        damaged += _inbox_reports(saver, with_inboxes)
    if arguments.json:
        say_json({"threads": threads, "sound_records": records, "damaged": damaged})
    else:
        for report in damaged:
            _say_report(report)
        verdict = f"{len(damaged):,} damaged" if damaged else f"{counted(records, 'record')}, sound"
        say(f"{counted(threads, 'thread')}, {verdict}")
    return Exit.FAILED if damaged else Exit.OK


def _report(saver: DurableSaver, thread_id: str, error: CorruptCheckpointError) -> dict[str, Any]:
    found = survey(saver.storage.store, thread_id)
    return {
        "thread_id": thread_id,
        "problems": found.problems or [problem_in(error, thread_id)],
        "readable_steps": found.step_ranges(),
    }


def _inbox_reports(saver: DurableSaver, ids: list[str]) -> Iterator[dict[str, Any]]:
    for thread_id, problems in damage_in_inboxes(saver, ids):
        steps = survey(saver.storage.store, thread_id).step_ranges()
        yield {"thread_id": thread_id, "problems": problems, "readable_steps": steps}


def _say_report(report: dict[str, Any]) -> None:
    say(f"thread {report['thread_id']!r} is damaged")
    for problem in report["problems"]:
        say(f"  {problem}")
    ranges = (
        str(low) if low == high else f"{low}-{high}" for low, high in report["readable_steps"]
    )
    say(f"  readable steps: {', '.join(ranges) or 'none'}")

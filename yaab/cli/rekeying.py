"""The `rekey` command."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from .._storage.durable import DurableStorage
from .._storage.encryption import rekeying
from .._storage.encryption.database import exclusively
from .._storage.encryption.rekeying import CELLS, Findings, Rekeyer
from ..exceptions import InvalidArgumentError
from .keys import keys_for
from .stores import Place
from .terminal import CommandError, Exit, counted, progress, say, say_json, warn

_BATCH = 100
#: The last pass is one that finds nothing to do, which shows that the older keys can be dropped.
_MAX_PASSES = 4
_STUBBORN = "it is damaged, or some process still writes to it without the newest key"
_REMAINS = {
    "Postgres": "Postgres keeps the text in clear until VACUUM (FULL, ANALYZE) on these tables",
    "Redis": "Redis keeps the text in clear in its files until BGREWRITEAOF and BGSAVE",
}


def rekey(arguments: Namespace) -> Exit:
    if keys_for() is None:
        raise InvalidArgumentError(
            "rekey needs keys: set YAAB_KEYS to them, in hexadecimal or base64, newest first"
        )
    place, total = Place(arguments), Findings()
    with place.open() as saver:
        storage = saver.storage
        _refuse_runs_in_clear(storage)
        exclusively(storage.perform, rekeying.begin)
        for _ in range(_MAX_PASSES):
            last = _one_pass(storage)
            total.in_clear |= last.in_clear
            total.outdated |= last.outdated
            total.problems |= last.problems
            if not (left := last.in_clear | last.outdated):
                break
        problems = dict.fromkeys(left, _STUBBORN) | total.problems
        exclusively(storage.perform, rekeying.scrub if problems else rekeying.finish)
    _report(total, problems, arguments.json)
    if total.in_clear and place.kind in _REMAINS:
        warn(_REMAINS[place.kind])
    return Exit.FAILED if problems else Exit.OK


def _refuse_runs_in_clear(storage: DurableStorage) -> None:
    for thread in storage.threads("running"):
        if exclusively(storage.perform, partial(rekeying.is_in_clear, thread.thread_id)):
            raise CommandError(
                f"thread {thread.thread_id!r} is being run without keys; stop every process that "
                "uses this store before it is encrypted"
            )


def _one_pass(storage: DurableStorage) -> Findings:
    findings = Findings()

    def do(method: Callable[..., None], *arguments: Any) -> None:
        exclusively(
            storage.perform, lambda database: method(Rekeyer(database, findings), *arguments)
        )

    do(Rekeyer.cells)
    for ids in _batches(thread.thread_id for thread in storage.threads()):
        do(Rekeyer.threads, ids)
    for ids in _batches(exclusively(storage.perform, lambda database: database.raw.upstream_ids())):
        do(Rekeyer.upstream_threads, ids)
    return findings


def _batches(ids: Iterable[str]) -> Iterator[list[str]]:
    rest = iter(progress(ids, "rekeying"))
    while batch := list(islice(rest, _BATCH)):
        yield batch


def _report(total: Findings, problems: dict[str, str], as_json: bool) -> None:
    encrypted = len(total.in_clear - {CELLS})
    rotated = len(total.outdated - total.in_clear - {CELLS})
    skipped = [
        {"thread_id": None if thread_id == CELLS else thread_id, "reason": reason}
        for thread_id, reason in sorted(problems.items())
    ]
    if as_json:
        say_json({"encrypted": encrypted, "rotated": rotated, "skipped": skipped})
        return
    for entry in skipped:
        what = "schedules or limits" if entry["thread_id"] is None else repr(entry["thread_id"])
        say(f"skipped {what}: {entry['reason']}")
    say(f"{counted(encrypted, 'thread')} encrypted, {rotated:,} moved to the newest key")
    say("keep the older keys for now" if skipped else "the store needs only the newest key")

"""The `prune` and `delete` commands."""

from argparse import Namespace
from collections.abc import Iterable
from contextlib import suppress

from .._storage.retention import cutoff_for, threads_to_prune
from ..exceptions import CorruptCheckpointError, InvalidArgumentError
from .damage import problem_in
from .fetching import require
from .stores import Place
from .tenants import erase_labelled, labelled_ids
from .terminal import CommandError, Exit, counted, progress, say, say_json


def prune(arguments: Namespace) -> Exit:
    keep_last, age, dry_run = arguments.keep_last, arguments.older_than, arguments.dry_run
    if keep_last is None and age is None:
        raise InvalidArgumentError("prune needs --keep-last, --older-than or both")
    cutoff = None if age is None else cutoff_for(age)
    deleted, trimmed, skipped = [], [], []
    place = Place(arguments)
    with place.open_as_it_is() as saver:
        ids: Iterable[str]
        if arguments.labels:
            ids = labelled_ids(place, saver, arguments)
        else:
            ids = require(saver, arguments.threads) or threads_to_prune(
                saver.storage, keep_last, cutoff
            )
        for thread_id in progress(ids, "pruning"):
            try:
                pruned = saver.prune(thread_id, keep_last, cutoff, dry_run=dry_run)
            except CorruptCheckpointError as error:
                skipped.append({"thread_id": thread_id, "reason": problem_in(error, thread_id)})
                continue
            deleted += pruned.deleted
            trimmed += pruned.trimmed
    if arguments.json:
        say_json({"dry_run": dry_run, "deleted": deleted, "trimmed": trimmed, "skipped": skipped})
    else:
        ids = deleted + trimmed
        plan, fact = ("would delete", "deleted") if keep_last is None else ("would trim", "trimmed")
        for thread_id in ids if dry_run else ():
            say(f"{plan} {thread_id!r}")
        for entry in skipped:
            say(f"skipped {entry['thread_id']!r}: {entry['reason']}")
        say(f"{plan if dry_run else fact} {counted(len(ids), 'thread')}")
    return Exit.FAILED if skipped else Exit.OK


def delete(arguments: Namespace) -> None:
    ids = erase_labelled(arguments) if arguments.labels else _delete_by_id(arguments)
    if arguments.json:
        say_json({"deleted": ids})
    else:
        say(f"deleted {counted(len(ids), 'thread')}")


def _delete_by_id(arguments: Namespace) -> list[str]:
    if not arguments.threads:
        raise InvalidArgumentError("delete needs the ids of threads, or --label")
    with Place(arguments).open() as saver:
        ids = require(saver, arguments.threads)
        for thread_id in () if arguments.force else ids:
            # Deleting is how one gets rid of a damaged thread.
            with suppress(CorruptCheckpointError):
                newest = saver.storage.load(thread_id)
                if newest is not None and newest.current_status() == "running":
                    raise CommandError(
                        f"thread {thread_id!r} is being run; --force deletes it and stops that run"
                    )
        for thread_id in progress(ids, "deleting"):
            saver.delete_thread(thread_id)
    return ids

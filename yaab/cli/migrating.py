"""The `migrate` command."""

from argparse import Namespace

from .._storage.backends.database import VersionedDatabase
from .stores import Place
from .terminal import say, say_json


def migrate(arguments: Namespace) -> None:
    probe = Place(arguments, may_create=True).probe()
    migrations = probe.database.migrations
    before = probe.ask(lambda database: database.version())
    probe.ask(VersionedDatabase.migrate)
    applied, version = migrations[before:], len(migrations)
    if arguments.json:
        steps = [{"version": each.number, "name": each.name} for each in applied]
        say_json({"from": before, "to": version, "applied": steps})
        return
    for each in applied:
        say(f"applied {each.number}: {each.name}")
    outcome = "is up to date" if not applied else "was migrated" if before else "was created"
    say(f"the store {outcome}; its schema version is {version}")

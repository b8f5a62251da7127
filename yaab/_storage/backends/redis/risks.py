"""Finds the settings under which a Redis server can lose writes that it has acknowledged.

It asks by INFO, since managed services block CONFIG.
"""

import logging

from ...._stores import Connector
from .requests import MAY_BE_REFUSED, how

log = logging.getLogger("yaab.savers")

_reported: set[tuple[str, ...]] = set()


def settings_at(connector: Connector, slot: int) -> dict[str, str] | None:
    """Those of the node that has the slot. None if the user may not see them."""
    [info] = connector.run([(how(flags=MAY_BE_REFUSED, slot=slot), "INFO")], True)
    return None if info is None else dict(line.partition(":")[::2] for line in info.splitlines())


def risks_in(settings: dict[str, str]) -> list[str]:
    risks = []
    if settings.get("aof_enabled") == "0":
        risks.append(
            "it keeps no append-only file (AOF), so a crash loses all since its last snapshot;"
            " set appendonly yes and appendfsync always"
        )
    if (policy := settings.get("maxmemory_policy", "noeviction")) != "noeviction":
        which = "threads that have a TTL" if policy.startswith("volatile") else "threads"
        risks.append(
            f"its eviction policy {policy} drops {which} when memory is short;"
            " set maxmemory-policy noeviction"
        )
    return risks


def report_once(store: str, risks: list[str]) -> None:
    """Once in a process, however many savers and connections it opens to the store."""
    if risks and (store, *risks) not in _reported:
        _reported.add((store, *risks))
        log.warning(
            "%s: the server can lose acknowledged writes: %s", store, ". Also, ".join(risks)
        )

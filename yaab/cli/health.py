"""The `doctor` command. It has to work where the runtime does not even import."""

import platform
import re
import sqlite3
from argparse import Namespace
from contextlib import suppress
from ctypes import CDLL, c_char_p
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

from .._distribution import COMMAND, DISTRIBUTION, __version__
from .terminal import Exit, say_json, say_table

#: By part, its extension, the packages that it is built from, and what runs without it.
_PARTS = {
    "engine": ("_native", "libmsgpack-dev libxxhash-dev libsqlite3-dev", "python"),
    "sqlite": ("_native_sqlite", "libsqlite3-dev", "python"),
    "postgres": ("_native_postgres", "libpq-dev", "missing"),
    "redis": ("_native_redis", "libhiredis-dev libssl-dev", "missing"),
    "encryption": ("_native_cipher", "libssl-dev", "python"),
}
_PACKAGES = ("pydantic", "msgpack", "xxhash", "tqdm", "cronsim")
_OPTIONAL = {
    "numpy": "for arrays in state",
    "opentelemetry-api": f"for tracing: {DISTRIBUTION}[otel]",
    "cryptography": "for keys= without its C extension",
}


class _Part(NamedTuple):
    #: native, python, missing or broken.
    status: str
    advice: str | None = None


def doctor(arguments: Namespace) -> Exit:
    parts = {name: _check(*part) for name, part in _PARTS.items()}
    versions = {"yaab": __version__, "python": platform.python_version(), **_libraries(parts)}
    packages = {name: _installed(name) for name in (*_PACKAGES, *_OPTIONAL)}
    store = None if arguments.store is None else _examine(arguments)
    if arguments.json:
        found = {name: part._asdict() for name, part in parts.items()}
        report = {**found, "platform": platform.platform(), "versions": versions | packages}
        say_json(report if store is None else report | {"store": store})
    else:
        rows = [(name, ": ".join(filter(None, part))) for name, part in parts.items()]
        rows += [("", ""), ("platform", platform.platform()), *versions.items()]
        for name, version in packages.items():
            rows.append((name, version or f"not installed ({_OPTIONAL.get(name, 'required')})"))
        say_table(rows if store is None else [*rows, ("", ""), *_rows_about(store)])
    is_broken = any(part.status == "broken" for part in parts.values())
    return Exit.FAILED if is_broken or parts["engine"].status != "native" else Exit.OK


def _examine(arguments: Namespace) -> dict[str, Any]:
    """It only reads, so it neither makes nor migrates the store."""
    from .stores import Place

    # A server is worth examining before it has a store. Looking into a missing file would make it.
    place = Place(arguments, may_create=bool(re.match("(?i)postgres(ql)?://", arguments.store)))
    probe = place.probe()
    version, risks = probe.ask(lambda database: (database.version(), database.risks()))
    latest = len(probe.database.migrations)
    return {"kind": place.kind, "schema": version, "latest_schema": latest, "risks": risks}


def _rows_about(store: dict[str, Any]) -> list[tuple[str, str]]:
    version, latest = store["schema"], store["latest_schema"]
    if version == 0:
        schema = "none yet"
    elif version < latest:
        schema = f"version {version}; `{COMMAND} migrate STORE` brings it to {latest}"
    elif version > latest:
        schema = f"version {version}, which is newer than this yaab knows; upgrade yaab"
    else:
        schema = f"version {version}, up to date"
    if store["risks"] is None:
        findings = ["unknown: this user may not read the server's settings"]
    else:
        findings = [f"can lose acknowledged writes: {risk}" for risk in store["risks"]]
    rows = [("durability", finding) for finding in findings or ["no risk found"]]
    return [("store", store["kind"]), ("schema", schema), *rows]


def _check(name: str, packages: str, fallback: str) -> _Part:
    try:
        from .._core import extension, how_to_build

        # First, because with no SQLite on the system this extension does not even load.
        if name == "_native_sqlite" and _has_own_sqlite():
            return _Part(fallback, "Python has a copy of SQLite of its own, so that is used")
        if extension(name) is None:
            return _Part(fallback, f"its C extension is not available: {how_to_build(packages)}")
    except ImportError as error:
        return _Part("broken", f"{error}; reinstall {DISTRIBUTION}")
    return _Part("native")


def _has_own_sqlite() -> bool:
    from .._core import extension
    from .._storage.backends.sqlite.saver import native_is_safe

    try:
        is_built = extension("_native_sqlite") is not None
    except ImportError:
        is_built = True
    return is_built and not native_is_safe()


def _libraries(parts: dict[str, _Part]) -> dict[str, str]:
    """The versions that are loaded, which need not be those that it was built against."""
    found = {"libsqlite3": sqlite3.sqlite_version}
    with suppress(OSError, AttributeError):
        if parts["postgres"].status == "native":
            number = _library_of("postgres").PQlibVersion()
            found["libpq"] = f"{number // 10_000}.{number % 10_000}"
    with suppress(OSError, AttributeError):
        if parts["redis"].status == "native":
            version = _library_of("redis").OpenSSL_version
            version.restype = c_char_p
            found["openssl"] = version(0).decode().split()[1]
            # hiredis has no call for this, but its file is named after its version.
            if file := re.search(r"libhiredis\S*\.so\.(\S+)", Path("/proc/self/maps").read_text()):
                found["hiredis"] = file[1]
    return found


def _library_of(part: str) -> CDLL:
    """An extension's handle also finds the functions of what it is linked to."""
    return CDLL(import_module(f"..{_PARTS[part][0]}", __package__).__file__)


def _installed(name: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(name)
    return None

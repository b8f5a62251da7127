"""Reads a DSN, and picks the server for each new connection.

libpq would never leave a host or an address that stays silent, so it gets one at a time.
"""

import os
import random
import re

# gevent leaves this module alone. The caller is C code in the middle of a call to the store.
from _socket import NI_NUMERICHOST, SOCK_STREAM, getaddrinfo, getnameinfo
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from ...._distribution import COMMAND
from ....exceptions import InvalidArgumentError
from ...passwords import is_text

Settings: TypeAlias = dict[str, str]

_ADDRESS = ("host", "hostaddr", "port")
_SHOWN = ("service", *_ADDRESS, "dbname", "user")
# Probes keep a NAT or a load balancer from forgetting the connection while it is idle.
_DEFAULTS = {"fallback_application_name": "yaab", "keepalives_idle": "60"}
_WRITABLE = {"target_session_attrs": "read-write"}
# In a URL, libpq would take the rest of a password that holds a bare @ or / for the host, the port
# or the database, which messages show.
_SPILLED_PASSWORD = re.compile(r"postgres(ql)?://[^/@]*[/@][^?]*@")
#: By the version of libpq that brought them.
_NEWER_OPTIONS = {
    16: "load_balance_hosts require_auth sslcertmode gssdelegation",
    17: "sslnegotiation",
    18: "min_protocol_version max_protocol_version sslkeylogfile oauth_issuer oauth_client_id",
}


def parse(dsn: str) -> Settings:
    """Only what the DSN itself says."""
    from ...._native_postgres import parse_dsn

    raw = parse_dsn(dsn) if is_text(dsn) and not _SPILLED_PASSWORD.match(dsn) else None
    if raw is not None and re.fullmatch(rb"[\d, ]*", raw.get("port", b"")):
        with suppress(UnicodeDecodeError):
            return {key: value.decode() for key, value in raw.items()}
    for version, options in _NEWER_OPTIONS.items() if is_text(dsn) else ():
        for option in options.split():
            if re.search(rf"(^|[?&\s]){option}\s*=", dsn) and parse_dsn(f"{option}=x") is None:
                raise InvalidArgumentError(
                    f"the DSN's option {option} needs libpq {version} or later, and "
                    f"`{COMMAND} doctor` shows an older one; leave the option out, or install a "
                    "newer libpq"
                )
    raise InvalidArgumentError(
        "the DSN is malformed (and not shown, as it may hold a password). Write "
        "'postgresql://user:password@host:5432/database' with special characters percent-encoded, "
        "or 'host=... dbname=... user=...'"
    )


def described(settings: Settings) -> str:
    """For messages. It has no secret."""
    return " ".join(f"{key}={settings[key]}" for key in _SHOWN if key in settings)


class Servers:
    """Goes round a DSN's hosts, and round the addresses of each. It stays with one that works."""

    def __init__(
        self, settings: Settings, password: Callable[[], str] | None, silence_ms: int
    ) -> None:
        found = _with_defaults(settings)
        self._password = password
        self._silence_ms = silence_ms
        seconds = found.get("connect_timeout", "").strip()
        self._connect_ms = (int(seconds) * 1000 if seconds.isdecimal() else 0) or silence_ms
        self._common = _DEFAULTS | settings | {"client_encoding": "UTF8"}
        #: The one in use comes first.
        self._hosts = _hosts_in(found)
        if found.get("load_balance_hosts") == "random":
            random.shuffle(self._hosts)
        self._seeks_primary = not (
            "target_session_attrs" in settings
            or "PGTARGETSESSIONATTRS" in os.environ
            or found.get("target_session_attrs", "any") != "any"
        )
        #: The ways to that host that have not failed in this round. The one in use comes first.
        self._routes: list[Settings] = []
        self._count = 1

    def pick(self, moves_on: bool) -> tuple[str, int, bool]:
        """As `open_connector` asks. A name is looked up for each new connection."""
        if not moves_on:
            self._look_up(preferred=self._routes[:1])
        elif len(self._routes) > 1:
            del self._routes[0]
        else:
            self._hosts = [*self._hosts[1:], self._hosts[0]]
            self._look_up(preferred=[])
        settings = self._common | self._routes[0]
        if self._password is not None and (password := self._password()):
            settings["password"] = password
        # However many stay silent, the last gets its turn within the saver's timeout.
        share_ms = 2 * self._silence_ms // max(2, self._count - 1)
        patience_ms = max(1, min(self._connect_ms, share_ms))
        return _connection_string(settings), patience_ms, len(self._routes) > 1

    def _look_up(self, preferred: list[Settings]) -> None:
        host, addresses = self._hosts[0], _addresses_of(self._hosts[0])
        self._count = len(self._hosts) * max(1, len(addresses))
        if len(addresses) > 1:
            routes = [host | {"hostaddr": address} for address in addresses]
        else:
            routes = [host if len(self._hosts) > 1 else {}]
        read_only = []
        if self._seeks_primary and self._count > 1:
            # A name that leads only to standbys still serves those who read.
            read_only = routes if len(self._hosts) == 1 else []
            routes = [route | _WRITABLE for route in routes]
        self._routes = sorted(routes, key=lambda route: route not in preferred) + read_only


def _with_defaults(settings: Settings) -> Settings:
    """What libpq would use, after the service file and the environment."""
    from ...._native_postgres import complete_dsn

    found = complete_dsn(_connection_string(settings))
    return {key: os.fsdecode(value) for key, value in found.items()}


def _hosts_in(settings: Settings) -> list[Settings]:
    lists = {key: text.split(",") for key in _ADDRESS if (text := settings.get(key))}
    count = max(len(lists.get("host", [""])), len(lists.get("hostaddr", [""])))
    if len(lists.get("port", [])) == 1:
        lists["port"] *= count
    if any(len(values) != count for values in lists.values()):
        raise InvalidArgumentError("the DSN's lists of hosts and ports differ in length")
    return [{key: values[index] for key, values in lists.items()} for index in range(count)]


def _addresses_of(host: Settings) -> list[str]:
    """None if there is no name to look up, or if that fails, which libpq then reports."""
    name = host.get("host", "")
    if not name or name.startswith(("/", "@")) or host.get("hostaddr"):
        return []
    try:
        found = getaddrinfo(os.fsencode(name), None, type=SOCK_STREAM)
        return list(dict.fromkeys(getnameinfo(each[4], NI_NUMERICHOST)[0] for each in found))
    except OSError:
        return []


def _connection_string(settings: Settings) -> str:
    escaped = {key: re.sub(r"['\\]", r"\\\g<0>", value) for key, value in settings.items()}
    return " ".join(f"{key}='{value}'" for key, value in escaped.items())

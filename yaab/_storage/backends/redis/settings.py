"""How to reach a Redis server, from a URL or from a redis-py client.

Both are first turned into redis-py's connection options. No message here quotes a URL or a value,
since any part of a mistyped URL may be part of its password.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from ....exceptions import InvalidArgumentError
from ...passwords import Password, as_text, is_text, password_source

_DEFAULT_PORT = 6379
_URL_FORM = (
    "a Redis URL is redis://[[user]:password@]host[:port][/db], the same with rediss://, or "
    "unix:///path, with special characters in the password percent-encoded"
)
_TLS_OPTIONS = {
    "ssl_ca_certs",
    "ssl_ca_data",
    "ssl_ca_path",
    "ssl_cert_reqs",
    "ssl_certfile",
    "ssl_check_hostname",
    "ssl_ciphers",
    "ssl_keyfile",
    "ssl_min_version",
    "ssl_password",
}
_PLAIN_OPTIONS = {"client_name", "db", "password", "username"}
# These tune redis-py itself, and change neither where we connect nor how safely.
_IGNORED_OPTIONS = {
    "decode_responses",
    "encoding",
    "encoding_errors",
    "health_check_interval",
    "max_connections",
    "protocol",
    "retry_on_timeout",
    "socket_connect_timeout",
    "socket_keepalive",
    "socket_timeout",
    "timeout",
}
# redis-py's connection classes, and whether each uses TLS.
_CONNECTIONS = {"Connection": False, "UnixDomainSocketConnection": False, "SSLConnection": True}


class Tls(NamedTuple):
    ca_file: str | None
    ca_folder: str | None
    ca_text: str | None
    certificate_file: str | None
    key_file: str | None
    key_password: str | None
    ciphers: str | None
    min_version: int
    checks_certificate: bool
    checks_host: bool


@dataclass(frozen=True)
class Settings:
    #: (host, port), or (a Unix socket's path, 0).
    seeds: tuple[tuple[bytes, int], ...]
    database: int
    client_name: str | None
    tls: Tls | None = field(repr=False)
    #: Returns the user and the password with a space between them, or "" for no login.
    login: Callable[[], str] = field(repr=False)

    @property
    def url(self) -> str:
        """Without the user, the password and the options."""
        host, port = os.fsdecode(self.seeds[0][0]), self.seeds[0][1]
        if port == 0:
            return f"unix://{host}"
        host = f"[{host}]" if ":" in host else host
        return f"{'rediss' if self.tls else 'redis'}://{host}:{port}/{self.database}"

    def name_for(self, prefix: str) -> str:
        """What stands for a store on this server in messages."""
        return f"RedisSaver({self.url!r}, prefix={prefix!r})"


def from_url(url: str, password: Password) -> Settings:
    parts = None
    # Raised outside the handler, so that the parser's own message is not chained.
    with suppress(ValueError):
        if isinstance(url, str):
            split = urlsplit(url)
            port, parts = split.port, split
    if parts is None or parts.scheme not in ("redis", "rediss", "unix") or parts.fragment:
        raise InvalidArgumentError(_URL_FORM)

    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    if options.keys() - _PLAIN_OPTIONS - _TLS_OPTIONS - _IGNORED_OPTIONS:
        known = ", ".join(sorted(_PLAIN_OPTIONS | _TLS_OPTIONS))
        raise InvalidArgumentError(f"the Redis URL has an option other than {known}")
    if parts.scheme != "rediss" and options.keys() & _TLS_OPTIONS:
        raise InvalidArgumentError("the ssl_ options need a URL that starts with rediss://")
    options = {name: value for name, value in options.items() if value}
    for name, value in (("username", parts.username), ("password", parts.password)):
        if value:
            options[name] = unquote(value)

    if parts.scheme == "unix":
        seed = _unix_seed(unquote(parts.path))
    elif not url.partition(":")[2].startswith("//"):
        raise InvalidArgumentError(_URL_FORM)
    else:
        seed = _seed(unquote(parts.hostname or "localhost"), port)
        options.setdefault("db", parts.path.strip("/") or "0")
    return _settings([seed], options, parts.scheme == "rediss", password)


def from_client(client: Any, password: Password) -> Settings:
    nodes = getattr(client, "nodes_manager", None)
    source = nodes or getattr(client, "connection_pool", None)
    options = getattr(source, "connection_kwargs", None)
    if not isinstance(options, dict):
        raise InvalidArgumentError(
            f"client= takes a redis-py client, not {type(client).__name__}: RedisSaver reads its "
            "settings and makes connections of its own"
        )
    kind = getattr(source, "connection_class", None) or options.get("connection_class")
    if kind is not None and (
        kind.__name__ not in _CONNECTIONS
        or kind.__module__.partition(".")[0] not in ("redis", "valkey")
    ):
        raise _cannot_honour(f"connection class {kind.__name__}")
    if getattr(nodes, "address_remap", None):
        raise _cannot_honour("address_remap")
    # A cluster client always has a hook of its own, and keeps the user's apart.
    if options.get("redis_connect_func") if nodes is None else _user_hook(client):
        raise _cannot_honour("redis_connect_func")
    for name, value in options.items():
        if value and name.startswith("ssl_") and name not in _TLS_OPTIONS:
            raise _cannot_honour(name)

    if nodes is not None:
        seeds = [_seed(node.host, node.port) for node in nodes.startup_nodes.values()]
    elif options.get("path"):
        seeds = [_unix_seed(options["path"])]
    else:
        seeds = [_seed(options.get("host", "localhost"), options.get("port"))]
    uses_tls = bool(options.get("ssl")) or (kind is not None and _CONNECTIONS[kind.__name__])
    return _settings(seeds, options, uses_tls, password)


def _user_hook(cluster: Any) -> Any:
    return getattr(cluster, "user_on_connect_func", None)


def _cannot_honour(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"RedisSaver makes its own connections, so it cannot honour this client's {what}"
    )


def _seed(host: str, port: Any) -> tuple[bytes, int]:
    port = _DEFAULT_PORT if port is None else _number("port", port)
    with suppress(UnicodeError):
        if 0 < port < 2**16 and host and is_text(host) and " " not in host:
            return host.encode("idna"), port
    raise InvalidArgumentError("the Redis server's host or port is not valid")


def _unix_seed(path: str) -> tuple[bytes, int]:
    if not path or "\0" in os.fspath(path):
        raise InvalidArgumentError(_URL_FORM)
    return os.fsencode(os.path.abspath(path)), 0


def _settings(
    seeds: list[tuple[bytes, int]], options: Mapping[str, Any], uses_tls: bool, password: Password
) -> Settings:
    return Settings(
        tuple(seeds),
        _number("database", options.get("db") or 0),
        _text("client_name", options.get("client_name")) or None,
        _tls(options) if uses_tls else None,
        _login_source(options, password),
    )


def _login_source(options: Mapping[str, Any], password: Password) -> Callable[[], str]:
    provider = options.get("credential_provider")
    if password is None and provider is not None:
        # A provider gives a password, or a user and a password.
        return password_source(lambda: _login(*(None, *provider.get_credentials())[-2:]))
    user = options.get("username")
    fetch = password_source((options.get("password") or "") if password is None else password)
    _login(user, None)
    return lambda: _login(user, fetch())


def _login(user: Any, password: Any) -> str:
    user, password = _text("the user name", user) or "", _text("the password", password) or ""
    if " " in user:
        raise InvalidArgumentError("a Redis user name has no spaces")
    return f"{user} {password}" if user or password else ""


def _tls(options: Mapping[str, Any]) -> Tls:
    # An ssl.VerifyMode has a name, and None means none.
    mode = options.get("ssl_cert_reqs", "required")
    mode = str(getattr(mode, "name", mode)).lower().removeprefix("cert_")
    if mode not in ("none", "optional", "required", "0", "1", "2"):
        raise InvalidArgumentError("ssl_cert_reqs is none, optional or required")
    checks_host = str(options.get("ssl_check_hostname", True)).lower()
    tls = Tls(
        _path("ssl_ca_certs", options),
        _path("ssl_ca_path", options),
        _text("ssl_ca_data", options.get("ssl_ca_data")),
        _path("ssl_certfile", options),
        _path("ssl_keyfile", options),
        _text("ssl_password", options.get("ssl_password")),
        _text("ssl_ciphers", options.get("ssl_ciphers")),
        _number("ssl_min_version", options.get("ssl_min_version") or 0),
        checks_certificate=mode not in ("none", "0"),
        checks_host=checks_host not in ("0", "f", "false", "n", "no"),
    )
    if tls.key_file and not tls.certificate_file:
        raise InvalidArgumentError("ssl_keyfile needs ssl_certfile")
    return tls


def _path(name: str, options: Mapping[str, Any]) -> str | None:
    if not options.get(name):
        return None
    # Absolute, since the file is read when we connect, which may be after a chdir.
    path = os.path.abspath(options[name])
    if not os.path.exists(path):
        raise InvalidArgumentError(f"{name} names a path that does not exist")
    return _text(name, path)


def _text(name: str, value: Any) -> str | None:
    return None if value is None else as_text(name, value)


def _number(name: str, value: Any) -> int:
    digits = str(int(value) if isinstance(value, int) else value)
    if not (digits.isascii() and digits.isdecimal() and len(digits) < 10):
        raise InvalidArgumentError(f"the Redis {name} must be a whole number; {_URL_FORM}")
    return int(digits)

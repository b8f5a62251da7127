"""Passwords, and the other text that a saver hands to a C library. No message quotes a value."""

import re
from collections.abc import Callable
from typing import Any

from ..exceptions import InvalidArgumentError, StorageError

Password = str | Callable[[], str] | None


def is_text(value: object) -> bool:
    """Whether C can take it as a string."""
    return isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value)


def as_text(name: str, value: Any) -> str:
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
    if not is_text(text):
        raise InvalidArgumentError(f"{name} must be a str of valid text, without NUL")
    return str.__str__(text)


def password_source(password: str | Callable[[], str]) -> Callable[[], str]:
    """What to call for each new connection. A fixed password is checked now."""
    if not callable(password):
        fixed = as_text("the password", password)
        return lambda: fixed

    def fetch() -> str:
        try:
            return as_text("the password", password())
        except Exception as error:
            raise StorageError(f"getting the password raised {type(error).__name__}") from error

    return fetch

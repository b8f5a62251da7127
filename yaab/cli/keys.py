"""Reads keys from the environment. Arguments would show in `ps` and in the shell's history."""

import os
import re
from base64 import urlsafe_b64decode

from ..exceptions import InvalidArgumentError

_HEX = re.compile(r"[0-9a-fA-F]{64}")
_BASE64 = re.compile(r"[\w+/-]{43}=?", re.ASCII)


def keys_for(*, is_target: bool = False) -> list[bytes] | None:
    """A target has the source's keys unless it is given others, so no copy decrypts by accident."""
    has_own = is_target and os.environ.get("YAAB_TARGET_KEYS", "").strip()
    variable = "YAAB_TARGET_KEYS" if has_own else "YAAB_KEYS"
    text = os.environ.get(variable, "").strip()
    if text in ("", "none"):
        return None
    return [_key(variable, *each) for each in enumerate(re.split(r"\s*,\s*|\s+", text), 1)]


def _key(variable: str, number: int, text: str) -> bytes:
    if _HEX.fullmatch(text):
        return bytes.fromhex(text)
    if _BASE64.fullmatch(text):
        return urlsafe_b64decode(text + "=")
    raise InvalidArgumentError(
        f"key {number} of {variable} is not 32 bytes in hexadecimal or base64; separate the keys "
        "by commas, newest first"
    )

"""Picks the native engine or its Python reference, and offers the primitives of the one picked."""

import json
import os
import warnings
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from ._distribution import DISTRIBUTION
from ._plan import plan_supersteps
from .exceptions import CorruptCheckpointError, GraphBuildError

if TYPE_CHECKING:
    from ._native import Tracker

__all__ = [
    "NATIVE",
    "Tracker",
    "advance_superstep",
    "backend",
    "decode_checkpoint",
    "decode_upstream",
    "encode_checkpoint",
    "engine",
    "model_holding",
    "plan_supersteps",
    "reduce_channel",
]

EngineName = Literal["native", "python"]


def extension(name: str) -> ModuleType | None:
    """The C extension of that name, unless it was not built or is hidden. A broken one raises."""
    if _hidden() or find_spec(f".{name}", __package__) is None:
        return None
    return import_module(f".{name}", __package__)


def how_to_build(packages: str) -> str:
    if _hidden():
        return "YAAB_NO_NATIVE hides it; unset that variable"
    return (
        "install a C compiler and its headers (on Debian or Ubuntu: apt-get install gcc "
        f"python3-dev {packages}), then reinstall {DISTRIBUTION} with pip's --no-cache-dir"
    )


def _hidden() -> bool:
    return os.environ.get("YAAB_NO_NATIVE", "") not in ("", "0")


NATIVE = extension("_native") is not None

if TYPE_CHECKING:
    from . import _native as engine
else:
    engine = import_module("._native" if NATIVE else "._reference", __package__)
    Tracker = engine.Tracker

encode_checkpoint = engine.encode_checkpoint
model_holding = engine.model_holding

_UPSTREAM_PREFIX = b"YAAB\x01"


def decode_checkpoint(blob: bytes) -> Any:
    """Return the value that `encode_checkpoint` was given. Upstream's blobs are read too.

    Raises CorruptCheckpointError if the blob is damaged, and SerializationError if it holds a class
    that is unknown in this process.
    """
    try:
        return engine.decode_checkpoint(blob)
    except CorruptCheckpointError:
        if blob[: len(_UPSTREAM_PREFIX)] != _UPSTREAM_PREFIX:
            raise
    return decode_upstream(bytes(blob))


def decode_upstream(blob: bytes) -> Any:
    """Return the value in one of upstream's JSON blobs, or raise CorruptCheckpointError."""
    if not blob.startswith(_UPSTREAM_PREFIX):
        raise CorruptCheckpointError("a record is damaged, or is not one of upstream's")
    try:
        return json.loads(blob[len(_UPSTREAM_PREFIX) :].decode())
    except (ValueError, RecursionError) as error:
        raise CorruptCheckpointError(f"a record of upstream's is damaged: {error}") from None


def backend() -> EngineName:
    """Which engine is in use: "native" for the C extension, or "python" for its reference.

    It is "python" if the extension was not built, or if YAAB_NO_NATIVE=1 hides it.
    """
    return "native" if NATIVE else "python"


def reduce_channel(reducer: Any, current: Any, update: Any) -> Any:
    """Return what a channel holds after one update.

    `reducer` is "last_value", "append", "add" or a function, as in a Channel:

        reduce_channel("append", [1], [2, 3])  # [1, 2, 3]
    """
    return engine.reduce_channel(reducer, current, update)


def advance_superstep(
    state: Mapping[str, Any], reducers: Mapping[str, Any], updates: list[dict[str, Any] | None]
) -> dict[str, Any]:
    """Return a new state with `updates` folded in, in order. The arguments are not changed.

    `reducers` maps keys to their reducers, and any other key takes its last value. An update that
    is None is skipped. Raises InvalidUpdateError if an update cannot be applied.
    """
    return engine.advance_superstep(state, dict(reducers), list(updates))


def choose_engine(name: str) -> tuple[EngineName, Any]:
    """The name and the module of the engine that `compile(engine=name)` means."""
    if name not in ("auto", "native", "rust", "python"):
        raise GraphBuildError(f"unknown engine {name!r}: use 'auto', 'native' or 'python'")
    if name == "python":
        return "python", import_module("._reference", __package__)
    if not NATIVE and name != "auto":
        raise GraphBuildError(_native_is_missing())
    if not NATIVE:
        _warn_once()
    return backend(), engine


def _native_is_missing() -> str:
    packages = "libmsgpack-dev libxxhash-dev libsqlite3-dev"
    return f"yaab's native engine is not available: {how_to_build(packages)}"


@cache
def _warn_once() -> None:
    message = f"{_native_is_missing()}. The much slower Python engine runs instead."
    warnings.warn(message, RuntimeWarning, stacklevel=5)

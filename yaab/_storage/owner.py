"""Names the runner that holds a thread, and tells whether that runner is still at work."""

import os
from enum import Enum, auto
from functools import cache
from itertools import count
from pathlib import Path


class Runner(Enum):
    """What has become of the runner that a running thread names as its owner."""

    #: It holds the thread.
    ACTIVE = auto()
    #: Its lease has run out. It may only be slow, and renew the lease before anyone takes over.
    LAPSED = auto()
    #: Its run or its process has ended on this host, whatever its lease says.
    GONE = auto()


_serial = count()
_at_work: set[str] = set()


def new_owner() -> str:
    """A new owner, at work until it is retired."""
    owner = f"{_this_process()}:{next(_serial)}"
    _at_work.add(owner)
    return owner


retire_owner = _at_work.discard


def runner_of(owner: str, lease_left_ms: int | None) -> Runner:
    """`lease_left_ms` is by the store's clock, or None if the store has no leases."""
    process = owner.rpartition(":")[0]
    if process == _this_process():
        return Runner.ACTIVE if owner in _at_work else Runner.GONE
    alive = _is_alive(process)
    if alive is False:
        return Runner.GONE
    is_held = alive if lease_left_ms is None else lease_left_ms > 0
    return Runner.ACTIVE if is_held else Runner.LAPSED


def current_status(stored_status: str, owner: str, lease_left_ms: int | None) -> str:
    """The stored status, or "abandoned" for a running thread that nobody holds."""
    if stored_status == "running" and runner_of(owner, lease_left_ms) is not Runner.ACTIVE:
        return "abandoned"
    return stored_status


@cache
def _host() -> str:
    """Equal for processes that see the same process ids. Empty where the system does not say."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        if os.readlink("/proc/self") == str(os.getpid()):
            return f"{boot.replace('-', '')[:16]}.{os.stat('/proc/self/ns/pid').st_ino:x}"
    except OSError:
        pass
    return ""


@cache
def _this_process() -> str:
    pid = os.getpid()
    return f"{_host()}:{pid}:{_started(pid) if _host() else os.urandom(8).hex()}"


def _started(pid: int) -> str | None:
    """When the process started, which tells it from a later one with its id. None for a zombie."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return None if fields[0] in (b"Z", b"X") else fields[19].decode()


def _is_alive(process: str) -> bool | None:
    """None if that cannot be known from here."""
    host, _, rest = process.partition(":")
    pid, _, started = rest.partition(":")
    if not host or host != _host() or not pid.isdecimal():
        return None
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    try:
        return _started(int(pid)) == started
    except OSError:
        return None


def _become_another_process() -> None:
    _host.cache_clear()
    _this_process.cache_clear()
    _at_work.clear()


os.register_at_fork(after_in_child=_become_another_process)

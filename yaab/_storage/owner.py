"""Names the runner that holds a thread, and tells whether that runner is still at work.

An owner is `host:pid:started:stack.interpreter.time.serial`, and `interpreter` is random. Owners of
release 0.5.0 have only a serial number after the third colon.
"""

import os
from enum import Enum, auto
from hashlib import blake2b
from itertools import count
from pathlib import Path
from time import time_ns
from typing import NamedTuple

#: The inode that Linux gives the time namespace that it boots in.
_FIRST_TIME_NAMESPACE = 0xEFFFFFFA


class Runner(Enum):
    """What has become of the runner that a running thread names as its owner."""

    #: It holds the thread.
    ACTIVE = auto()
    #: Its lease has run out. It may only be slow, and renew the lease before anyone takes over.
    LAPSED = auto()
    #: Its run or its process has ended on this host, whatever its lease says.
    GONE = auto()


class _Process(NamedTuple):
    #: When it started, which tells it from a later one with its id. None for a zombie.
    started: str | None
    #: Where its stack lies, which Linux picks anew at each exec. Empty if that is hidden from us.
    stack: str


class _Identity(NamedTuple):
    pid: int
    #: Equal for processes that see the same ids and start times. Empty if the system does not say.
    host: str
    #: What this interpreter's owners start with.
    prefix: str


_identity: _Identity | None = None
_at_work: set[str] = set()
_serials = count()


def new_owner() -> str:
    """A new owner, at work until it is retired. A run takes its id from its first owner."""
    owner = _unique_name()
    _at_work.add(owner)
    return owner


retire_owner = _at_work.discard


def unique_word() -> str:
    """Sixteen hex digits, which are as unlikely to come again as random ones."""
    return blake2b(_unique_name().encode(), digest_size=8).hexdigest()


def _unique_name() -> str:
    """The time tells apart the copies of one process, as a machine's snapshot makes them.

    Random bytes would take a system call, which costs a short run a tenth of its time.
    """
    return f"{(_identity or identify()).prefix}{time_ns()}.{next(_serials)}"


def runner_of(owner: str, lease_left_ms: int | None) -> Runner:
    """`lease_left_ms` is by the store's clock, or None if the store has no leases."""
    identity = identify()
    if owner.startswith(identity.prefix):
        return Runner.ACTIVE if owner in _at_work else Runner.GONE
    alive = _is_alive(owner, identity.host)
    if alive is False:
        return Runner.GONE
    is_held = alive if lease_left_ms is None else lease_left_ms > 0
    return Runner.ACTIVE if is_held else Runner.LAPSED


def current_status(stored_status: str, owner: str, lease_left_ms: int | None) -> str:
    """The stored status, or "abandoned" for a running thread that nobody holds."""
    if stored_status == "running" and runner_of(owner, lease_left_ms) is not Runner.ACTIVE:
        return "abandoned"
    return stored_status


def identify() -> _Identity:
    """It also notices a fork that skipped Python's hooks, as uWSGI's do."""
    global _identity
    pid = os.getpid()
    if _identity is None or _identity.pid != pid:
        host = _host()
        started, stack = _process(pid) if host else ("", "")
        _identity = _Identity(pid, host, f"{host}:{pid}:{started}:{stack}.{os.urandom(4).hex()}.")
    return _identity


def _host() -> str:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().replace("-", "")[:16]
        if os.readlink("/proc/self") == str(os.getpid()):
            return f"{boot}.{os.stat('/proc/self/ns/pid').st_ino:x}{_time_namespace()}"
    except OSError:
        pass
    return ""


def _time_namespace() -> str:
    """Linux shifts the start times that it shows by the reader's time namespace."""
    try:
        inode = os.stat("/proc/self/ns/time").st_ino
    except FileNotFoundError:  # Before Linux 5.6 there is only one.
        return ""
    return "" if inode == _FIRST_TIME_NAMESPACE else f".{inode:x}"


def _process(pid: int) -> _Process:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    started = None if fields[0] in (b"Z", b"X") else fields[19].decode()
    # A hash, as the address itself should not reach a database.
    stack = int(fields[25])
    return _Process(started, f"{stack % 0xFFFFFD:x}" if stack else "")


def _is_alive(owner: str, this_host: str) -> bool | None:
    """Whether the owner's process still runs the same program. None if we cannot know."""
    host, pid, started, rest = [*owner.split(":", 3), "", "", ""][:4]
    if not host or host != this_host or not pid.isdecimal():
        return None
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    try:
        now = _process(int(pid))
    except OSError:
        return None
    stack = rest.partition(".")[0] if "." in rest else ""
    has_execed = stack and now.stack and stack != now.stack
    return now.started == started and not has_execed


def _become_another_process() -> None:
    global _identity
    _identity = None
    _at_work.clear()


os.register_at_fork(after_in_child=_become_another_process)

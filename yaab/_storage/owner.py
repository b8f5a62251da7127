"""Names the runner that holds a thread, and tells whether that runner is still at work."""

import os
from functools import cache
from itertools import count
from pathlib import Path

_serial = count()
_at_work: set[str] = set()


def hire() -> str:
    """A new owner, at work until it is dismissed."""
    owner = f"{_this_process()}:{next(_serial)}"
    _at_work.add(owner)
    return owner


dismiss = _at_work.discard


def is_at_work(owner: str, lease_left_ms: int | None) -> bool:
    process = owner.rpartition(":")[0]
    if process == _this_process():
        return owner in _at_work
    alive = _is_alive(process)
    if lease_left_ms is None:
        return alive is True
    return lease_left_ms > 0 and alive is not False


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

"""Writes for a saver's Database, which looks at nothing in a frame but its header and its end."""

import os

from yaab._reference.frame import Kind


def frame(after=None, kind=Kind.DELTA, size=40):
    parent = bytes(8) if after is None else after[-8:]
    header = b"YAAB\x02" + bytes([Kind.FULL if after is None else kind]) + bytes(4) + parent
    return b"".join([header, bytes(size - len(header) - 8), os.urandom(8)])


def chained(count, after=None, **options):
    frames = []
    for _ in range(count):
        frames.append(after := frame(after, **options))
    return frames


def write(thread_id, *frames, status="running", lease_ms=0):
    return thread_id, frames, status, 0, lease_ms, "", None, False


def database_of(saver):
    return saver.storage.connection._database


def stored(saver, thread_id):
    """The thread's frames from its last full one on."""
    [segment] = database_of(saver).read([(thread_id, None, False)])
    return segment and segment[0]

"""What the fuzzers call. Each target takes any bytes, and gives them a checksum that is right."""

from collections.abc import Callable, Iterable
from functools import cache
from random import Random
from typing import NamedTuple
from zlib import crc32

from tests.parity.edits import Editor
from tests.parity.malformed import agreed_outcome, framed
from tests.parity.operations import OPEN, SNAPSHOT, candidate
from tests.parity.outcomes import chain, load, outcome, start
from tests.values.exact import exact
from tests.values.samples import Message, Task, samples
from yaab import _native, _native_cipher
from yaab._layout import SPLICE
from yaab._reference import cipher
from yaab._reference.codec import pack
from yaab._reference.frame import Kind, name_of, seal
from yaab.exceptions import CorruptCheckpointError, SerializationError

LONGEST_INPUT = 4096
# The reference is slow, and nearly every input is refused.
_REFUSALS_PER_CHECK = 8
_SEPARATOR = b"\xc1\xc1\xc1"
_AS_IT_IS, _WRONG_PARENT, _KIND = 0x80, 0x40, 0x07


def _body(frame):
    return frame[18:-8]


def _accepted(data, call):
    """Whether `call(engine)` returns. It may only be refused otherwise, and by both engines."""
    try:
        call(_native)
    except (CorruptCheckpointError, SerializationError):
        if crc32(data) % _REFUSALS_PER_CHECK:
            return False
    return agreed_outcome(call) == "returned"


def _carry_on(frames):
    """A thread that loads can also be continued, and then loads as what was recorded."""
    head, _, _, raw, _, cost, _ = _native.replay("t", frames)
    tracker = _native.Tracker("t", head, raw, cost)
    try:
        frames = [*frames, tracker.record(0, 0)]
    except SerializationError:
        return
    assert exact(load(_native, frames)) == exact(tracker.snapshot)


def check_value(data):
    frame = framed(data)
    return _accepted(data, lambda engine: engine.decode_checkpoint(frame))


def value_seeds():
    for sample in samples().values():
        for value in [sample, *sample] if type(sample) is list else [sample]:
            yield _body(_native.encode_checkpoint(value))


def _edited_thread(seed, edits):
    """A full frame that is always the same, and the record of some changes to it."""
    state = {"list": [1, "a", [2, {}], {3: None}], "dict": {"a": {"b": [b"c"]}, 0: 1.5}}
    state |= {"objects": [(1, [2]), {4}, {None: 5}, Task("a"), Message(title=[6])]}
    tracker, frames = start(_native, state)
    editor = Editor(seed)
    for _ in range(edits):
        editor.change(tracker.state)
    return [*frames, tracker.record(1, 0)]


_PARENT = _edited_thread(0, 0)[0]


def check_delta(data):
    frames = [_PARENT, framed(data, Kind.DELTA, name_of(_PARENT))]
    if accepted := _accepted(data, lambda engine: load(engine, frames)):
        _carry_on(frames)
    return accepted


def delta_seeds():
    for seed in range(100):
        frame = _edited_thread(seed, 1 + seed % 3)[1]
        if frame[5] == Kind.DELTA:
            yield _body(frame)


_GRAPH = chain(SNAPSHOT | {"text": "abc" * 20, "bytes": b"abc"}, (Kind.PROGRESS, OPEN))


def check_progress(data):
    frames = [*_GRAPH, framed(data, Kind.PROGRESS, name_of(_GRAPH[-1]))]
    if accepted := _accepted(data, lambda engine: load(engine, frames)):
        _carry_on(frames)
    return accepted


def progress_seeds():
    random = Random(0)
    splices = [[SPLICE, "text", 60, 0, "é"], [SPLICE, "text", 1, 2, "🙂"]]
    splices += [[SPLICE, "bytes", 1, 1, b"x"], [SPLICE, "bytes", 0, 2, b""]]
    for _ in range(60):
        kept = [random.choice(splices)]
        for operation in [candidate(random) for _ in range(8)]:
            frame = seal(Kind.PROGRESS, name_of(_GRAPH[-1]), [1, 0, *kept, operation])
            if outcome(load, _native, [*_GRAPH, frame])[0] == "returned":
                kept.append(operation)
        yield pack([1, 0, *kept])


def _frames_in(data):
    """Each piece starts with a byte that gives its kind, or says what to leave wrong."""
    frames, parent = [], 0
    for piece in filter(None, data.split(_SEPARATOR)):
        flags, rest = piece[0], piece[1:]
        if flags & _AS_IT_IS:
            frames.append(rest)
        else:
            frames.append(framed(rest, flags & _KIND, parent ^ flags & _WRONG_PARENT))
            parent = name_of(frames[-1])
    return frames


def _read_thread(engine, frames):
    steps = []
    *stamp, raw, notes, cost, _ = engine.replay("t", frames, lambda step, raw: steps.append(step))
    return steps, stamp, cost, [engine.materialize(one) for one in (raw, *notes)]


def check_frames(data):
    frames = _frames_in(data)
    if len(frames) == 1:
        _accepted(data, lambda engine: engine.decode_checkpoint(frames[0]))
    if frames:
        _accepted(data, lambda engine: engine.stamp(frames[-1]))
    if accepted := _accepted(data, lambda engine: _read_thread(engine, frames)):
        _carry_on(frames)
    return accepted


def frame_seeds():
    for seed in range(30):
        editor = Editor(seed)
        tracker, frames = start(_native, {"a": editor.value(), "b": [editor.value(1)]})
        for step in range(1, 3):
            editor.change(tracker.state)
            frames += [tracker.record(step, 0), tracker.note(step, editor.value(1))]
        frames.append(tracker.amend(Kind.PROGRESS, 2, [_native.pack_operation(OPEN)]))
        yield _SEPARATOR.join(frame[5:6] + _body(frame) for frame in frames)
        yield bytes([_AS_IT_IS]) + frames[0]
        yield bytes([Kind.BASE]) + _body(frames[0])
        yield bytes([Kind.BASE]) + _body(_native.base_frame("t", 0, 0, tracker.raw(), 1, True))


_KEY, _KEY_ID, _NONCE = bytes(range(32)), b"kyid", bytes(12)
_CIPHERS = {module: module.Cipher(_KEY) for module in (_native_cipher, cipher)}


def check_encrypted(data):
    """As a frame and as a value. Only what was encrypted is accepted, with not a bit changed."""
    native, reference = (
        (one.decrypt_frames(_KEY, _KEY_ID, (data,))[0], module.decrypt(_KEY, _NONCE, data, b""))
        for module, one in _CIPHERS.items()
    )
    assert native == reference
    is_accepted = native != (None, None)
    assert is_accepted == (data in encrypted_seeds())
    return is_accepted


@cache
def encrypted_seeds():
    frames = tuple(_edited_thread(0, 2))
    encrypted = _CIPHERS[cipher].encrypt_frames(_KEY, _KEY_ID, frames, _NONCE * len(frames))
    return [*encrypted, *(cipher.encrypt(_KEY, _NONCE, clear, b"") for clear in (b"", frames[1]))]


class Target(NamedTuple):
    check: Callable[[bytes], bool]
    all_seeds: Callable[[], Iterable[bytes]]

    def seeds(self):
        return [seed for seed in self.all_seeds() if len(seed) <= LONGEST_INPUT]


TARGETS = {
    "value": Target(check_value, value_seeds),
    "delta": Target(check_delta, delta_seeds),
    "progress": Target(check_progress, progress_seeds),
    "frame": Target(check_frames, frame_seeds),
    "encrypted": Target(check_encrypted, encrypted_seeds),
}

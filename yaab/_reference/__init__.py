"""The native engine's twin in plain Python.

It is the readable specification, the other side of the parity tests, and what runs where the
extension was not built. It favours being obviously right over being fast.
"""

from yaab._reference.codec import copy_value, materialize
from yaab._reference.fold import advance_superstep, reduce_channel
from yaab._reference.frame import decode_checkpoint, encode_checkpoint, stamp
from yaab._reference.memory import MemoryStore
from yaab._reference.records import replay
from yaab._reference.tracker import Tracker

__all__ = [
    "MemoryStore",
    "Tracker",
    "advance_superstep",
    "copy_value",
    "decode_checkpoint",
    "encode_checkpoint",
    "materialize",
    "reduce_channel",
    "replay",
    "stamp",
]

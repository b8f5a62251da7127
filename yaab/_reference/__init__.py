"""The native engine's twin in plain Python.

It is the readable specification, the other side of the parity tests, and what runs where the
extension was not built. It favours being obviously right over being fast.
"""

from .chats import find_messages
from .codec import copy_value, materialize, to_raw
from .digest import digest
from .fold import advance_superstep, reduce_channel
from .frame import decode_checkpoint, encode_checkpoint, stamp
from .memory import MemoryStore
from .models import model_holding
from .operations import pack_operation
from .records import base_frame, first_frame, replay
from .tracker import Tracker

__all__ = [
    "MemoryStore",
    "Tracker",
    "advance_superstep",
    "base_frame",
    "copy_value",
    "decode_checkpoint",
    "digest",
    "encode_checkpoint",
    "find_messages",
    "first_frame",
    "materialize",
    "model_holding",
    "pack_operation",
    "reduce_channel",
    "replay",
    "stamp",
    "to_raw",
]

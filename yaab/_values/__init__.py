"""What both engines know about Python values.

The engines handle plain data themselves: None, bool, int, float, str, bytes, list, and dicts
keyed by str or int. Any other value is flattened here into `[Tag, part, ...]`, and rebuilt here.
"""

from .classes import SHAPES, register_annotations, register_type
from .convert import flatten, locate, rebuild
from .reducers import Overwrite, RemoveMessage, add_numbers, fold_error, unknown_reducer
from .structures import MODEL_SLOTS
from .tags import Tag

__all__ = [
    "MODEL_SLOTS",
    "SHAPES",
    "Overwrite",
    "RemoveMessage",
    "Tag",
    "add_numbers",
    "flatten",
    "fold_error",
    "locate",
    "rebuild",
    "register_annotations",
    "register_type",
    "unknown_reducer",
]

"""What both engines know about Python values.

The engines handle plain data themselves: None, bool, int, float, str, bytes, list, and dicts
keyed by str or int. Any other value is flattened here into `[Tag, part, ...]`, and rebuilt here.
"""

from .catalog import CATALOG
from .classes import register_annotations, register_type
from .convert import flatten, locate, rank, rebuild, too_repetitive
from .errors import SavedException
from .modules import allow_imports
from .reducers import Overwrite, RemoveMessage, add_numbers, fold_error, unknown_reducer
from .structures import MODEL_SLOTS
from .tags import Tag

__all__ = [
    "CATALOG",
    "MODEL_SLOTS",
    "Overwrite",
    "RemoveMessage",
    "SavedException",
    "Tag",
    "add_numbers",
    "allow_imports",
    "flatten",
    "fold_error",
    "locate",
    "rank",
    "rebuild",
    "register_annotations",
    "register_type",
    "too_repetitive",
    "unknown_reducer",
]

"""Flat forms of numpy's arrays and scalars. Imported only once such a value turns up."""

from math import prod
from operator import index
from typing import Any

import numpy
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from ..exceptions import SerializationError
from .tags import Code, Parts, Tag

_USER_DEFINED = 2


def flatten_numpy(value: Any) -> Parts:
    array = numpy.asarray(value)
    if array.dtype.hasobject:
        raise SerializationError(
            f"cannot save a numpy array of dtype {array.dtype}; convert it with .tolist()"
        )
    if not _would_come_back(array.dtype):
        raise SerializationError(
            f"cannot save numpy data of dtype {array.dtype}, which would come back as another; "
            "convert it with .astype()"
        )
    # A structured scalar can be assigned to, like an array.
    mutable = isinstance(value, numpy.ndarray | numpy.void)
    return [
        Tag.of(Code.NUMPY_ARRAY if mutable else Code.NUMPY_SCALAR),
        dtype_to_descr(array.dtype),
        array.shape if isinstance(value, numpy.ndarray) else None,
        array.tobytes(),
    ]


def _would_come_back(dtype: Any) -> bool:
    """Not if another package defines it, as with bfloat16, or if it holds more than a layout."""
    if dtype.metadata or dtype.isbuiltin == _USER_DEFINED:
        return False
    if dtype.subdtype is not None:
        return _would_come_back(dtype.base)
    if dtype.names is None:
        return type(dtype).__module__.startswith("numpy") and numpy.dtype(dtype.str) == dtype
    try:
        is_described = descr_to_dtype(dtype.descr) == dtype
    except (TypeError, ValueError):  # Its fields overlap, or are out of order.
        return False
    return is_described and all(_would_come_back(dtype[name]) for name in dtype.names)


def join_numpy(description: Any, shape: tuple[int, ...] | None, data: bytes) -> Any:
    dtype = descr_to_dtype(description)
    if dtype.hasobject:
        raise ValueError("an array of pointers")
    if prod(map(index, shape or ())) * dtype.itemsize != len(data):
        raise ValueError("an array whose data does not fit its shape")
    array: Any = numpy.ndarray(shape or (), dtype, buffer=bytearray(memoryview(data)))
    return array[()] if shape is None else array

"""Flat forms of pandas' values. Imported only once such a value turns up.

Columns go through Arrow, except for categories, times in a zone and Python objects, which Arrow
would change or refuse. Those, and all labels, are saved as any other value is.
"""

from collections.abc import Callable
from datetime import tzinfo
from hashlib import blake2b
from importlib import import_module
from typing import Any

from ..exceptions import SerializationError
from .standard import text_of
from .tags import Code, Parts, Tag

numpy = import_module("numpy")
pandas = import_module("pandas")

# Before this release, reading Arrow could unpickle.
_OLDEST_ARROW = 15
_MOST_CHECKED = 1024
#: The digests of Arrow streams that are known to load as what they were made from.
_checked: set[bytes] = set()


def flatten_pandas(value: Any) -> Parts | None:
    cls = type(value)
    if cls is pandas.DataFrame:
        columns = [column for _, column in value.items()]
        return [Tag.of(Code.DATA_FRAME), value.columns, *_labels(value), *_split_columns(columns)]
    if cls is pandas.Series:
        return [Tag.of(Code.SERIES), value.name, *_labels(value), *_split_columns([value])]
    if isinstance(value, pandas.Index):
        return [Tag.of(Code.PANDAS_INDEX), list(value.names), *_split_index(value)]
    parts = _split_scalar(value)
    return None if parts is None else [Tag.of(Code.PANDAS_SCALAR), cls.__name__, *parts]


def _labels(table: Any) -> tuple[Any, ...]:
    return table.index, table.attrs


def _join_frame(labels: Any, index: Any, attrs: Any, *parts: Any) -> Any:
    columns = _join_columns(*parts)
    rows = pandas.RangeIndex(len(_an_index(index)))
    if any(len(column) != len(rows) for column in columns):
        raise ValueError("a column of another length")
    frame = pandas.DataFrame(dict(enumerate(columns)), index=rows)
    frame.columns, frame.index, frame.attrs = _an_index(labels), index, attrs
    return frame


def _join_series(name: Any, index: Any, attrs: Any, *parts: Any) -> Any:
    (series,) = _join_columns(*parts)
    series.name, series.index, series.attrs = name, _an_index(index), attrs
    return series


def _an_index(index: Any) -> Any:
    if not isinstance(index, pandas.Index):
        raise ValueError("labels are in an index")
    return index


def _split_index(index: Any) -> tuple[Any, ...]:
    if type(index) is pandas.RangeIndex:
        return "range", index.start, index.stop, index.step
    if type(index) is pandas.MultiIndex:
        return "levels", list(index.levels), [codes.copy() for codes in index.codes]
    has_steps = type(index) in (pandas.DatetimeIndex, pandas.TimedeltaIndex)
    frequency = index.freqstr if has_steps else None
    return "values", frequency, *_split_columns([pandas.Series(index, dtype=index.dtype)])


def _join_index(names: list[Any], kind: str, *parts: Any) -> Any:
    match kind, parts:
        case "range", (int(), int(), int()):
            index = pandas.RangeIndex(*parts)
        case "levels", (list() as levels, list() as codes):
            index = pandas.MultiIndex(list(map(_an_index, levels)), codes)
        case "values", (frequency, data, objects):
            (column,) = _join_columns(data, objects)
            index = pandas.Index(column, dtype=column.dtype, tupleize_cols=False)
            if frequency is not None:
                index = _with_frequency(index, text_of(frequency))
        case _:
            raise ValueError("no such index")
    index.names = names
    return index


def _with_frequency(index: Any, frequency: str) -> Any:
    try:
        return type(index)(index, freq=frequency)
    except ValueError:  # Its text does not say it all, as with a calendar of holidays.
        return index


def _split_columns(columns: list[Any]) -> tuple[bytes | None, dict[int, Any]]:
    """An Arrow stream, and by position the columns that are not in it."""
    objects: dict[int, Any] = {}
    for at, column in enumerate(columns):
        if isinstance(column.dtype, pandas.CategoricalDtype):
            objects[at] = column.array.codes.copy(), column.dtype.categories, column.dtype.ordered
        elif isinstance(column.dtype, pandas.DatetimeTZDtype):
            objects[at] = column.array.tz_convert(None).to_numpy(), column.dtype.tz
        elif column.dtype == object:
            objects[at] = column.tolist()
    typed = [column for at, column in enumerate(columns) if at not in objects]
    if not typed:
        return None, objects
    try:
        data = _to_arrow(typed)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise _not_saved(typed) from error
    # The state is looked at after every step, and its tables are mostly as they were.
    if _digest(typed, data) not in _checked:
        loaded = _from_arrow(data)
        for before, after in zip(typed, loaded, strict=True):
            if before.dtype != after.dtype:
                raise _not_saved([before])
        # What lies under a missing value may differ, and must not pass for a change later.
        data = _to_arrow(loaded)
        if len(_checked) >= _MOST_CHECKED:
            _checked.clear()
        _checked.add(_digest(loaded, data))
    return data, objects


def _join_columns(data: bytes | None, objects: dict[int, Any]) -> list[Any]:
    columns = [] if data is None else _from_arrow(data)
    for at, cells in sorted(objects.items()):
        match cells:
            case list():
                array = numpy.fromiter(cells, object, len(cells))
            case moments, tzinfo() as zone:
                array = pandas.DatetimeIndex(moments, tz="UTC").tz_convert(zone).array
            case _:
                array = pandas.Categorical.from_codes(*cells)
        columns.insert(at, pandas.Series(array, dtype=array.dtype))
    return columns


def _to_arrow(columns: list[Any]) -> bytes:
    arrow = _arrow()
    frame = pandas.DataFrame({str(at): one.array for at, one in enumerate(columns)}, copy=False)
    table = arrow.Table.from_pandas(frame, preserve_index=False, nthreads=1).combine_chunks()
    # Pandas' own metadata does not tell these from columns that only pass through Arrow.
    marks = "".join("01"[isinstance(one.dtype, pandas.ArrowDtype)] for one in columns)
    table = table.replace_schema_metadata(table.schema.metadata | {b"arrow": marks.encode()})
    sink = arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    data: bytes = sink.getvalue().to_pybytes()
    return data


def _from_arrow(data: bytes) -> list[Any]:
    table = _arrow().ipc.open_stream(memoryview(data)).read_all()
    table.validate(full=True)
    marks = table.schema.metadata[b"arrow"].decode()
    converted = table.to_pandas(use_threads=False).items()
    # Copies, because what Arrow lends cannot be written to.
    return [
        pandas.Series(pandas.arrays.ArrowExtensionArray(stored)) if mark == "1" else column.copy()
        for mark, stored, (_, column) in zip(marks, table.columns, converted, strict=True)
    ]


def _arrow() -> Any:
    try:
        arrow = import_module("pyarrow")
    except ModuleNotFoundError:
        arrow = None
    if arrow is None or int(arrow.__version__.partition(".")[0]) < _OLDEST_ARROW:
        raise SerializationError(
            f"pandas data is saved through Arrow; install pyarrow {_OLDEST_ARROW} or later"
        )
    return arrow


def _digest(columns: list[Any], data: bytes) -> bytes:
    digest = blake2b(data)
    for column in columns:
        digest.update(repr(column.dtype).encode(errors="replace"))
    return digest.digest()


def _not_saved(columns: list[Any]) -> SerializationError:
    dtypes = ", ".join(sorted({str(column.dtype) for column in columns}))
    return SerializationError(
        f"cannot save pandas data of dtype {dtypes}, since Arrow would not give all of it back; "
        "convert it with .astype()"
    )


def _split_scalar(value: Any) -> tuple[Any, ...] | None:
    if value is pandas.NaT or value is pandas.NA:
        return ()
    if type(value) is pandas.Timestamp:
        return int(value.asm8.view("i8")), value.unit, value.tzinfo
    if type(value) is pandas.Timedelta:
        return int(value.asm8.view("i8")), value.unit
    if type(value) is pandas.Period:
        return value.ordinal, value.freqstr
    return (value.left, value.right, value.closed) if type(value) is pandas.Interval else None


def _join_scalar(kind: str, *parts: Any) -> Any:
    match kind, parts:
        case "NaTType", ():
            return pandas.NaT
        case "NAType", ():
            return pandas.NA
        case "Timestamp", (int() as count, str() as unit, tzinfo() | None as zone):
            moment = pandas.Timestamp(numpy.datetime64(count, unit))
            return moment if zone is None else moment.tz_localize("UTC").tz_convert(zone)
        case "Timedelta", (int() as count, str() as unit):
            return pandas.Timedelta(numpy.timedelta64(count, unit))
        case "Period", (int() as ordinal, str() as frequency):
            return pandas.Period(ordinal=ordinal, freq=frequency)
        case "Interval", (left, right, str() as closed):
            return pandas.Interval(left, right, closed)
    raise ValueError("no such scalar")


JOINS: dict[int, Callable[..., Any]] = {
    Code.PANDAS_SCALAR: _join_scalar,
    Code.PANDAS_INDEX: _join_index,
    Code.SERIES: _join_series,
    Code.DATA_FRAME: _join_frame,
}

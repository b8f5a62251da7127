"""Hypothesis strategies for every kind of value."""

from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC
from functools import partial
from pathlib import PurePosixPath
from types import MappingProxyType

import numpy
from hypothesis import strategies as st
from pydantic import Secret

from tests.values.samples import (
    PARIS,
    Access,
    Box,
    Loose,
    Message,
    Pair,
    Point,
    Role,
    Slotted,
    Task,
    Unregistered,
)


class Text(str):
    pass


texts = st.text(st.characters(), max_size=40) | st.sampled_from(["a", "b", "\ud800", "é" * 300])
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**65), 2**65),
    st.floats(),
    texts,
    st.binary(),
)
zones = st.sampled_from([None, UTC, PARIS])
scalars = st.one_of(
    st.dates(),
    st.datetimes(timezones=zones),
    st.times(timezones=zones),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.uuids(),
    st.builds(PurePosixPath, st.text("ab/.", max_size=5)),
    st.sampled_from([*Role, Access(3)]),
)
keys = st.recursive(
    leaves | scalars,
    lambda inner: (
        st.tuples(inner, inner) | st.frozensets(inner, max_size=3) | st.builds(Point, inner)
    ),
    max_leaves=3,
)


def containers(inner):
    lists = st.lists(inner, max_size=4)
    mappings = [OrderedDict, Counter, MappingProxyType, partial(defaultdict, set)]
    dicts = st.dictionaries(keys, inner, max_size=3)
    return st.one_of(
        lists,
        st.dictionaries(texts | st.integers(), inner, max_size=4),
        dicts,
        st.builds(lambda kind, items: kind(items), st.sampled_from([tuple, deque]), lists),
        st.builds(lambda kind, items: kind(items), st.sampled_from(mappings), dicts),
        st.builds(lambda kind, held: kind(held), st.sampled_from([Secret, Unregistered]), inner),
        st.sets(keys, max_size=4),
        st.builds(
            lambda kind, a, b: kind(a, b), st.sampled_from([Pair, Task, Slotted, Box]), inner, inner
        ),
        st.builds(Message, title=inner),
        st.builds(Loose, data=inner, more=inner),
    )


buffers = st.binary(max_size=8).map(bytearray) | st.lists(st.floats(), max_size=3).map(numpy.array)
values = st.recursive(leaves | scalars | buffers, containers, max_leaves=12)
values_or_not = st.recursive(
    leaves | texts.map(Text) | st.builds(KeyError, texts) | st.sampled_from([1j, len, range(1)]),
    containers,
    max_leaves=8,
)

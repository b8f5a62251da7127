"""The native Stepping does to a generator what Catalog's own generator does."""

import gc
import weakref
from inspect import getgeneratorstate

import pytest

from yaab import _native
from yaab._values.catalog import CATALOG, COMMON, Catalog

pytestmark = pytest.mark.parametrize("native", [_native.Stepping, None], ids=["native", "python"])


def echo(seen):
    try:
        seen.append(((yield 1), CATALOG.get()))
        yield 2
    except KeyError as error:
        seen.append((error.args, CATALOG.get()))
        yield 3
    return CATALOG.get()


def delegating(work):
    return (yield from work)


@pytest.mark.parametrize("wrap", [iter, delegating])
def test_the_catalog_is_in_use_only_during_a_step(native, wrap):
    catalog, seen = Catalog(), []
    work = wrap(catalog.during(echo(seen), native))
    assert getgeneratorstate(work) == "GEN_CREATED"
    assert [next(work), work.send("a"), work.throw(KeyError("b"))] == [1, 2, 3]
    assert (getgeneratorstate(work), CATALOG.get()) == ("GEN_SUSPENDED", COMMON)
    with pytest.raises(StopIteration) as finished:
        work.send(None)
    assert finished.value.value is catalog
    assert seen == [("a", catalog), (("b",), catalog)]
    assert (getgeneratorstate(work), CATALOG.get()) == ("GEN_CLOSED", COMMON)


def test_an_error_or_closing_ends_the_work(native):
    failing, closed = (Catalog().during(echo([]), native) for _ in range(2))
    assert next(failing) == next(closed) == 1
    with pytest.raises(OSError, match="full"):
        failing.throw(OSError("full"))
    closed.close()
    assert getgeneratorstate(failing) == getgeneratorstate(closed) == "GEN_CLOSED"
    assert CATALOG.get() is COMMON


def test_work_in_a_cycle_is_collected(native):
    seen = []
    inner = echo(seen)
    seen.append(Catalog().during(inner, native))
    next(seen[0])
    reference = weakref.ref(inner)
    del seen, inner
    gc.collect()
    assert reference() is None

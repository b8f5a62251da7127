"""A process that runs for a long time stays the size that it was, whatever goes wrong in it."""

from functools import partial

import pytest

from tests.memory import leaks
from tests.memory.growth import faults_in, measure
from tests.stores import ALL
from tests.torture.sizes import size

pytestmark = pytest.mark.timeout(size(300, 7200))

THREADS = 60


@pytest.mark.parametrize("kind", ALL)
def test_blocks_bytes_references_and_resident_size_do_not_grow(watched, new_place, kind):
    growth = watched(measure, new_place(kind), size(THREADS, 10_000))
    print(f"{kind}: {growth}")
    assert faults_in(growth) == {}


@pytest.mark.parametrize(
    ("leak", "when", "shows_in"),
    [
        (leaks.an_object, leaks.steadily, "blocks"),
        (leaks.an_object, leaks.in_one_thread, "blocks"),
        (leaks.a_reference, leaks.steadily, "references to TEXT"),
        (leaks.a_reference, leaks.in_one_thread, "references to TEXT"),
        (leaks.raw_memory, leaks.steadily, "blocks"),
        (leaks.raw_memory, leaks.in_one_thread, "blocks"),
        (leaks.a_release_too_many, leaks.in_one_thread, "references to TEXT"),
        (leaks.a_growing_buffer, leaks.steadily, "bytes"),
        (leaks.a_mapped_page, leaks.steadily, "resident bytes"),
    ],
)
def test_a_leak_at_each_step_is_caught(watched, new_place, leak, when, shows_in):
    growth = watched(measure, new_place("memory"), THREADS, partial(when, leak))
    assert shows_in in faults_in(growth)

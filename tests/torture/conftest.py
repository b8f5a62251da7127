import time
from collections import Counter
from random import Random

import pytest

from tests.graphs import invoke
from tests.processes import ledger, spawn
from tests.torture.sizes import IS_LONG, SEED

__all__ = ["invoke", "ledger", "spawn"]


@pytest.fixture
def random(request):
    return Random(f"{SEED} {request.node.name}")


@pytest.fixture
def tally(request, capsys):
    """What a test did and saw, which the long version prints."""
    counts, started = Counter(), time.monotonic()
    yield counts
    if IS_LONG:
        figures = ", ".join(f"{count:,} {what}" for what, count in sorted(counts.items()))
        with capsys.disabled():
            print(f"\n{request.node.name}: {figures} in {time.monotonic() - started:.0f} s")

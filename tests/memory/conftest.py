from functools import partial

import pytest

from tests.memory import allocator
from tests.processes import spawn  # noqa: F401
from tests.redis.servers import redis_cluster  # noqa: F401


@pytest.fixture(scope="session")
def watched(tmp_path_factory):
    """`watched(function, *arguments)` makes the call in a child that can have an Allocator."""
    return partial(allocator.run_watched, allocator.build(tmp_path_factory.mktemp("allocator")))

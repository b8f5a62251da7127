import pytest

from tests.mailbox.conftest import any_place, pooled_dsn  # noqa: F401
from tests.processes import spawn  # noqa: F401
from tests.redis.servers import redis_cluster  # noqa: F401
from tests.stores import ALL

KEY = bytes(range(32))
_UNUSUAL = ["pooled postgres", "clustered redis", "reference sqlite", "encrypted sqlite"]


@pytest.fixture(params=[*ALL, *(pytest.param(kind, marks=pytest.mark.slow) for kind in _UNUSUAL)])
def any_saver(request, any_place):  # noqa: F811
    options = {"keys": [KEY]} if request.param.startswith("encrypted") else {}
    with any_place(request.param).open(**options) as saver:
        yield saver

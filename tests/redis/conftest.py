from contextlib import ExitStack
from uuid import uuid4

import pytest

from benchmarks import servers
from tests.addresses import run_resolving  # noqa: F401
from tests.processes import spawn  # noqa: F401
from tests.proxy import Proxy
from tests.redis.servers import Authority, redis_cluster  # noqa: F401
from yaab.graph import RedisSaver


@pytest.fixture
def stack():
    with ExitStack() as made:
        yield made


@pytest.fixture
def prefix():
    return f"t{uuid4().hex}"


@pytest.fixture
def connect(stack, prefix):
    """Opens savers that share a prefix and are closed after the test."""
    return lambda url, **options: stack.enter_context(
        RedisSaver(url, **{"prefix": prefix} | options)
    )


@pytest.fixture
def start(stack):
    """Starts a server that the test may reconfigure or stop."""
    return lambda *arguments: stack.enter_context(servers.redis(*arguments))


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as made:
        yield made


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="session")
def identity(authority):
    return authority.issue("server", "DNS:localhost,IP:127.0.0.1")

"""Servers whose certificate comes from an authority that no system knows."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks import servers
from tests.redis.servers import Authority, tls_port


class TlsServers(NamedTuple):
    authority: str
    #: It lacks `sslrootcert`.
    dsn: str
    url: str
    tls_url: str


@pytest.fixture(scope="module")
def tls_servers():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="yaab-tls-")))
        authority = Authority(folder)
        certificate, key = identity = authority.issue("server", f"IP:{servers.HOST}")
        redis = stack.enter_context(servers.redis(*authority.server_arguments(identity)))
        postgres = stack.enter_context(servers.postgres())
        # Postgres wants its key to be its own user's, and finds these names in its data folder.
        postgres.stop()
        data = postgres.directory / "data"
        for file in (certificate, key):
            shutil.chown(shutil.copy(file, data), data.owner())
        (data / "postgresql.auto.conf").write_text("ssl = on\n")
        postgres.start()
        yield TlsServers(
            authority.certificate,
            f"{postgres.dsn}?sslmode=verify-full",
            redis.url,
            f"rediss://{servers.HOST}:{tls_port(redis)}",
        )

"""rediss://"""

import pytest
import redis

from benchmarks.servers import HOST
from tests.proxy import Proxy
from tests.redis.servers import Authority, ask, cluster, present, tls_port, url_of
from yaab.exceptions import StorageError


@pytest.fixture
def server(start, authority, identity):
    return start(*authority.server_arguments(identity))


@pytest.fixture
def secure(connect, authority):
    def open_saver(port, host=HOST, timeout=30, **options):
        options = {"ssl_ca_certs": authority.certificate} | options
        return connect(url_of(port, scheme="rediss", host=host, **options), timeout=timeout)

    return open_saver


@pytest.mark.parametrize("host", [HOST, "localhost"])
def test_a_large_state_goes_there_and_back(secure, server, host):
    saver, state = secure(tls_port(server), host), {"blob": bytes(range(256)) * 50_000}
    saver.put("t", 1, state)
    assert ask(server, "CLIENT", "KILL", "TYPE", "normal") == 1
    assert saver.get("t") == (1, state)


@pytest.mark.parametrize("host", [HOST, "localhost"])
def test_a_certificate_for_another_host_is_refused(secure, server, authority, host):
    present(server, authority.issue("other", "DNS:other.invalid"))
    with pytest.raises(StorageError, match=r"certificate was refused: .* mismatch$"):
        secure(tls_port(server), host).get("t")
    assert secure(tls_port(server), host, ssl_check_hostname="false").get("t") is None


def test_a_certificate_from_another_authority_is_refused(secure, connect, server, tmp_path):
    port, stranger = tls_port(server), Authority(tmp_path).certificate
    for saver in secure(port, ssl_ca_certs=stranger), connect(url_of(port, scheme="rediss")):
        with pytest.raises(StorageError, match="certificate was refused"):
            saver.get("t")
    assert secure(port, ssl_ca_certs=stranger, ssl_cert_reqs="none").get("t") is None


def test_a_client_certificate_is_presented(secure, server, authority):
    ask(server, "CONFIG", "SET", "tls-auth-clients", "yes")
    port, (certificate, key) = tls_port(server), authority.issue("app", "DNS:app", "sesame")
    files = {"ssl_certfile": certificate, "ssl_keyfile": key}
    assert secure(port, ssl_password="sesame", **files).get("t") is None
    with pytest.raises(StorageError, match="cannot load the client certificate"):
        secure(port, **files).get("t")
    with pytest.raises(StorageError, match="certificate required"):
        secure(port).get("t")


def test_a_file_that_holds_no_certificate_is_reported(secure, server):
    with pytest.raises(StorageError, match="cannot load the CA certificates"):
        secure(tls_port(server), ssl_ca_certs=__file__).get("t")


def test_a_stalled_handshake_has_a_deadline(secure, server):
    with Proxy(tls_port(server)) as proxy:
        proxy.stall()
        with pytest.raises(StorageError, match="did not answer in time"):
            secure(proxy.port, timeout=0.2).get("t")


def test_the_nodes_that_a_cluster_names_are_verified_too(
    secure, connect, authority, identity, prefix
):
    with cluster(lambda: ("--tls-cluster", "yes", *authority.server_arguments(identity))) as made:
        port = tls_port(made.nodes[0])
        options = {"ssl": True, "ssl_ca_certs": authority.certificate}
        with redis.RedisCluster(HOST, port, **options) as client:
            saver = connect(made.url, client=client)
        for number in range(20):
            saver.put(str(number), 1, {})
        assert all(ask(node, "KEYS", f"{prefix}*") for node in made.nodes)

        for node in made.nodes[1:]:
            present(node, authority.issue("other", "DNS:other.invalid"))
        saver = secure(port)
        with pytest.raises(StorageError, match=r"node .* certificate was refused"):
            [saver.get(str(number)) for number in range(20)]

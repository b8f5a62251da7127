"""Redis clusters and TLS servers on loopback, and a look behind a saver."""

import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import urlencode

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from benchmarks import servers
from benchmarks.servers import HOST
from tests.waiting import until

SLOTS = 16384


def admin(server, **options):
    """A redis-py client for one server. It returns replies as the server sends them."""
    client = redis.Redis(HOST, server.port, protocol=2, retry=Retry(NoBackoff(), 1), **options)
    client.response_callbacks.clear()
    return client


def ask(server, *words):
    with admin(server) as client:
        return client.execute_command(*words)


def url_of(port, login="", scheme="redis", host=HOST, **options):
    return f"{scheme}://{login}{host}:{port}/0?{urlencode(options)}"


class Cluster:
    """Any node's `url` leads to all of it."""

    def __init__(self, stack, arguments):
        self.nodes = []
        self._stack = stack
        self._arguments = arguments

    @property
    def url(self):
        return self.nodes[0].url

    def add_node(self):
        bus = servers.free_port()
        options = ["--cluster-enabled", "yes", "--cluster-port", str(bus), *self._arguments()]
        node = self._stack.enter_context(servers.redis(*options))
        ask(node, "CLUSTER", "SET-CONFIG-EPOCH", len(self.nodes) + 1)
        node.id = ask(node, "CLUSTER", "MYID")
        for other in self.nodes:
            ask(other, "CLUSTER", "MEET", HOST, node.port, bus)
        self.nodes.append(node)
        return node

    def settle(self):
        """Wait until the nodes agree. Before that, old gossip could undo the next change."""
        for node in self.nodes:
            until(lambda node=node: self._is_up(node))
        until(lambda: len({_claims_seen_by(node) for node in self.nodes}) == 1)

    def slot_of(self, key):
        return ask(self.nodes[0], "CLUSTER", "KEYSLOT", key)

    def owner_of(self, slot):
        for first, last, primary, *_ in ask(self.nodes[0], "CLUSTER", "SLOTS"):
            if first <= slot <= last:
                return next(node for node in self.nodes if node.id == primary[2])
        raise LookupError(slot)

    def keys(self, pattern):
        return [key for node in self.nodes for key in ask(node, "KEYS", pattern)]

    @contextmanager
    def migrating(self, slot):
        """Gives a function that moves keys. The rest are moved when the block ends."""
        source = self.owner_of(slot)
        target = next(node for node in self.nodes if node is not source)

        def move(*keys):
            ask(source, "MIGRATE", HOST, target.port, "", 0, 60_000, "KEYS", *keys)

        ask(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        ask(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        try:
            yield move
        finally:
            while keys := ask(source, "CLUSTER", "GETKEYSINSLOT", slot, 100):
                move(*keys)
            for node in sorted(self.nodes, key=lambda node: node is not target):
                ask(node, "CLUSTER", "SETSLOT", slot, "NODE", target.id)
            self.settle()

    def _is_up(self, node):
        known = ask(node, "CLUSTER", "NODES")
        is_up = b"cluster_state:ok" in ask(node, "CLUSTER", "INFO")
        return is_up and all(other.id in known for other in self.nodes)


def _claims_seen_by(node):
    """Each owner of slots, with the epoch of its claim."""
    lines = [line.split() for line in ask(node, "CLUSTER", "NODES").splitlines()]
    return frozenset((words[0], words[6], *words[8:]) for words in lines if words[8:])


@contextmanager
def cluster(arguments=tuple):
    """Three primaries. `arguments()` gives each node's extra arguments."""
    with ExitStack() as stack:
        made = Cluster(stack, arguments)
        for number in range(3):
            share = range(number * SLOTS // 3, (number + 1) * SLOTS // 3)
            ask(made.add_node(), "CLUSTER", "ADDSLOTSRANGE", share[0], share[-1])
        made.settle()
        yield made


@pytest.fixture(scope="session")
def redis_cluster():
    """Shared by many tests. One that stops a node starts its own."""
    with cluster() as made:
        yield made


class Authority:
    """A certificate authority that keeps its files in `folder`."""

    def __init__(self, folder):
        self._folder = folder
        # Python 3.13 and later refuse an authority that does not state this use.
        usage = ("-addext", "keyUsage=critical,keyCertSign")
        self.certificate, self._key = self._make("authority", "-noenc", *usage)

    def issue(self, name, alternative_names, password=None):
        """The paths of a new certificate and of its key."""
        return self._make(
            name,
            *(["-passout", f"pass:{password}"] if password else ["-noenc"]),
            *("-CA", self.certificate, "-CAkey", self._key),
            *("-addext", "basicConstraints=CA:FALSE"),
            *("-addext", f"subjectAltName={alternative_names}"),
        )

    def server_arguments(self, identity):
        """They add a TLS port, which `tls_port` tells, on each address of "localhost"."""
        return (
            *("--tls-port", str(servers.free_port()), "--bind", HOST, "-::1"),
            *("--tls-cert-file", identity[0], "--tls-key-file", identity[1]),
            *("--tls-ca-cert-file", self.certificate, "--tls-auth-clients", "no"),
        )

    def _make(self, name, *options):
        certificate, key = (str(self._folder / f"{name}.{kind}") for kind in ("crt", "key"))
        command = [
            *("openssl", "req", "-x509", "-subj", f"/CN={name}", "-days", "2"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-out", certificate, "-keyout", key, *options),
        ]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key


def tls_port(server):
    return int(ask(server, "CONFIG", "GET", "tls-port")[1])


def present(server, identity):
    ask(server, "CONFIG", "SET", "tls-cert-file", identity[0], "tls-key-file", identity[1])

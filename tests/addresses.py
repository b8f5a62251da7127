"""A host name with several addresses, all on loopback, for a child process."""

import os
import socket
import subprocess

import pytest

from tests.processes import run_python

NAME = "several.localhost"

_RESOLVER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

int getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                struct addrinfo **found) {
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (name == NULL || strcmp(name, "several.localhost") != 0) {
        return real(name, port, hints, found);
    }
    int code = 0;
    for (const char *last = getenv("LAST_OCTETS"); code == 0 && *last != '\0'; last++) {
        char address[] = "127.0.0.?";
        address[sizeof address - 2] = *last;
        if ((code = real(address, port, hints, found)) == 0) {
            found = &(*found)->ai_next;
        }
    }
    return code;
}
"""


@pytest.fixture(scope="session")
def run_resolving(tmp_path_factory):
    """`run(code, "21")` runs Python where NAME is 127.0.0.2 and then 127.0.0.1."""
    library = tmp_path_factory.mktemp("resolver") / "resolver.so"
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(build, input=_RESOLVER, text=True, check=True)
    preload = f"{os.environ.get('LD_PRELOAD', '')} {library}"
    return lambda code, octets: run_python(code, LD_PRELOAD=preload, LAST_OCTETS=octets)


def silent(last_octet, port):
    """Connections to it are made, and never answered. Use it as a context manager."""
    return socket.create_server((f"127.0.0.{last_octet}", port))

import re
import sys
import zipfile
from pathlib import Path

import pytest

from tests.packaging.installs import ROOT, run

USE_SAVERS = Path(__file__).with_name("use_savers.py")


@pytest.fixture(scope="session")
def bundled(built_once, wheel):
    def build(folder):
        run(sys.executable, "scripts/repair_wheel.py", "dpkg", wheel, folder, cwd=ROOT)

    return built_once("bundled", build)


def test_it_bundles_the_clients_with_their_notices_and_never_sqlite(bundled):
    assert "manylinux" in bundled.name
    with zipfile.ZipFile(bundled) as archive:
        root = zipfile.Path(archive)
        libraries = {library.name for library in (root / "yaab_sdk.libs").iterdir()}
        [dist_info] = [folder for folder in root.iterdir() if folder.name.endswith(".dist-info")]
        notices = dist_info / "licenses" / "bundled"
        rows = [line.split("\t") for line in (notices / "index.tsv").read_text().splitlines()[1:]]
        assert {library for library, _, _ in rows} == libraries
        for _, package, _ in rows:
            assert "Copyright" in (notices / package / "copyright").read_text("utf-8")
    names = {library.split("-")[0] for library in libraries}
    assert names > {"libpq", "libhiredis", "libssl", "libcrypto"}
    assert "libsqlite3" not in names


def test_it_runs_every_saver_on_its_own_libraries(environment, bundled, tls_servers):
    environment.install(bundled)
    authority, dsn, url, tls_url = tls_servers
    arguments = [f"{dsn}&sslrootcert={authority}", url, f"{tls_url}?ssl_ca_certs={authority}"]
    environment.script(USE_SAVERS, *arguments)

    linked = run("ldd", *environment.extensions().values(), cwd=environment.folder).stdout
    found = re.findall(r"(\S+)\.so\S* => (\S+)", linked)
    from_the_system = {name for name, path in found if "yaab_sdk.libs" not in path}
    assert from_the_system <= {"libc", "libm", "libresolv", "libz", "libsqlite3"}


def test_redis_trusts_the_authorities_that_python_does(environment, bundled, tls_servers):
    """The bundled OpenSSL knows only where the system that built it keeps them."""
    environment.install(bundled)
    connect = f"import yaab.graph; yaab.graph.RedisSaver({tls_servers.tls_url!r}).get('absent')"
    options = {"cwd": environment.folder, "SSL_CERT_FILE": None, "SSL_CERT_DIR": None}
    refused = run(environment.python, "-c", connect, succeeds=False, **options)
    assert "certificate was refused" in refused.stderr

    paths = ("SSL_CERT_FILE", tls_servers.authority, "SSL_CERT_DIR", "/absent")
    as_on_another_system = f"import _ssl; _ssl.get_default_verify_paths = lambda: {paths!r}"
    run(environment.python, "-c", f"{as_on_another_system}; {connect}", **options)


def test_it_works_where_the_system_has_no_sqlite_library(environment, bundled):
    """As with a Python that has SQLite built in, on a slim image."""
    environment.install(bundled)
    absent = ["--replace-needed", "libsqlite3.so.0", "libsqlite3.so.absent"]
    run("patchelf", *absent, environment.extensions()["_native_sqlite"], cwd=environment.folder)
    environment.demo("native")
    assert re.search(r"^sqlite +python", environment.yaab("doctor"), re.M)

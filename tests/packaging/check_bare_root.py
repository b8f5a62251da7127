"""Runs the wheel in dist/ in a new minimal Debian, which has Python and no development package.

It downloads that system, so it runs only when named. As root, with debootstrap installed:
    scripts/wheel && .venv/bin/pytest tests/packaging/check_bare_root.py
"""

import platform
import shutil
import sys
from pathlib import Path

import pytest

from tests.packaging.installs import ROOT, run


@pytest.mark.timeout(1800)
def test_the_wheel_runs_every_saver_with_only_python_installed(tmp_path, tls_servers):
    def inside(*command):
        variables = {"SSL_CERT_FILE": None, "SSL_CERT_DIR": None, "PYTHONPATH": "/site"}
        return run("chroot", tmp_path, *command, cwd=tmp_path, **variables).stdout

    [wheel] = ROOT.glob("dist/yaab_sdk-*.whl")
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    options = ["--variant=minbase", "--include=python3,ca-certificates"]
    run("debootstrap", *options, release, tmp_path, cwd=tmp_path)
    packages = inside("dpkg-query", "-Wf", "${Package}\n").split()
    assert not [name for name in packages if name.endswith("-dev")]
    assert not [name for name in packages if name.startswith(("libpq", "libhiredis"))]

    run(sys.executable, "-m", "pip", "install", "--target", "site", wheel, cwd=tmp_path)
    for script in (ROOT / "examples" / "demo.py", Path(__file__).with_name("use_savers.py")):
        shutil.copy(script, tmp_path)
    authority = "usr/local/share/ca-certificates/test.crt"
    shutil.copy(tls_servers.authority, tmp_path / authority)
    inside("update-ca-certificates")

    assert inside("/usr/bin/python3", "/demo.py").startswith("engine: native\n")
    dsn = f"{tls_servers.dsn}&sslrootcert=/{authority}"
    inside("/usr/bin/python3", "/use_savers.py", dsn, tls_servers.url, tls_servers.tls_url)

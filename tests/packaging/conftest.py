import fcntl
import sys
import tomllib
from functools import partial

import pytest

from tests.packaging.installs import ROOT, Environment, build_sdist, build_wheel, run
from tests.packaging.tls_servers import tls_servers  # noqa: F401


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, worker_id):
    """Gives the one file that `build(folder)` leaves in `folder`. All workers share it."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent

    def get(name, build):
        folder = shared / name
        with (shared / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not any(folder.glob("*")):
                build(folder)
        [made] = folder.iterdir()
        return made

    return get


@pytest.fixture(scope="session")
def sdist(built_once, tmp_path_factory):
    return built_once("sdist", partial(build_sdist, ".", tmp_path_factory.mktemp("source")))


@pytest.fixture(scope="session")
def wheel(built_once, sdist):
    return built_once("wheel", partial(build_wheel, sdist))


@pytest.fixture(scope="session")
def requirements(built_once):
    """A folder with just what the package declares that it needs, to be built and to run."""

    def build(folder):
        declared = tomllib.loads((ROOT / "pyproject.toml").read_text())
        needed = [*declared["build-system"]["requires"], *declared["project"]["dependencies"]]
        run(sys.executable, "-m", "pip", "install", "--target", folder / "site", *needed, cwd=ROOT)

    return built_once("requirements", build)


@pytest.fixture
def environment(tmp_path, requirements):
    return Environment(tmp_path / "venv", requirements)

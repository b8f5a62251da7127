import fcntl
import shutil
import sys
import tomllib

import pytest

from tests.packaging.installs import ROOT, Environment, run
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
    def build(folder):
        # From a copy, as a build writes beside its source and heeds what earlier ones left.
        source = tmp_path_factory.mktemp("source")
        listed = run(
            "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT
        )
        for name in listed.stdout.split("\0"):
            if (ROOT / name).is_file():
                (source / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, source / name)
        run(sys.executable, "-m", "build", "--no-isolation", "--sdist", "-o", folder, cwd=source)

    return built_once("sdist", build)


@pytest.fixture(scope="session")
def wheel(built_once, sdist):
    def build(folder):
        options = ["--no-build-isolation", "--no-deps", "--no-cache-dir", "--wheel-dir", folder]
        run(sys.executable, "-m", "pip", "wheel", *options, sdist, cwd=sdist.parent)

    return built_once("wheel", build)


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

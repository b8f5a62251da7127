"""Virtual environments outside the checkout, as a user would make them."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
EXTENSIONS = {"_native", "_native_sqlite", "_native_postgres", "_native_redis", "_native_cipher"}
_INHERITED_BY_MISTAKE = ("PYTHONPATH", "YAAB_NO_NATIVE", "YAAB_REQUIRE_NATIVE")


def run(*command, cwd, succeeds=True, **variables):
    """The finished process. A variable that is None is unset."""
    tools = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    merged = os.environ | dict.fromkeys(_INHERITED_BY_MISTAKE) | tools | variables
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    finished = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert (finished.returncode == 0) == succeeds, finished.stdout + finished.stderr
    return finished


def files_of_the_checkout(*folders):
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = run("git", *listing, *folders, cwd=ROOT).stdout.split("\0")
    return {name for name in names if name and (ROOT / name).exists()}


def build_sdist(project, scratch, folder):
    # From a copy, as a build writes beside its source and heeds what earlier ones left.
    for name in files_of_the_checkout():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, scratch / name, follow_symlinks=False)
    options = ["--no-isolation", "--sdist", "--outdir", folder]
    run(sys.executable, "-m", "build", *options, project, cwd=scratch)


def build_wheel(sdist, folder, **variables):
    options = ["--no-build-isolation", "--no-deps", "--no-cache-dir", "--wheel-dir", folder]
    run(sys.executable, "-m", "pip", "wheel", *options, sdist, cwd=sdist.parent, **variables)


def unoptimized(folder):
    """Variables for a quick build. The wheel's tests run the optimized code."""
    compiler = folder / "quick-cc"
    compiler.write_text(f'#!/bin/sh\nexec {sysconfig.get_config_var("CC")} "$@" -O0 -g0 -fno-lto\n')
    compiler.chmod(0o755)
    return {"CC": compiler}


class Environment:
    """Starts empty, or with the packages in the folder `preinstalled` and then stays offline."""

    def __init__(self, folder, preinstalled=None):
        self.folder = folder
        self.python = folder / "bin" / "python"
        venv.create(folder, symlinks=True)
        self._pip_options = ["-v", "--no-compile"]
        if preinstalled:
            [site] = folder.glob("lib/*/site-packages")
            (site / "preinstalled.pth").write_text(str(preinstalled))
            self._pip_options += ["--no-index", "--no-build-isolation"]

    def install(self, *targets, **options):
        """What pip and the build printed."""
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        finished = run(*pip, "install", *self._pip_options, *targets, cwd=self.folder, **options)
        return finished.stdout + finished.stderr

    def go_online(self):
        self._pip_options.remove("--no-index")

    def script(self, path, *arguments, **options):
        copy = shutil.copy(path, self.folder)
        return run(self.python, copy, *arguments, cwd=self.folder, **options)

    def yaab(self, *arguments, **options):
        return run(self.folder / "bin" / "yaab", *arguments, cwd=self.folder, **options).stdout

    def demo(self, engine):
        """Checks that the demo finishes on that engine, and returns its warnings."""
        finished = self.script(ROOT / "examples" / "demo.py")
        assert finished.stdout.startswith(f"engine: {engine}\n")
        assert "paid by process" in finished.stdout
        return finished.stderr

    def extensions(self, package="yaab"):
        found = self.folder.glob(f"lib/*/*/{package}/*.so")
        return {path.name.split(".")[0]: path for path in found}

    def advised_install(self):
        """The arguments of the `pip install` that an import of upstream's Agent gives."""
        refused = run(self.python, "-c", "from yaab import Agent", cwd=self.folder, succeeds=False)
        return shlex.split(refused.stderr.partition("run: pip install ")[2])

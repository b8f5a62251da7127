"""Virtual environments outside the checkout, as a user would make them."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
_INHERITED_BY_MISTAKE = ("PYTHONPATH", "YAAB_NO_NATIVE", "YAAB_REQUIRE_NATIVE")


def run(*command, cwd, succeeds=True, **variables):
    """The finished process. A variable that is None is unset."""
    tools = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    merged = os.environ | dict.fromkeys(_INHERITED_BY_MISTAKE) | tools | variables
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    finished = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert (finished.returncode == 0) == succeeds, finished.stdout + finished.stderr
    return finished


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

    def install(self, target, **options):
        """What pip and the build printed."""
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        finished = run(*pip, "install", *self._pip_options, target, cwd=self.folder, **options)
        return finished.stdout + finished.stderr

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

    def extensions(self):
        return {path.name.split(".")[0]: path for path in self.folder.glob("lib/*/*/yaab/*.so")}

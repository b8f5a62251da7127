"""Builds the C extensions. One is left out only if a header that it needs is missing."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError

CSRC = Path("csrc")
FLAGS = ["-std=c11", "-O3", "-Wall", "-Wextra", "-fvisibility=hidden", "-fno-plt", "-flto"]
LINK_FLAGS = ["-flto=auto"]


class Native(Extension):
    def __init__(
        self,
        name: str,
        sources: list[str],
        headers: list[str],
        libraries: list[str],
        packages: str,
        include_dirs: list[str] | None = None,
        library_dirs: list[str] | None = None,
    ) -> None:
        super().__init__(
            name,
            sorted(str(path) for pattern in sources for path in CSRC.glob(pattern)),
            depends=sorted(str(path) for path in CSRC.rglob("*.h")),
            libraries=libraries,
            include_dirs=include_dirs,
            library_dirs=library_dirs,
            extra_compile_args=FLAGS,
            extra_link_args=LINK_FLAGS,
        )
        self.headers = headers
        self.packages = packages


class BuildWhatIsPossible(build_ext):
    def build_extensions(self) -> None:
        self.extensions = [extension for extension in self.extensions if self._possible(extension)]
        # Extensions share source files, so building them side by side would race.
        self.parallel = None
        super().build_extensions()

    def _possible(self, extension: Native) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("".join(f"#include <{h}>\n" for h in ["Python.h", *extension.headers]))
            try:
                self.compiler.compile([str(probe)], folder, include_dirs=extension.include_dirs)
            except (CCompilerError, ExecError) as error:
                advice = (
                    f"{extension.name} needs a C compiler and {', '.join(extension.headers)}. On "
                    f"Debian or Ubuntu: apt-get install gcc python3-dev {extension.packages}"
                )
                if os.environ.get("YAAB_REQUIRE_NATIVE"):
                    raise SystemExit(advice) from error
                print(f"warning: not built: {advice}", file=sys.stderr)
                return False
        return True


def pg_config(option: str) -> list[str]:
    try:
        return [subprocess.check_output(["pg_config", option], text=True).strip()]
    except (OSError, subprocess.CalledProcessError):
        return []


def native_options(package: str) -> dict[str, Any]:
    """Arguments for `setup`. packaging/yaab-graph builds the same extensions into its package."""
    extensions = [
        Native(
            f"{package}._native",
            ["core/*.c", "store/memory.c"],
            ["msgpack/unpack_define.h", "xxhash.h"],
            [],
            "libmsgpack-dev libxxhash-dev",
        ),
        Native(
            f"{package}._native_sqlite",
            ["sqlite/*.c", "store/connector.c", "store/call.c"],
            ["sqlite3.h"],
            ["sqlite3"],
            "libsqlite3-dev",
        ),
        Native(
            f"{package}._native_postgres",
            ["postgres/*.c", "store/connector.c", "store/call.c"],
            ["libpq-fe.h"],
            ["pq", "dl"],
            "libpq-dev",
            pg_config("--includedir"),
            pg_config("--libdir"),
        ),
        Native(
            f"{package}._native_redis",
            ["redis/*.c", "store/connector.c", "store/call.c"],
            ["hiredis/hiredis.h", "openssl/ssl.h"],
            ["hiredis", "ssl", "crypto"],
            "libhiredis-dev libssl-dev",
        ),
        Native(
            f"{package}._native_cipher", ["cipher/*.c"], ["openssl/evp.h"], ["crypto"], "libssl-dev"
        ),
    ]
    return {"cmdclass": {"build_ext": BuildWhatIsPossible}, "ext_modules": extensions}


if __name__ == "__main__":
    setup(**native_options("yaab"))

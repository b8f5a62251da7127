"""Bundles a wheel's shared libraries with auditwheel, and adds the notices of each."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Origin(NamedTuple):
    """The system package that a library came from."""

    package: str
    source: str
    notices: list[Path]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def ask_dpkg(library: str) -> Origin:
    owner = output_of("dpkg-query", "--search", f"*/{library}").partition(": ")[0]
    fields = "${Package} ${source:Package} ${source:Version}"
    package, source = output_of("dpkg-query", "-Wf", fields, owner).split(maxsplit=1)
    notice = Path("/usr/share/doc", package, "copyright")
    # Debian's notices refer to the common licences instead of quoting them.
    named = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text("utf-8"))
    return Origin(package, source, [notice, *filter(Path.exists, map(Path, set(named)))])


def ask_rpm(library: str) -> Origin:
    def query(*arguments: str) -> list[str]:
        return output_of("rpm", "--query", *arguments).splitlines()

    fields = "--queryformat=%{NAME} %{SOURCERPM}\n"
    package, source = query(fields, "--file", f"/usr/lib64/{library}")[0].split()
    # Of the packages built from one source, any may be the one that holds the licence.
    family = [line.split()[0] for line in query(fields, "--all") if line.endswith(f" {source}")]
    return Origin(package, source, [*filter(Path.is_file, map(Path, query("-L", *family)))])


PACKAGE_MANAGERS = {"dpkg": ask_dpkg, "rpm": ask_rpm}


def add_notices(tree: Path, origin_of: Callable[[str], Origin]) -> None:
    [dist_info] = tree.glob("*.dist-info")
    folder = dist_info / "licenses" / "bundled"
    folder.mkdir()
    index = ["library\tfolder of notices\tsource package, in the build system's distribution"]
    for library in sorted(tree.glob("*.libs/*")):
        # auditwheel puts a hash before the first dot of the name.
        origin = origin_of(re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name, count=1))
        if not origin.notices:
            sys.exit(f"{library.name} cannot be bundled: {origin.package} installs no licence")
        (folder / origin.package).mkdir(exist_ok=True)
        for notice in origin.notices:
            shutil.copyfile(notice, folder / origin.package / notice.name)
        index.append(f"{library.name}\t{origin.package}\t{origin.source}")
    (folder / "index.tsv").write_text("\n".join(index) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manager", choices=PACKAGE_MANAGERS, help="what installed the libraries")
    parser.add_argument("wheel", type=Path)
    parser.add_argument("destination", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        # A second SQLite in the process would ignore the locks of Python's, and lose commits.
        options = ["--exclude=libsqlite3.so*", "--zip-compression-level=0", f"--wheel-dir={work}"]
        output_of("auditwheel", "repair", *options, arguments.wheel)
        output_of(sys.executable, "-m", "wheel", "unpack", "--dest", work, *work.glob("*.whl"))
        [tree] = filter(Path.is_dir, work.iterdir())
        add_notices(tree, PACKAGE_MANAGERS[arguments.manager])
        arguments.destination.mkdir(parents=True, exist_ok=True)
        output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", arguments.destination, tree)


if __name__ == "__main__":
    main()

import json
import zipfile

import pytest

from tests.packaging.installs import files_of_the_checkout, run, unoptimized


def hiding(folder, *headers):
    """Variables under which to include one of `headers` is to include a file that is absent."""
    for header in headers:
        (folder / header).parent.mkdir(parents=True, exist_ok=True)
        (folder / header).write_text(f"#include <absent/{header}>\n")
    return {"CPPFLAGS": f"-I{folder}"}


@pytest.fixture
def source(sdist, tmp_path):
    """The sdist, unpacked."""
    run("tar", "xf", sdist, cwd=tmp_path)
    [folder] = tmp_path.glob("yaab_sdk-*")
    return folder


def test_a_wheel_built_from_the_sdist_runs_the_demo_natively(environment, wheel):
    assert "does not provide the extra" not in environment.install(f"{wheel}[postgres,redis]")
    environment.demo("native")
    report = json.loads(environment.yaab("doctor", "--json"))
    for part in ("engine", "sqlite", "postgres", "redis"):
        assert report[part]["status"] == "native"


def test_a_wheel_holds_the_whole_package_and_its_licences_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith(".so")}
    metadata = {name for name in names if ".dist-info/" in name}
    assert names - metadata == files_of_the_checkout("yaab")
    assert {name.partition("/")[2] for name in metadata} > {"licenses/LICENSE", "licenses/NOTICE"}


def test_without_a_compiler_the_install_runs_on_the_reference_layer(environment, source, tmp_path):
    printed = environment.install(source, PATH=tmp_path / "empty", CC=None)
    assert "apt-get install gcc python3-dev libmsgpack-dev libxxhash-dev" in printed
    assert environment.extensions() == {}
    assert "apt-get install gcc python3-dev libmsgpack-dev" in environment.demo("python")


def test_only_the_extensions_whose_headers_are_absent_are_left_out(environment, source, tmp_path):
    absent = hiding(tmp_path / "include", "xxhash.h", "libpq-fe.h", "hiredis/hiredis.h")
    printed = environment.install(source, **absent, **unoptimized(tmp_path))
    assert environment.extensions().keys() == {"_native_sqlite", "_native_cipher"}
    assert "libmsgpack-dev libxxhash-dev" in environment.demo("python")
    advice = environment.yaab("doctor", succeeds=False)
    for package in ("libxxhash-dev", "libpq-dev", "libhiredis-dev"):
        assert package in printed
        assert package in advice


def test_absent_headers_fail_a_build_that_requires_them(environment, source, tmp_path):
    absent = hiding(tmp_path / "include", "xxhash.h")
    printed = environment.install(source, succeeds=False, YAAB_REQUIRE_NATIVE=1, **absent)
    assert "libxxhash-dev" in printed


def test_a_compile_error_fails_the_build(environment, source):
    min((source / "csrc" / "core").glob("*.c")).write_text("#error broken on purpose\n")
    assert "broken on purpose" in environment.install(source, succeeds=False)

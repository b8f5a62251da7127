import os
import pty
import re
import shutil
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from tests.cli import shop
from tests.cli.commands import ROOT, at, finish, started
from tests.processes import run_python
from tests.waiting import PATIENCE
from yaab import __version__, _core
from yaab._storage.backends.sqlite import saver as sqlite
from yaab.cli import terminal

MANUAL = (ROOT / "docs" / "cli.md").read_text()
COMMANDS = re.findall(r"^### (\w+)$", MANUAL, re.M)
# Times, durations, question ids, how many records the siblings took, and cursors.
_VARIES = re.compile(
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ|[\d.]+ m?s\b|\b[0-9a-f]{16}\b|\d+ records|\b0-\d-[0-9a-f-]+"
)


def test_the_examples_of_the_manual_print_what_it_shows(folder, postgres_server, redis_server):
    def steady(text):
        return re.sub(" +", " ", _VARIES.sub("_", text))

    shutil.copy(shop.__file__, folder)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "POSTGRES_DSN": postgres_server.dsn,
        "REDIS_URL": redis_server.url,
    }
    sessions = "".join(re.findall(r"^```console\n(.*?)^```", MANUAL, re.M | re.S))
    examples = re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*?)(?=\$|\Z)", sessions, re.M)
    assert len(examples) == sessions.count("$ ") > len(COMMANDS)
    for command, shown in examples:
        printed = subprocess.check_output(
            command, shell=True, env=environment, text=True, timeout=PATIENCE
        )
        start, is_cut, _ = steady(shown).partition("...\n")
        assert steady(printed)[: len(start) if is_cut else None] == start, command


def test_the_manual_has_every_command_and_option(yaab):
    assert sorted(re.findall(r"^    (\w+)\s", yaab("--help").out, re.M)) == sorted(COMMANDS)
    for command in COMMANDS:
        options = set(re.findall(r"--[a-z-]+", yaab(command, "--help").out))
        assert [option for option in options if option not in MANUAL] == []


def test_no_command_gets_the_help(yaab):
    assert yaab(code=2).err == yaab("--help").out
    assert yaab("--version").out == f"yaab {__version__}\n"


def test_help_does_not_load_the_runtime():
    code = """
import contextlib, sys
from yaab.cli import main
with contextlib.suppress(SystemExit):
    main(["copy", "--help"])
print({"yaab.graph", "yaab._core", "pydantic", "asyncio"} & set(sys.modules))"""
    assert run_python(code).endswith("set()\n")


def test_commands_on_a_store_load_neither_pydantic_nor_the_run_loop(file, folder):
    store = at(shop.fill(file))
    lines = [
        ["threads", *store, "--waits"],
        *([command, *store, "paused"] for command in ("show", "history", "diff", "verify")),
        ["view", *store, "paused", "-o", "-"],
        ["copy", *store, str(folder / "copy.db")],
        ["prune", *store, "--keep-last=1"],
        ["delete", *store, "paused"],
    ]
    code = f"""
import sys
from yaab.cli import main
assert not any(map(main, {lines!r}))
print({{"pydantic", "pydantic_core", "yaab._run.step"}} & set(sys.modules))"""
    assert run_python(code).endswith("set()\n")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("thread a.db", "invalid choice"),
        ("show a.db", "required: THREAD"),
        ("threads a.db --limit=-1", "at least 1"),
        ("threads a.db --timeout=0", "more than 0"),
        ("resume a:b t --answer=yes", "use --text"),
        ("resume a:b t --answers=[]", "a JSON object"),
        ("resume a:b t --answer=1 --text=2", "not allowed with"),
        ("view a.db t -o - --open", "needs a file"),
    ],
)
def test_wrong_usage_is_explained(yaab, arguments, reason):
    assert reason in yaab(*arguments.split(), code=2).err


def test_options_go_anywhere_and_an_id_may_start_with_a_dash(yaab, file):
    with file.open() as saver:
        saver.put("-t", 0, {})
        saver.put("u", 0, {})
    assert yaab("verify", *at(file), "--json", "u").json["threads"] == 1
    assert yaab("verify", "--json", *at(file), "--", "u", "-t").json["threads"] == 2
    assert yaab("show", *at(file), "--json", "--", "-t").json["thread_id"] == "-t"


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_closed_pipe_ends_it_quietly(file, size):
    with file.open() as saver:
        saver.put("t", 0, {"text": "x" * size})
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe, started("show", *at(file), "t", stdout=pipe) as process:
        assert finish(process) == (141, None, "")


def test_a_full_disk_is_an_error(file):
    with (
        open("/dev/full", "w") as full,
        started("threads", *at(shop.fill(file)), stdout=full) as process,
    ):
        assert finish(process) == (1, None, "yaab: [Errno 28] No space left on device\n")


def test_a_terminal_gets_a_progress_bar(yaab, file, monkeypatch):
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
    assert yaab("verify", *at(shop.fill(file))).err == ""
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    with (
        open(screen, "rb", 0) as shown,
        open(device, "w") as stderr,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", stderr)
        yaab("verify", *at(file))
        assert b"verifying" in shown.read(4096)


@pytest.mark.parametrize("seconds", [0, 3600])
def test_the_bar_waits_until_it_is_due_and_loses_no_item(capsys, monkeypatch, seconds):
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", seconds)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert list(terminal.progress([1, 2, 3], "counting")) == [1, 2, 3]
    assert ("1/3" in capsys.readouterr().err) == (seconds == 0)


def test_doctor_finds_all_in_order(yaab):
    report = yaab("doctor", "--json").json
    for part in ("engine", "sqlite", "postgres", "redis"):
        assert report[part] == {"status": "native", "advice": None}
    for library in ("libsqlite3", "libpq", "hiredis", "openssl", "pydantic"):
        assert re.match(r"\d+\.?", report["versions"][library])


def test_doctor_accepts_a_python_with_its_own_sqlite(yaab, monkeypatch):
    monkeypatch.setattr(sqlite, "native_is_safe", lambda: False)
    assert yaab("doctor", "--json").json["sqlite"]["status"] == "python"


def test_doctor_says_what_to_install(yaab, monkeypatch):
    def extension(name):
        if name == "_native_redis":
            raise ImportError("libhiredis.so: cannot open")

    monkeypatch.setattr(_core, "extension", extension)
    report = yaab("doctor", code=1).out
    assert re.search(r"engine +python: .*libmsgpack-dev", report)
    assert re.search(r"postgres +missing: .*libpq-dev", report)
    assert re.search(r"redis +broken: libhiredis.so", report)

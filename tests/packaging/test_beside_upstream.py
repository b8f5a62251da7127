"""yaab-graph is installed beside upstream's yaab-sdk, by the command that ours advises."""

import json
import re
import shutil
import sysconfig
import tarfile
import zipfile
from pathlib import Path
from typing import TypedDict

import pytest

import yaab
from benchmarks.contenders import UPSTREAM
from tests.packaging.installs import (
    EXTENSIONS,
    ROOT,
    Environment,
    build_sdist,
    build_wheel,
    files_of_the_checkout,
    run,
    unoptimized,
)
from yaab.graph import Send, SQLiteSaver, StateGraph

USE_BOTH = Path(__file__).with_name("use_both.py")
PAGE = ROOT / "docs" / "from-upstream.md"
PROJECT = "packaging/yaab-graph"
ON_LANGGRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
from yaab_graph.graph import SQLiteSaver
from yaab_graph.langgraph import LangGraphSaver

builder = StateGraph(MessagesState).add_node("a", lambda state: None).add_edge(START, "a")
for _ in range(2):
    with SQLiteSaver(sys.argv[1]) as saver:
        graph = builder.compile(LangGraphSaver(saver))
        state = graph.invoke({"messages": ["hi"]}, {"configurable": {"thread_id": "chat"}})
print(len(state["messages"]), "yaab" in sys.modules)
"""


class State(TypedDict):
    follow_up: Send


def check_that_both_work(environment, store, engine):
    assert environment.script(USE_BOTH, store).stdout.splitlines() == [
        f"{engine} We will refund you. 1 True",
        "It has shipped. ['order']",
        "It has shipped. ['order']",
        "5",
    ]
    [example] = re.findall(r"^```py\n(.*?)^```", PAGE.read_text(), re.M | re.S)
    printed = run(environment.python, "-c", example, cwd=environment.folder).stdout
    assert printed == "We will refund you.\n" * 2


def test_each_installs_from_git_and_reads_the_others_store(tmp_path):
    environment, store = Environment(tmp_path / "venv"), tmp_path / "shared.db"
    environment.install(f"git+{ROOT.as_uri()}", **unoptimized(tmp_path))
    assert environment.extensions().keys() == EXTENSIONS
    environment.demo("native")

    environment.install(*environment.advised_install(), **unoptimized(tmp_path))
    assert environment.extensions() == {}
    assert environment.extensions("yaab_graph").keys() == EXTENSIONS
    check_that_both_work(environment, store, "native")
    assert "serve" in environment.yaab("--help")

    # The test tools' LangGraph, without their yaab.
    code = f"import sys; sys.path += {[sysconfig.get_path('purelib')]!r}\n{ON_LANGGRAPH}"
    assert run(environment.python, "-c", code, store, cwd=tmp_path).stdout == "2 False\n"

    command = environment.folder / "bin" / "yaab-graph"
    assert run(command, "--help", cwd=tmp_path).stdout.startswith("usage: yaab-graph ")
    graph = StateGraph(State).add_node("keep", lambda state: None).set_entry_point("keep")
    with SQLiteSaver(store) as saver:
        graph.compile(saver).invoke({"follow_up": Send("review", 7)}, thread_id="ours")
    shown = [
        json.loads(run(command, "show", store, thread, "--json", cwd=tmp_path).stdout)
        for thread in ("ours", "ticket")
    ]
    assert shown[0]["state"]["follow_up"] == shown[1]["state"]["follow_up"]


def test_a_wheel_built_from_the_sdist_installs_beside_upstream(environment, wheel, tmp_path):
    """Without a compiler, which the test above covers."""
    dist = tmp_path / "built here"
    build_sdist(PROJECT, tmp_path / "source", dist)
    [sdist] = dist.iterdir()
    with tarfile.open(sdist) as archive:
        files = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert files > files_of_the_checkout("csrc")

    build_wheel(sdist, dist, CC="false")
    [ours] = dist.glob("*.whl")
    with zipfile.ZipFile(ours) as archive:
        held = {name: archive.read(name) for name in archive.namelist() if "dist-info" not in name}
    source = {name: (ROOT / name).read_bytes() for name in files_of_the_checkout("yaab")}
    assert held == {name.replace("yaab", "yaab_graph", 1): source[name] for name in source}

    environment.install(shutil.copy(wheel, dist))
    assert environment.advised_install() == ["yaab-sdk==0.4.0", str(ours)]
    environment.go_online()
    environment.install(*environment.advised_install())
    check_that_both_work(environment, tmp_path / "shared.db", "python")


def test_every_top_level_name_of_upstreams_says_how_to_get_it():
    code = """
import pkgutil, yaab
print(*yaab.__all__, *(module.name for module in pkgutil.iter_modules(yaab.__path__)))"""
    names = run(UPSTREAM.environment.install(), "-c", code, cwd="/").stdout.split()
    theirs = {name for name in names if name[0] != "_"} - {"cli", "exceptions", "graph"}
    assert "Agent" in theirs
    advice = rf"is part of upstream's .* run: pip install yaab-sdk==0.4.0 .*{PROJECT}'?$"
    for name in theirs:
        with pytest.raises(ImportError, match=f"^yaab.{name} {advice}"):
            exec(f"from yaab import {name}")
    with pytest.raises(ImportError, match=f"^yaab.tools {advice}"):
        exec("import yaab.tools.mcp")
    with pytest.raises(AttributeError, match=f"^yaab.Agent {advice}"):
        _ = yaab.Agent


def test_any_other_name_is_missing_as_usual():
    assert not hasattr(yaab, "Agnet")
    with pytest.raises(ImportError, match="cannot import name 'Agnet'"):
        exec("from yaab import Agnet")
    with pytest.raises(ModuleNotFoundError, match=r"No module named 'yaab\.graph\.agent'"):
        exec("import yaab.graph.agent")

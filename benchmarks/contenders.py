"""Who is measured, and the virtualenvs that the peers run in."""

import subprocess
import sys
import venv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.stores import Store

CHECKOUT = Path(__file__).resolve().parent.parent
_PEERS_DIRECTORY = CHECKOUT / "benchmarks" / ".peers"


@dataclass(frozen=True)
class Environment:
    name: str
    requirements: tuple[str, ...]

    def install(self) -> Path:
        """Return the virtualenv's interpreter, building it unless it is already up to date."""
        directory = _PEERS_DIRECTORY / self.name
        python = directory / "bin" / "python"
        # Written last, so that an interrupted install is never reused.
        stamp = directory / "installed.txt"
        wanted = "\n".join([sys.version, *self.requirements])
        if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
            print(f"installing {self.name} in {directory}", file=sys.stderr)
            venv.create(directory, clear=True, symlinks=True, with_pip=True)
            # Without -I, pip could take the checkout's metadata for an installed yaab-sdk.
            command = [str(python), "-I", "-m", "pip", "install", "--quiet", *self.requirements]
            subprocess.run(command, check=True, capture_output=True, text=True)
            stamp.write_text(wanted)
        return python


@dataclass(frozen=True)
class Contender:
    name: str
    adapter: str  # its `Library`, as "module:class" within benchmarks.libraries
    environment: Environment | None = None  # None: the interpreter that runs our side
    stores: frozenset[Store] = frozenset(Store)
    limits: str = ""  # for the report: what it does not run, and why


def _alone(
    name: str, adapter: str, requirements: Iterable[str], stores: Iterable[Store], limits: str
) -> Contender:
    environment = Environment(name, tuple(requirements))
    return Contender(name, adapter, environment, frozenset(stores), limits)


# Dependencies that do the serializing and the I/O are pinned too, since they set the pace.
_PYDANTIC, _PSYCOPG = "pydantic==2.14.4", "psycopg[binary]==3.3.11"
_REDIS = ("redis==8.2.1", "hiredis==3.5.0")
_UPSTREAM = ("yaab-sdk==0.4.0", *_REDIS, _PYDANTIC, _PSYCOPG)
_LANGGRAPH = Environment(
    "langgraph",
    (
        "langgraph==1.3.6",
        "langgraph-checkpoint==4.4.2",
        "langgraph-checkpoint-sqlite==3.2.0",
        "langgraph-checkpoint-postgres==3.3.1",
        "langchain-core==1.9.8",
        "ormsgpack==1.13.1",
        "aiosqlite==0.22.1",
        _PYDANTIC,
        _PSYCOPG,
    ),
)
_ALL_BUT_REDIS = frozenset(Store) - {Store.REDIS}

OURS = Contender("yaab", "yaab_graph:Yaab")
UPSTREAM = _alone(
    "upstream",
    "yaab_graph:Yaab",
    _UPSTREAM,
    Store,
    "It has no streaming, `Send`, subgraphs or time travel, and stores only JSON values.",
)
UPSTREAM_CORE = _alone(
    "upstream-core",
    "yaab_graph:Yaab",
    (*_UPSTREAM, "yaab-core==0.1.0"),
    Store,
    "This is upstream with its Rust extension.",
)
LANGGRAPH = Contender(
    "langgraph",
    "lang_graph:LangGraph",
    _LANGGRAPH,
    _ALL_BUT_REDIS,
    "Its Redis saver needs modules that a stock server lacks. It has no call that lists threads.",
)
LANGGRAPH_DELTA = Contender(
    "langgraph-delta",
    "lang_graph:LangGraph",
    _LANGGRAPH,
    _ALL_BUT_REDIS,
    "It runs only where a channel appends, since elsewhere it is plain LangGraph.",
)
PYDANTIC_GRAPH = _alone(
    "pydantic-graph",
    "pydantic_nodes:PydanticGraph",
    ("pydantic-graph==1.107.12", _PYDANTIC),
    [Store.MEMORY],
    "Version 2 (2.85.0) has no persistence, so the last 1.x release runs. Its only other store "
    "is a JSON file that is not synced. Its adapter covers loops and chains.",
)
BURR = _alone(
    "burr",
    "apache_burr:Burr",
    ("apache-burr==0.43.0", "psycopg2-binary==2.9.13", *_REDIS),
    Store,
    "In memory it keeps references to the live values instead of copies, which is less work than "
    "the others do. Its adapter covers loops and chains.",
)
NEOGRAPH = _alone(
    "neograph",
    "neo_graph:NeoGraph",
    ("neograph-engine==0.16.0", _PYDANTIC),
    _ALL_BUT_REDIS,
    "It has no Redis store, and holds only JSON values. Its adapter covers sync runs, pauses and "
    "thread operations, but not `Send` or streaming.",
)
LITGRAPH = _alone(
    "litgraph",
    "lit_graph:LitGraph",
    ("litgraph==0.1.2",),
    [Store.MEMORY],
    "From Python, `compile()` takes no checkpointer, so it runs only in memory. It appends to "
    "every list, so it cannot replace one. Its adapter covers loops, chains and siblings.",
)
DBOS = _alone(
    "dbos",
    "dbos_workflow:Dbos",
    ("dbos==3.9.0", "sqlalchemy==2.1.10", _PSYCOPG),
    [Store.SQLITE, Store.POSTGRES],
    "It has no memory or Redis store, and no graphs: a workflow calls each node as a step, so it "
    "saves updates and not states. Its adapter covers loops and chains.",
)
MSGSPEC = _alone(
    "msgspec",
    "msgspec_codec:Msgspec",
    ("msgspec==0.23.0",),
    [Store.MEMORY],
    "It is only a codec, and computes no checksum.",
)

UPSTREAMS = (UPSTREAM, UPSTREAM_CORE)
LANGGRAPHS = (LANGGRAPH, LANGGRAPH_DELTA)
GRAPH_PEERS = (*UPSTREAMS, *LANGGRAPHS, PYDANTIC_GRAPH, BURR, NEOGRAPH, LITGRAPH, DBOS)
CONTENDERS = {contender.name: contender for contender in (OURS, *GRAPH_PEERS, MSGSPEC)}

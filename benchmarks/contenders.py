"""Who is measured, and the virtualenvs that the peers run in."""

import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from benchmarks.stores import StoreKind

CHECKOUT = Path(__file__).resolve().parent.parent
_PEERS_DIRECTORY = CHECKOUT / "benchmarks" / ".peers"


@cache
def python_version(python: str) -> str:
    program = "import platform; print(platform.python_version())"
    return subprocess.check_output([python, "-I", "-c", program], text=True).strip()


@dataclass(frozen=True)
class Environment:
    name: str
    requirements: tuple[str, ...]

    def install(self, base: str = sys.executable) -> Path:
        """Return the interpreter of a virtualenv made from `base`, building it if need be."""
        directory = _PEERS_DIRECTORY / python_version(base) / self.name
        python = directory / "bin" / "python"
        # Written last, so that an interrupted install is never reused.
        stamp = directory / "installed.txt"
        wanted = "\n".join(self.requirements)
        if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
            print(f"installing {self.name} in {directory}", file=sys.stderr)
            create = ["venv", "--clear", "--without-pip", str(directory)]
            # Peers run as their makers built them. The warm-up compiles the modules that are used.
            options = ["--only-binary=:all:", "--no-compile"]
            fill = ["pip", "--python", str(python), "install", *options, *self.requirements]
            for arguments in (create, fill):
                # Without -I, pip could take the checkout's metadata for an installed yaab-sdk.
                command = [base, "-I", "-m", *arguments]
                subprocess.run(command, check=True, capture_output=True, text=True, cwd="/")
            stamp.write_text(wanted)
        return python


@dataclass(frozen=True)
class Contender:
    name: str
    adapter: str  # its `Library`, as "module:class" within benchmarks.libraries
    environment: Environment | None = None  # None: the interpreter that runs our side
    stores: frozenset[StoreKind] = frozenset(StoreKind)


def _alone(
    name: str, adapter: str, requirements: Iterable[str], stores: Iterable[StoreKind] = StoreKind
) -> Contender:
    return Contender(name, adapter, Environment(name, tuple(requirements)), frozenset(stores))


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
_ALL_BUT_REDIS = frozenset(StoreKind) - {StoreKind.REDIS}

OURS = Contender("yaab", "yaab_graph:Yaab")
UPSTREAM = _alone("upstream", "yaab_graph:Yaab", _UPSTREAM)
UPSTREAM_CORE = _alone("upstream-core", "yaab_graph:Yaab", (*_UPSTREAM, "yaab-core==0.1.0"))
LANGGRAPH = Contender("langgraph", "lang_graph:LangGraph", _LANGGRAPH, _ALL_BUT_REDIS)
LANGGRAPH_DELTA = Contender("langgraph-delta", "lang_graph:WithDeltas", _LANGGRAPH, _ALL_BUT_REDIS)
# Of LangGraph's savers, only the one in memory stores transcripts.
LANGGRAPH_TRANSCRIPT = Contender(
    "langgraph-transcript", "lang_graph:WithTranscript", _LANGGRAPH, frozenset([StoreKind.MEMORY])
)
LANGGRAPH_POOL = Contender(
    "langgraph-pool", "lang_graph:WithPool", _LANGGRAPH, frozenset([StoreKind.POSTGRES])
)
PYDANTIC_GRAPH = _alone(
    "pydantic-graph",
    "pydantic_nodes:PydanticGraph",
    ("pydantic-graph==1.107.12", _PYDANTIC),  # Version 2 has no persistence.
    [StoreKind.MEMORY],
)
BURR = _alone(
    "burr",
    "apache_burr:Burr",
    ("apache-burr==0.43.0", "psycopg2-binary==2.9.13", *_REDIS, _PYDANTIC),
)
NEOGRAPH = _alone(
    "neograph", "neo_graph:NeoGraph", ("neograph-engine==0.16.0", _PYDANTIC), _ALL_BUT_REDIS
)
LITGRAPH = _alone(
    "litgraph", "lit_graph:LitGraph", ("litgraph==0.1.2", _PYDANTIC), [StoreKind.MEMORY]
)
DBOS = _alone(
    "dbos",
    "dbos_workflow:Dbos",
    ("dbos==3.9.0", "sqlalchemy==2.1.10", _PSYCOPG),
    [StoreKind.SQLITE, StoreKind.POSTGRES],
)
MSGSPEC = _alone("msgspec", "msgspec_codec:Msgspec", ("msgspec==0.23.0",), [StoreKind.MEMORY])

# Our other sides. They have the very versions of LangGraph and LangChain that the peer has.
_BESIDE_LANGGRAPH = Environment(
    "yaab-beside-langgraph", (*_LANGGRAPH.requirements, "msgpack", "xxhash")
)
OURS_WITH_LANGCHAIN = replace(OURS, environment=_BESIDE_LANGGRAPH)
ON_OUR_SAVER = replace(OURS_WITH_LANGCHAIN, adapter="lang_graph_on_yaab:LangGraph")
DELTAS_ON_OUR_SAVER = replace(OURS_WITH_LANGCHAIN, adapter="lang_graph_on_yaab:WithDeltas")

UPSTREAMS = (UPSTREAM, UPSTREAM_CORE)
LANGGRAPHS = (LANGGRAPH, LANGGRAPH_DELTA)
GRAPH_PEERS = (*UPSTREAMS, *LANGGRAPHS, PYDANTIC_GRAPH, BURR, NEOGRAPH, LITGRAPH, DBOS)
CONTENDERS = {
    contender.name: contender
    for contender in (OURS, *GRAPH_PEERS, LANGGRAPH_TRANSCRIPT, LANGGRAPH_POOL, MSGSPEC)
}

"""Who is measured, and the virtualenvs that the peers run in."""

import subprocess
import sys
import venv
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
    environment: Environment | None = None  # None: the interpreter that runs the harness
    stores: frozenset[Store] = frozenset(Store)


# Dependencies that do the serializing and the I/O are pinned too, since they set the pace.
_SHARED = ("pydantic==2.14.4", "psycopg[binary]==3.3.11")
_UPSTREAM = ("yaab-sdk==0.4.0", "redis==8.2.1", "hiredis==3.5.0", *_SHARED)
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
        *_SHARED,
    ),
)
# LangGraph's Redis saver needs the JSON and search modules, which a stock server lacks.
_LANGGRAPH_STORES = frozenset(Store) - {Store.REDIS}

OURS = Contender("yaab")
UPSTREAM = Contender("upstream", Environment("upstream", _UPSTREAM))
UPSTREAM_CORE = Contender(
    "upstream-core", Environment("upstream-core", (*_UPSTREAM, "yaab-core==0.1.0"))
)
LANGGRAPH = Contender("langgraph", _LANGGRAPH, _LANGGRAPH_STORES)
LANGGRAPH_DELTA = Contender("langgraph-delta", _LANGGRAPH, _LANGGRAPH_STORES)
FLOOR = Contender("floor")

PEERS = (UPSTREAM, UPSTREAM_CORE, LANGGRAPH, LANGGRAPH_DELTA)
CONTENDERS = {contender.name: contender for contender in (OURS, *PEERS, FLOOR)}

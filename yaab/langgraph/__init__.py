"""LangGraph's programs on our savers and in our graphs. It needs the extra [langgraph]."""

from importlib.util import find_spec

from .._distribution import DISTRIBUTION

# LangGraph's packages share a namespace, so its top level can be there without the library.
if find_spec("langgraph") is None or find_spec("langgraph.pregel") is None:
    raise ModuleNotFoundError(
        f"{__name__} needs LangGraph: install {DISTRIBUTION} with the extra [langgraph], or run "
        "`pip install langgraph`",
        name="langgraph",
    )

from ._node.node import as_node
from .importing import Imported, aimport_threads, import_threads
from .saver import LangGraphSaver

__all__ = ["Imported", "LangGraphSaver", "aimport_threads", "as_node", "import_threads"]

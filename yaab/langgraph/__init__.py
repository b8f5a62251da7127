"""LangGraph's programs on our savers and in our graphs. It needs the extra [langgraph]."""

from importlib.util import find_spec

from .._distribution import DISTRIBUTION

# LangGraph's packages share a namespace, so its top level can be there without the library.
# The last module is the newest that is used here.
if not all(map(find_spec, ["langgraph", "langgraph.channels", "langgraph.channels.transcript"])):
    raise ModuleNotFoundError(
        f"{__name__} needs LangGraph 1.3.2 or later: install {DISTRIBUTION} with the extra "
        "[langgraph], or run `pip install --upgrade langgraph`",
        name="langgraph",
    )

from ._node.node import as_node
from .importing import Imported, aimport_threads, import_threads
from .saver import LangGraphSaver

__all__ = ["Imported", "LangGraphSaver", "aimport_threads", "as_node", "import_threads"]

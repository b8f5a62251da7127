"""Which keys a LangGraph graph shares with its parent, and what it starts with."""

from collections.abc import Iterator
from itertools import filterfalse
from typing import Any
from uuid import uuid4

from langchain_core.messages import convert_to_messages
from langgraph.channels import BaseChannel, LastValue, UntrackedValue
from langgraph.graph.state import CompiledStateGraph

from ..._program.channels import Channels
from ..._program.guests import Seat
from ..._program.messages import as_list
from ..._program.states import State
from .channels import Shared, is_chat, without_transcript


class Sharing:
    def __init__(self, graph: CompiledStateGraph[Any, Any, Any, Any]) -> None:
        self._graph = graph
        self.channels = {key: without_transcript(c) for key, c in graph.channels.items()}
        builder = graph.builder
        self.takes = [*self._of_channels(builder.schemas[builder.input_schema])]
        given = self._of_channels(as_list(graph.output_channels))
        self.gives = [key for key in given if not self.is_untracked(key)]
        self.chats = {key for key, channel in self.channels.items() if is_chat(key, channel)}

    def is_untracked(self, key: str) -> bool:
        return isinstance(self.channels[key], UntrackedValue)

    def reduces(self, key: str) -> bool:
        return not isinstance(self.channels[key], LastValue)

    def keys_of(self, seat: Seat) -> list[str]:
        """Those of the parent's state that the graph starts with."""
        state = seat.parent.visible(seat.state)
        # A channel that nothing has written holds None, which is no write for a reducer.
        return [
            key
            for key in self.takes
            if key in state
            and (state[key] is not None or not (self.reduces(key) or key in seat.parent.reducers))
        ]

    def new_guest(self, state: State) -> dict[str, Any]:
        """What a task keeps at first. "chats" has a seed for the ids of each chat's messages."""
        chats = {key: str(uuid4()) for key in self.takes if key in self.chats and key in state}
        return {"chats": chats, "graphs": {}, "writes": {}}

    def graph_for(self, parent: Channels, start: State, checkpointer: Any) -> Any:
        """A copy whose channels keep what the parent needs of their writes.

        All of the state's do, so that a deploy may change which keys are shared.
        """
        inputs = start.keys() & self.takes
        keys = filterfalse(self.is_untracked, self._graph.builder.channels)
        shared = {key: self.shared_channel(parent, key, key in inputs) for key in keys}
        return self._graph.copy({"channels": self.channels | shared, "checkpointer": checkpointer})

    def given_to(self, parent: Channels) -> list[str]:
        return list(filter(parent.has_key, self.gives))

    def shared_channel(self, parent: Channels, key: str, is_input: bool) -> Shared:
        keeps_writes = key in self.gives and key in parent.reducers and key not in self.chats
        return Shared(self.channels[key], keeps_writes, is_input)

    def _of_channels(self, keys: Any) -> Iterator[str]:
        """Not the values that LangGraph manages, such as the number of steps that are left."""
        return (key for key in keys if isinstance(self.channels.get(key), BaseChannel))


def start_of(snapshot: Any) -> State:
    """The graph's input. It is the same each time, also after a deploy has changed the graph."""
    state: State = snapshot["state"]
    chats = snapshot["guest"]["chats"].items()
    return state | {key: _as_messages(state[key], seed) for key, seed in chats}


def _as_messages(given: Any, seed: str) -> list[Any]:
    """As LangGraph's reducer would make them, but that its ids would be new each time."""
    originals = as_list(given)
    messages: list[Any] = convert_to_messages(originals)
    for place, message in enumerate(messages):
        if message.id is None:
            own = messages[place] = message.model_copy() if message is originals[place] else message
            own.id = f"{seed[:-8]}{place:08x}"
    return messages

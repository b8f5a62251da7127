"""A graph of another library as a node. It runs on its own loop, and is stored under its task.

_run/hosting.py is what it runs with. This is what it tells those who do not run it.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from .channels import Channels
from .commands import Update
from .states import State


class Seat(NamedTuple):
    """Where a guest's task is."""

    parent: Channels
    #: The parent's.
    state: State
    is_send: bool
    has_siblings: bool


class Guest(ABC):
    """`snapshot` is the "graph" of one of its tasks."""

    @abstractmethod
    def check(self, parent: Channels, name: str) -> None:
        """Raise GraphBuildError unless it can be that node of that graph."""

    @abstractmethod
    def updates_so_far(self, seat: Seat, snapshot: Any) -> list[Update]:
        """What a chat's next turn keeps of a task that did not finish."""

    @abstractmethod
    def follow_edit(self, seat: Seat, snapshot: Any, edit: State, name: str) -> None:
        """Take in the edit that the parent has folded, or raise ThreadStateError."""

    @abstractmethod
    def view(self, parent: Channels, snapshot: Any) -> tuple[State, list[str]]:
        """Its own state, and the nodes that it runs next."""

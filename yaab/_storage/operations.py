"""How a feature's own operations travel over a saver's shared connection."""

from collections.abc import Awaitable
from typing import Any

from .._needs import Need, Waiter
from .._stores import Operation
from ..exceptions import StorageError
from .requests import StoreRequest
from .writer import Writer


class OperationRequest(StoreRequest):
    __slots__ = ("is_for_a_run",)

    def __init__(self, operation: Operation, item: Any) -> None:
        super().__init__("perform", (operation, item))
        self.is_for_a_run = operation.is_for_runs

    def expire(self, error: StorageError) -> None:
        error.transient = True  # So that its caller can tell an outage from a refusal.
        self.error = error


class Performing(Need):
    """One item of an operation, which goes to the database with all others that are queued."""

    __slots__ = ("_request", "_writer")

    def __init__(self, writer: Writer, operation: Operation, item: Any) -> None:
        self._writer = writer
        self._request = OperationRequest(operation, item)

    def block(self, driver: Waiter) -> Any:
        return self._writer.connection.run(self._request)

    def suspend(self, driver: Waiter) -> Awaitable[Any]:
        self._writer.connection.refuse_if_interrupted()
        return self._writer.submit(self._request)

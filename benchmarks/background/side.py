"""What a library must offer to be measured. Times are `time.monotonic()`, which a host shares."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal

#: "count" adds 1 to its argument in each of three steps. "stamp" gives the time at which its first
#: step began, and "listen" that at which it had a message. "speak" takes a count and a pause in
#: seconds, and streams that many pairs of a number and the time. "nap" sleeps until a datetime.
Program = Literal["count", "stamp", "listen", "speak", "nap"]


class Side(ABC):
    def __init__(self, address: str, program: Program) -> None:
        self.address, self.program = address, program

    @abstractmethod
    def opened(self, *, works: bool) -> AbstractAsyncContextManager[None]:
        """With `works`, this process also runs what is submitted."""

    @abstractmethod
    async def submit(self, argument: Any = None) -> Any:
        """Gives a handle once the request is stored."""

    @abstractmethod
    async def result(self, handle: Any) -> Any: ...

    @abstractmethod
    async def send(self, handle: Any) -> None: ...

    def follow(self, handle: Any) -> AsyncIterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} has no streams")

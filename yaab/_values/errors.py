"""What an exception is saved as."""

from .standard import Form, text_of
from .tags import Code


class SavedException(Exception):
    """An exception that was put in the state, as it comes back. `str()` gives its message.

        graph.add_node("pay", pay, on_error=lambda state, error: {"error": error})

    Its class, traceback and other attributes are not kept.
    """

    def __init__(self, type_name: str, message: str) -> None:
        super().__init__(type_name, message)
        self._parts = type_name, message

    @property
    def type_name(self) -> str:
        """The name of the exception's class, such as "ValueError"."""
        return self._parts[0]

    @property
    def message(self) -> str:
        """What `str()` gave for the exception."""
        return self._parts[1]

    def __str__(self) -> str:
        return self.message

    def __eq__(self, other: object) -> bool:
        return self._parts == other._parts if isinstance(other, SavedException) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._parts)


def _split(error: BaseException) -> tuple[str, str]:
    name = error.type_name if isinstance(error, SavedException) else type(error).__name__
    return name, str(error)


EXCEPTION = Form(
    Code.EXCEPTION, _split, lambda name, message: SavedException(text_of(name), text_of(message))
)

"""Wake-ups whose topics are keyed hashes."""

from collections.abc import Callable

from ..broadcast.signals import BroadcastSignals
from ..connection import SharedConnection
from .keys import Keys, derive


class KeyedSignals(BroadcastSignals):
    """A topic goes by its hash under each key, so processes that share any key hear each other."""

    def __init__(self, connection: SharedConnection, keys: Keys) -> None:
        self._keys = keys
        super().__init__(connection)

    def announce(self, topic: str) -> None:
        for name in self._names_of(topic):
            super().announce(name)

    def subscribe(self, topic: str, callback: Callable[[], None]) -> Callable[[], None]:
        subscribe = super().subscribe
        endings = [subscribe(name, callback) for name in self._names_of(topic)]

        def unsubscribe() -> None:
            for end in endings:
                end()

        return unsubscribe

    def wake(self, topic: str) -> None:
        super().wake(self._names_of(topic)[0])

    def _names_of(self, topic: str) -> list[str]:
        text = topic.encode(errors="surrogatepass")
        return [derive(key.material, b"topic", text, 8).hex() for key in self._keys.all]

"""Where a function of the user's may be called. Each is a bit, so a driver can bar several."""

from typing import Final

#: It cannot keep an event loop waiting: it is async, or it only compares values.
ANYWHERE: Final = 0
#: Sync, and off an async caller's event loop unless its graph is inline.
BY_DEFAULT: Final = 1
INLINE: Final = 2
OFF_LOOP: Final = 4


def placement_for(inline: bool | None) -> int:
    """That of a sync function, given its node's option."""
    return BY_DEFAULT if inline is None else INLINE if inline else OFF_LOOP

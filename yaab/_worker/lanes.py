"""Names the lanes of a graph's agenda. Threads of one priority share a lane."""

import json
from functools import lru_cache
from typing import Final, NamedTuple

from ..exceptions import InvalidArgumentError

MAX_PRIORITY: Final = 1000


class Lane(NamedTuple):
    priority: int = 0

    @property
    def name(self) -> str:
        return json.dumps(self) if self.priority else ""


@lru_cache(maxsize=1024)
def lane_named(name: str) -> Lane:
    return Lane(*json.loads(name)) if name else Lane()


def check_priority(priority: object) -> int:
    if isinstance(priority, bool) or not isinstance(priority, int) or abs(priority) > MAX_PRIORITY:
        raise InvalidArgumentError(
            f"priority is an int from -{MAX_PRIORITY} to {MAX_PRIORITY}, not {priority!r:.40}"
        )
    return int(priority)

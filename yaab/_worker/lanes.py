"""Names the lanes of a graph's agenda. Threads of one priority share a lane.

Threads that are ready, and lack only a share of a limit, are in a lane of that limit's. Any other
thread is kept out of those, since there may be a limit for each tenant.
"""

import json
from functools import lru_cache
from typing import Final, NamedTuple

from .._program.limit import Limit, limit_from, stored_form
from ..exceptions import InvalidArgumentError

MAX_PRIORITY: Final = 1000


class Lane(NamedTuple):
    priority: int = 0
    limit: Limit | None = None

    @property
    def name(self) -> str:
        if self.limit is not None:
            return json.dumps([self.priority, *stored_form(self.limit)], ensure_ascii=False)
        return json.dumps([self.priority]) if self.priority else ""


@lru_cache(maxsize=4096)
def lane_named(name: str) -> Lane:
    priority, *limit = json.loads(name) if name else [0]
    return Lane(priority, limit_from(limit) if limit else None)


def check_priority(priority: object) -> int:
    if isinstance(priority, bool) or not isinstance(priority, int) or abs(priority) > MAX_PRIORITY:
        raise InvalidArgumentError(
            f"priority is an int from -{MAX_PRIORITY} to {MAX_PRIORITY}, not {priority!r:.40}"
        )
    return int(priority)

"""Works out where a page starts, from whatever its caller gives as `after`."""

from datetime import timedelta

from ..._locks import brief
from ...exceptions import InvalidArgumentError
from ..listing import ThreadInfo
from ..loading import EPOCH, check_thread_id
from ..storage import Storage
from .cursors import Place, place_in
from .index import Order, Position

_REMEMBERED_ENDS = 1000


class PageEnds:
    """Where a saver's last pages ended, by the ids of their last items.

    An id alone does not say where its item was, once that has been deleted or written again.
    """

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], Place] = {}

    def get(self, listing: str, name: str) -> Place | None:
        return self._places.get((listing, name))

    def note(self, listing: str, shown: list[str], last: list[str], place: Place) -> None:
        """A page has shown those ids, and the `last` of them stand for `place`."""
        with brief:
            for name in shown:
                self._places.pop((listing, name), None)
            self._places |= {(listing, name): place for name in last}
            while len(self._places) > _REMEMBERED_ENDS:
                del self._places[next(iter(self._places))]


def position_of(thread: ThreadInfo) -> Position:
    return Position((thread.updated_at - EPOCH) // timedelta.resolution, thread.thread_id)


def position_after(
    storage: Storage, ends: PageEnds, order: Order, after: object
) -> Position | None:
    """`after` is None, a ThreadInfo, its cursor or its id."""
    if after is None:
        return None
    if isinstance(after, ThreadInfo):
        return position_of(after)
    if (place := place_in(after, "threads")) is None:
        thread_id = check_thread_id(after)
        if order == "id":
            return Position(0, thread_id)
        if (place := ends.get(order, thread_id)) is None:
            if (row := storage.labels.rows([thread_id])[0]) is None:
                raise lost_place(thread_id)
            return Position(row[4], thread_id)
    return Position(place.numbers[0], place.thread_id)


def lost_place(after: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{after!r} is unknown, and so is its place in the list; give after= the cursor of the "
        "last item of the page before"
    )

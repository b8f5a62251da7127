"""How the items and the results of the features' operations are encrypted and decrypted.

An operation that has no entry here holds nothing of the user's.
"""

import logging
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from ...exceptions import YaabError
from ..cells import Cell, Swap
from ..durable_mailbox import Contents, Restore, Take, lane_from, names_of
from ..event_store import Chunk, Page
from ..mailbox import Mail, Plan, Post
from .codec import Codec
from .keys import in_clear

log = logging.getLogger("yaab.savers")


class Translation(NamedTuple):
    #: (codec, item) gives the item for the database.
    item: Callable[[Codec, Any], Any] = lambda _, item: item
    #: (codec, the caller's item, the database's result) gives the caller's result.
    result: Callable[[Codec, Any, Any], Any] = lambda _, __, result: result
    #: Whether it stores anything that the newest key has encrypted.
    encrypts: bool = False


def slot_in(slot: tuple[bytes, bytes, int], lane: str) -> tuple[bytes, bytes, int]:
    """The same graph and time, in another lane."""
    return *_names_in(slot[0], lane), slot[2]


def _names_in(queue: bytes, lane: str) -> tuple[bytes, bytes]:
    """As `names_of` gives them, for the graph that `queue` belongs to."""
    other, name = names_of("", lane)
    return queue[:8] + other[8:], name


def _stored_post(codec: Codec, post: Post) -> Post:
    thread_id = post.thread_id
    post = post._replace(keys=[codec.stored_key(thread_id, key) for key in post.keys])
    if post.kind is None:
        return post
    if (write := post.write) is not None:
        write = write._replace(frame=codec.stored_frames(thread_id, (write.frame,))[0])
    body = codec.stored_letter(thread_id, post.kind, post.time, post.body)
    return post._replace(body=body, lane=codec.stored_lane(post.lane), write=write)


def _stored_plan(codec: Codec, plan: Plan) -> Plan:
    return plan._replace(lane=codec.stored_lane(plan.lane))


def _stored_take(codec: Codec, take: Take) -> Take:
    queue, lane = _names_in(take.queue, codec.stored_lane(lane_from(take.lane)))
    return take._replace(queue=queue, lane=lane)


def _clear_mail(codec: Codec, thread_id: str, mail: Mail) -> Mail:
    return Mail(mail.version, [codec.clear_entry(thread_id, entry) for entry in mail.entries])


def _clear_taken(codec: Codec, _: Take, taken: list[tuple[str, Mail]]) -> list[tuple[str, Mail]]:
    """A thread that cannot be read here holds up no other. It is soon due again."""
    readable = []
    for thread_id, mail in taken:
        try:
            readable.append((thread_id, _clear_mail(codec, thread_id, mail)))
        except YaabError as error:
            log.error("a due thread is left for another worker: %s", error)
    return readable


def _clear_lane(codec: Codec, lane: str) -> str:
    if (clear := codec.clear_lane(lane)) is None:
        raise in_clear("a queued thread")
    return clear


def _clear_contents(codec: Codec, thread_id: str, contents: Contents) -> Contents:
    slot = contents.slot
    return contents._replace(
        slot=slot and slot_in(slot, _clear_lane(codec, lane_from(slot[1]))),
        entries=[(codec.clear_entry(thread_id, e), urgent) for e, urgent in contents.entries],
        keys={codec.clear_key(thread_id, key) or key: at for key, at in contents.keys.items()},
    )


def _stored_restore(codec: Codec, restore: Restore) -> Restore:
    thread_id, version, contents = restore
    slot = contents.slot
    contents = contents._replace(
        slot=slot and slot_in(slot, codec.stored_lane(lane_from(slot[1]))),
        entries=[(codec.stored_entry(thread_id, e), urgent) for e, urgent in contents.entries],
        keys={codec.stored_key(thread_id, key): at for key, at in contents.keys.items()},
    )
    return Restore(thread_id, version, contents)


def _stored_chunk(codec: Codec, chunk: Chunk) -> Chunk:
    return chunk._replace(body=codec.stored_chunk(*chunk[:4]))


def _clear_page(codec: Codec, page: Page, bodies: list[bytes]) -> list[bytes]:
    numbered = enumerate(bodies, page.start)
    return [codec.clear_chunk(page.thread_id, page.log, *each) for each in numbered]


def _stored_head(codec: Codec, item: tuple[str, int]) -> tuple[str, int]:
    return item[0], codec.secret.cipher.stored_name(item[1])


def _stored_swap(codec: Codec, swap: Swap) -> Swap:
    return swap._replace(new=codec.stored_cell(swap.new))


def _clear_cell(codec: Codec, _: object, cell: Cell) -> Cell:
    return codec.clear_cell(cell)


#: By an operation's feature and name.
TRANSLATIONS: Final = {
    ("mailbox", "post"): Translation(_stored_post, encrypts=True),
    ("mailbox", "peek"): Translation(
        result=lambda codec, peek, mail: _clear_mail(codec, peek[0], mail)
    ),
    ("mailbox", "plan"): Translation(_stored_plan),
    ("mailbox", "lanes"): Translation(
        result=lambda codec, _, lanes: [(_clear_lane(codec, lane), due) for lane, due in lanes]
    ),
    ("mailbox", "take"): Translation(_stored_take, _clear_taken),
    ("mailbox", "export"): Translation(result=_clear_contents),
    ("mailbox", "restore"): Translation(_stored_restore, encrypts=True),
    ("events", "append"): Translation(_stored_chunk, encrypts=True),
    ("events", "read"): Translation(result=_clear_page),
    ("labels", "quieten"): Translation(_stored_head),
    ("cells", "read"): Translation(Codec.stored_cell, _clear_cell),
    ("cells", "swap"): Translation(_stored_swap, _clear_cell, encrypts=True),
    ("cells", "scan"): Translation(
        result=lambda codec, _, cells: list(map(codec.clear_cell, cells))
    ),
}

"""What `submit`, `send` and `cancel` have in common: keys, bodies, and the thread they are for."""

from hashlib import blake2b
from typing import Any, Final, NamedTuple

from .._core import encode_checkpoint
from .._needs import Work
from .._run.admission import check_graph
from .._run.delivery import Delivery
from .._run.runtime import Runtime
from .._storage.loading import Checkpoint
from .._storage.mailbox import MAX_ENTRIES, Post, Posted, Verdict
from ..exceptions import InvalidArgumentError, SerializationError, ThreadStateError

MAX_MESSAGE_BYTES: Final = 1 << 20
MAX_REQUEST_BYTES: Final = 16 << 20


class Receipt(NamedTuple):
    """For a request that was posted."""

    position: int
    starts_a_run: bool
    #: One that its thread knows it by.
    key: bytes | None


def check_key(key: object) -> str | None:
    if key is not None and (not isinstance(key, str) or not key):
        raise InvalidArgumentError(f"key is a str that is not empty, not {key!r:.40}")
    return key


def stored_key(purpose: str, text: str) -> bytes:
    """Keys of different purposes never collide."""
    data = text.encode(errors="surrogatepass")
    return blake2b(data, digest_size=16, person=purpose.encode()).digest()


def frame_of(value: Any, what: str, most: int) -> bytes:
    try:
        frame: bytes = encode_checkpoint(value)
    except SerializationError as error:
        error.path.insert(0, what)
        raise
    if len(frame) > most:
        raise InvalidArgumentError(
            f"the {what} cannot take more than {most >> 20} MiB, and would take {len(frame):,} "
            "bytes; store the data elsewhere, and pass a reference to it"
        )
    return frame


def load_ours(runtime: Runtime, delivery: Delivery) -> Work[Checkpoint | None]:
    """Raises for a thread that is not this graph's to post to."""
    stored = yield from delivery.load_outline()
    if stored is not None:
        check_graph(stored, runtime.program.name)
        if not stored.head or "started" not in stored.fields():
            stored.refuse_langgraphs()
            raise ThreadStateError(
                f"thread {stored.thread_id!r} was stored by upstream or by put, and has no inbox "
                "yet; call invoke or update_state on it first"
            )
    return stored


def known_position(delivery: Delivery, key: bytes | None) -> Work[int | None]:
    """That of the letter which first came with this key."""
    if key is None:
        return None
    posted: Posted = yield delivery.storage.mailbox.post(Post(delivery.thread_id, None, keys=[key]))
    return posted.position if posted.verdict is Verdict.DUPLICATE else None


def unknown_thread(thread_id: str) -> ThreadStateError:
    return ThreadStateError(f"thread {thread_id!r} is unknown; start it with submit or invoke")


def make_room(delivery: Delivery) -> Work[None]:
    """In a full inbox, by removing the letters that are done with. Raises if there are none."""
    delivery.forget_letters()
    yield from delivery.fetch()
    if (stored := (yield from delivery.load())) is None:
        return
    spent = delivery.pop_spent(stored.fields())
    yield from delivery.remove(spent)
    if len(delivery.letters) >= MAX_ENTRIES:
        raise ThreadStateError(
            f"the inbox of thread {stored.thread_id!r} is full, with {MAX_ENTRIES:,} messages and "
            "requests; call again when its run has taken some, or cancel the thread"
        )

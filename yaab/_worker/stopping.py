"""Posts a cancel to a thread, and sees that it takes effect."""

from os import urandom
from time import monotonic
from typing import Any, Final

from .._core import encode_checkpoint
from .._needs import Work
from .._run.cancelling import apply_cancels
from .._run.delivery import Delivery, work_topic
from .._run.runtime import Runtime
from .._storage.alerts import alert_runner
from .._storage.loading import Checkpoint
from .._storage.mailbox import Post, Posted, Verdict
from .._storage.signals import Alarm
from .._thread.letters import CANCEL, HEEDED, REQUESTS, of_kind
from .._thread.lifecycle import status_of
from .posting import load_ours, stored_key, unknown_thread

#: A runner that has not heeded a cancel by then is frozen or cut off. It still finds it later.
_PATIENCE_SECONDS: Final = 3.0
_POLL_SECONDS: Final = 0.05


def cancel(runtime: Runtime, thread_id: str, before: int | None = None) -> Work[None]:
    """With `before`, it is on behalf of the request at that position, and does not wait."""
    storage, delivery = runtime.storage, Delivery(runtime.storage, thread_id)
    delivery.add((yield delivery.peek()))
    if (stored := (yield from load_ours(runtime, delivery))) is None:
        raise unknown_thread(thread_id)
    fields = stored.fields()
    earlier = [r for r in of_kind(delivery.live(fields), *REQUESTS) if r.position != before]
    marks = fields.get("inbox", {})
    if before is not None and (
        marks.get("started", 0) >= before or marks.get("dropped", 0) > before
    ):
        return
    if status_of(fields) == "done" and not earlier:
        return
    position = yield from _post(delivery, stored, before)
    patience = _PATIENCE_SECONDS if before is None else 0.0
    give_up_at = monotonic() + patience
    with Alarm(storage.signals) as alarm:
        while True:
            yield from delivery.fetch()
            current = yield from apply_cancels(delivery, (yield from delivery.load()))
            if current is None:
                return
            if current.current_status() != "running" or not _is_unheeded(
                delivery, current, position
            ):
                break
            alert_runner(current.fields()["owner"])
            if monotonic() >= give_up_at:
                break
            yield alarm.wait(_POLL_SECONDS)
    if current.current_status() != "running":
        yield from delivery.remove(delivery.pop_spent(current.fields()))
    if "graph" in fields:
        storage.signals.announce(work_topic(fields["graph"]))


def _post(delivery: Delivery, stored: Checkpoint, before: int | None) -> Work[int]:
    fields, now = stored.fields(), (yield from delivery.read_clock())
    body: dict[str, Any] = {"run": fields.get("run")}
    key = urandom(16)
    if before is not None:
        body["before"], key = before, stored_key(CANCEL, str(before))
    post = Post(stored.thread_id, CANCEL, now, encode_checkpoint(body), [key], is_urgent=True)
    if "graph" in fields:
        # Earlier than any other time, which takes the thread out of the lane of a full limit.
        post = post._replace(graph=fields["graph"], due=0)
    posted: Posted = yield delivery.storage.mailbox.post(post)
    if posted.verdict is Verdict.UNKNOWN:
        raise unknown_thread(stored.thread_id)
    return posted.position


def _is_unheeded(delivery: Delivery, stored: Checkpoint, position: int) -> bool:
    live = delivery.live(stored.fields())
    return any(letter.position == position for letter in live) and not any(
        letter.body["cancel"] >= position for letter in of_kind(live, HEEDED)
    )

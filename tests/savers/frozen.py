"""A process that is stopped in the middle of a node, with its lease running out."""

from threading import Lock

from tests.graphs import chain
from tests.savers.taps import Tap
from tests.waiting import until


def _freeze_in_a_node(parent, place, ledger, lease_seconds):
    saver, in_the_store = place.open(lease_seconds=lease_seconds), Lock()
    Tap(saver, before=in_the_store.acquire, after=in_the_store.release)

    def slow(state):
        # Stopped inside a commit, this process would keep everyone out of a SQLite file.
        with in_the_store:
            parent.check_in()
        parent.check_in()
        return {"log": ["first"]}

    app = chain(slow=slow, pay=ledger.node("pay")).compile(saver, name="job")
    return app.invoke({}, thread_id="t").state["log"]


def frozen_until_lapsed(spawn, place, ledger, lease_seconds):
    """Once woken, the child takes one check-in to renew again, and another to leave its node."""
    owner = spawn(_freeze_in_a_node, place, ledger, lease_seconds)
    owner.hear()
    owner.freeze()
    with place.open() as saver:
        until(lambda: saver.threads("abandoned"))
    return owner

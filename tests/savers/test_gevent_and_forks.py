"""A saver works under gevent whenever that patches, and in a child that is forked at any moment."""

import os
import signal
import threading

import pytest

from tests.processes import run_python
from tests.waiting import PATIENCE
from yaab.graph import MemorySaver

UNDER_GEVENT = """
import gevent.monkey
if {patches_first}:
    gevent.monkey.patch_all()
import yaab.graph
from tests.graphs import Logs, chain
saver = yaab.graph.{place.saver_class}(
    *{place.arguments!r}, **{place.options!r}, lease_seconds=0.1
)
chain(a=Logs("a")).compile(saver).invoke({{}}, thread_id="before")
if not {patches_first}:
    gevent.monkey.patch_all()
import asyncio, time

def naps(state, ctx):
    ctx.once("effect", lambda: time.sleep(0.15))
    while saver.storage.load(ctx.thread_id).lease_left_ms <= 0:  # Only a renewal ends this.
        time.sleep(0.01)
    return {{"log": ["naps"]}}

app = chain(a=naps, b=Logs("b")).compile(saver)
jobs = [gevent.spawn(app.invoke, {{}}, thread_id=number) for number in range(10)]
print({{tuple(job.value.state["log"]) for job in gevent.joinall(jobs, raise_error=True)}})
print(len(asyncio.run(saver.athreads("done"))))
saver.close()
"""


@pytest.mark.parametrize(("kind", "patches_first"), [("sqlite", False), ("postgres", True)])
def test_greenlets_share_a_saver_whenever_gevent_patches(new_place, kind, patches_first):
    code = UNDER_GEVENT.format(place=new_place(kind), patches_first=patches_first)
    assert run_python(code) == "{('naps', 'b')}\n11\n"


def fork_while_another_os_thread_lists(parent):
    saver, is_listing, is_forking = MemorySaver(), threading.Event(), threading.Event()
    saver.put("t", 0, {})
    index = saver.storage._index
    changes = index._changes

    def slow_changes():
        index._changes = changes
        is_listing.set()
        is_forking.wait(PATIENCE)
        return changes()

    index._changes = slow_changes
    os.register_at_fork(before=is_forking.set)
    threading.Thread(target=saver.threads).start()
    is_listing.wait(PATIENCE)
    if not (pid := os.fork()):
        signal.alarm(PATIENCE // 2)
        os._exit(len(saver.threads()))
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def test_a_child_can_list_a_memory_saver_that_was_being_listed_at_the_fork(spawn):
    assert spawn(fork_while_another_os_thread_lists).hear() == 1

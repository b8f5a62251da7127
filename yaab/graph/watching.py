"""The methods of a compiled graph that keep a page up to date."""

from collections.abc import AsyncGenerator, Generator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .._run.events import Event
from .._run.runtime import Runtime
from .._storage.loading import ThreadId, check_count, check_thread_id
from ..exceptions import InvalidArgumentError

# What these methods use is imported by each, so that other programs start no slower.
if TYPE_CHECKING:
    from .._storage.listing import ThreadInfo
    from .._worker.following.watching import ListWatcher, ThreadWatcher


class Watching:
    """The part of CompiledGraph that waits for threads to change. None of it ends by itself."""

    runtime: Runtime
    checkpointer: Any

    def watch(self, thread_id: ThreadId) -> Generator[Event, None, None]:
        """Iterate over how a thread stands, now and at each change, through all its runs.

            for event in app.watch("chat-7"):
                if event.kind == "state":
                    page.redraw(event.data)
                else:
                    page.append(event.data)

        A "state" event has a WatchedState, or None while there is no such thread. It replaces all
        earlier events. The "custom" events that follow it are what a worker's tasks have emitted,
        from their start, whose results that state lacks. So there is no cursor: a reader that comes
        back just watches again. A slow reader skips states, and `follow` skips nothing.
        """
        return self._thread_watcher(thread_id).items()

    def awatch(self, thread_id: ThreadId) -> AsyncGenerator[Event, None]:
        """Iterate over a thread's states and tokens as `watch` does, with `async for`."""
        return self._thread_watcher(thread_id).async_items()

    def watch_threads(
        self, *, labels: Mapping[str, str], limit: int = 100
    ) -> "Generator[list[ThreadInfo], None, None]":
        """Give this graph's newest threads that have all of `labels`, now and at each change.

        Each list is what `threads(labels=labels, order="newest")` of the saver would give. A thread
        that is written comes to its top, so a change to any of them gives a new list.
        """
        return self._list_watcher(labels, limit).items()

    def awatch_threads(
        self, *, labels: Mapping[str, str], limit: int = 100
    ) -> "AsyncGenerator[list[ThreadInfo], None]":
        """Give the lists as `watch_threads` does, with `async for`."""
        return self._list_watcher(labels, limit).async_items()

    def _thread_watcher(self, thread_id: ThreadId) -> "ThreadWatcher":
        from .._worker.following.watching import ThreadWatcher

        self.runtime.storage.mailbox  # noqa: B018  It raises for a checkpointer that has none.
        return ThreadWatcher(self.runtime, check_thread_id(thread_id))

    def _list_watcher(self, labels: Mapping[str, str], limit: int) -> "ListWatcher":
        from .._thread.labels import check_labels
        from .._worker.following.watching import ListWatcher

        self.runtime.storage.mailbox  # noqa: B018
        check_count("limit", limit)
        if (graph := self.runtime.program.name) is None:
            raise InvalidArgumentError(
                "watch_threads needs a graph with a name, by which it knows its threads; give it "
                "one with compile(name=)"
            )
        if not (labels := check_labels(labels)):
            raise InvalidArgumentError(
                "watch_threads needs at least one label, or each look would read every thread; "
                "give the threads one that they share, as in labels={'kind': 'refund'}"
            )
        wanted = {"labels": labels, "graph": graph, "order": "newest", "limit": limit}
        return ListWatcher(self.runtime, partial(self.checkpointer.threads, **wanted))

"""Compares what a saver's cache has of a thread with what its store has."""


def check_cache(saver, thread_id):
    entry, stored = saver.storage.cache.get(thread_id), saver.storage.load(thread_id)
    if entry is not None and entry.is_warm() and stored is not None and entry.head == stored.head:
        cached = entry.checkpoint([], 0).whole(entry._trackers[0])
        assert (cached.step, cached.time, cached.notes) == (stored.step, stored.time, stored.notes)
        assert cached.raw == stored.raw

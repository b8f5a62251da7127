"""A crash without a kill: the call runs on, and what came after some moment in it is then undone.

Each entry of the diary is stamped with the number of records that were in the store just then. So
the records and the entries that are kept are ones that a kill could have left together.
"""

from yaab._storage.listing import name_for_row


def count_records(saver, thread_id):
    segment = saver.storage.store.read(thread_id)
    return segment[1] + len(segment[0]) - 1 if segment else 0


def crash(random, saver, thread_id, world, records_before):
    """It keeps the claim, as a crash before that is a call that was never made."""
    records = count_records(saver, thread_id)
    if records == records_before:
        return
    stamps = [records_before + 1, *world.stamps, records]
    entries = random.randrange(len(stamps) - 1)
    kept = random.randint(stamps[entries], stamps[entries + 1])
    del world.diary[entries:]
    if kept < records:
        frames = tuple(saver.storage.read_whole(thread_id)[0][:kept])
        saver.delete_thread(thread_id)
        write = (thread_id, frames, "running", 0, 0, "", name_for_row(thread_id), False)
        assert saver.storage.commit_many([write]) == [True]

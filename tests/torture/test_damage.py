"""Random harm to the records of a thread with notes, changes and full records among them."""

from contextlib import suppress

from tests.operating.damage import replace_record
from tests.torture.orders import Orders
from tests.torture.sizes import size
from yaab._storage.frames import stamp_of
from yaab.exceptions import CorruptCheckpointError, StorageError
from yaab.graph import SQLiteSaver

HARMS = ["flipped", "truncated", "missing", "swapped", "another thread's"]


def flip(data, bit):
    return (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data))


def harm(kind, random, frames, others):
    """What takes the place of some frames, by their index."""
    one, other = random.sample(range(len(frames)), 2)
    frame = frames[one]
    return {
        "flipped": {one: flip(frame, random.randrange(8 * len(frame)))},
        "truncated": {one: frame[: random.randrange(len(frame))]},
        "missing": {one: None},
        "swapped": {one: frames[other], other: frame},
        "another thread's": {one: others[min(one, len(others) - 1)]},
    }[kind]


def attempt(call, *arguments):
    try:
        return call(*arguments)
    except CorruptCheckpointError:
        return "damaged"


def is_earlier(state, whole):
    """Whether all that it lacks is work that finished later in the step."""
    rest, whole_rest = (each | {"log": None} for each in (state, whole))
    return rest == whole_rest and set(state["log"] or ()) <= set(whole["log"] or ())


def test_damage_is_noticed_and_the_steps_before_it_stay_readable(place, ledger, random, tally):
    orders = Orders(ledger, laps=3)
    with place.open() as saver:
        app = orders.compile(saver)
        for thread_id in ("t", "other"):
            orders.finish(app, thread_id)
        frames, others = (saver.storage.read_whole(each)[0] for each in ("t", "other"))
        views = {view.step: view for view in app.history("t")}
        for kind in HARMS * size(2, 100):
            changes = harm(kind, random, frames, others)
            story = kind, list(changes)
            for index, frame in changes.items():
                replace_record(place, index + 1, frame)

            assert attempt(saver.history, "t") == "damaged", story
            assert attempt(app.get_state, "t") in (views[max(views)], "damaged"), story
            harmed = {stamp_of("t", frames[index]).step for index in changes}
            first = min(harmed)
            if kind == "another thread's":  # It is intact, and may pass for an earlier step's.
                first = min(first, stamp_of("t", *changes.values()).step)
            for step in {first - 2, first - 1, first, random.choice(list(views))} & views.keys():
                found = attempt(app.get_state, "t", step)
                if found == "damaged":
                    # The step before is refused too, if the record may have been its last.
                    assert step >= first - (views.get(first - 1, views[0]).status == "running")
                elif found != views[step]:
                    # If nothing intact follows, the step is read as of its last intact record.
                    assert len(frames) - 1 in changes, (story, step)
                    assert is_earlier(found.state, views[step].state), (story, step)

            for index in changes:
                replace_record(place, index + 1, frames[index])
            tally[kind] += 1


def test_a_damaged_sqlite_file_gives_no_wrong_value(tmp_path, ledger, random, tally):
    orders, path = Orders(ledger), tmp_path / "threads.db"
    with SQLiteSaver(path) as saver:
        orders.finish(orders.compile(saver), "order-7")
        history = saver.history("order-7")
    whole = path.read_bytes()
    used = [index for index, byte in enumerate(whole[::-1]) if byte]
    for number in range(size(60, 2000)):
        if number % 10:
            path.write_bytes(flip(whole, 8 * random.choice(used) + random.randrange(8)))
        else:
            path.write_bytes(whole[: random.randrange(100, len(whole))])
        outcome = "refused"
        with suppress(CorruptCheckpointError, StorageError), SQLiteSaver(path) as saver:
            saver.threads()
            assert saver.history("order-7") == history
            outcome = "harmless"
        tally[outcome] += 1
        for leftover in tmp_path.glob("threads.db-*"):
            leftover.unlink()
    assert tally["refused"]

"""For tests that talk to the Database under a saver."""

from yaab._reference.frame import Kind, name_of, seal


def database_of(saver):
    return saver.storage.connection._database


def frames(count, after=None, mark=""):
    """A chain. It starts with a full frame, unless it goes on from the frame `after`."""
    chain = [after] if after else [seal(Kind.FULL, 0, {"mark": mark})]
    while len(chain) < count + bool(after):
        chain.append(seal(Kind.DELTA, name_of(chain[-1]), [mark]))
    return chain[-count:]


def write(thread_id, chain, status="done", *, lease_ms=0, owner="", graph=None, if_lapsed=False):
    return thread_id, tuple(chain), status, len(chain), lease_ms, owner, graph, if_lapsed


def stored(database, thread_id):
    [segment] = database.read([(thread_id, None, False)])
    return segment and segment[0]


def listed(database, status=None, after=None, limit=10**6):
    return [row[0] for row in database.threads(status, after, limit)]

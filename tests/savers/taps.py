"""The one place where these tests reach inside a saver: its calls to the database."""


class Tap:
    """Counts what a saver commits. `before()` and `after()` surround each call."""

    def __init__(self, saver, before=lambda: None, after=lambda: None):
        self.commits = 0
        self.bytes_written = 0
        self._before = before
        self._after = after
        self._database = saver.storage.connection._database
        saver.storage.connection._database = self

    def __getattr__(self, name):
        return getattr(self._database, name)

    def try_nonblocking(self, operation, item):
        """Declines, as the hooks may block."""

    def read(self, reads):
        return self._call(self._database.read, reads)

    def renew(self, leases):
        return self._call(self._database.renew, leases)

    def commit(self, writes):
        self.commits += 1
        self.bytes_written += sum(len(frame) for write in writes for frame in write[1])
        return self._call(self._database.commit, writes)

    def _call(self, method, batch):
        self._before()
        try:
            return method(batch)
        finally:
            self._after()


def once(action):
    """A hook that acts at its first call only."""
    pending = [action]
    return lambda: pending and pending.pop()()

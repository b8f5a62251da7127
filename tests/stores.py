"""Places where a saver can keep threads, so that one test can run on all of them."""

from dataclasses import dataclass, field

import yaab.graph

SERVED = ["postgres", "redis"]
DURABLE = ["sqlite", *SERVED]
ALL = ["memory", *DURABLE]


@dataclass
class Place:
    """An empty store. It can be pickled, to open the same store from another process."""

    kind: str
    saver_class: str
    arguments: tuple = ()
    options: dict = field(default_factory=dict)

    def open(self, **options):
        return getattr(yaab.graph, self.saver_class)(*self.arguments, **self.options | options)


class Keeper:
    """A user's checkpointer. It keeps the very objects that it is given."""

    def __init__(self):
        self.threads = {}

    def put(self, thread_id, step, state):
        self.threads.setdefault(thread_id, {})[step] = state

    def get(self, thread_id):
        return max(self.history(thread_id), default=None, key=lambda entry: entry[0])

    def history(self, thread_id):
        return sorted(self.threads.get(thread_id, {}).items())

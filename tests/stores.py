"""Places where a saver can keep threads, so that one test can run on all of them."""

from dataclasses import dataclass, field

import yaab.graph

DURABLE = ["sqlite", "postgres", "redis"]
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

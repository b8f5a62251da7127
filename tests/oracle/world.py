"""What the nodes and routers of a plan do. The oracle and the product call the same code.

Each writes a digest of all that it saw, so a wrong view at any point changes the end state.
"""

from collections import Counter
from dataclasses import dataclass
from threading import Lock
from zlib import crc32

VALUES = [None, True, 1, 1.0, "é", b"\0", (1, [2]), {3}, {"k": {4: []}}, 2**70]


class Failure(Exception):
    """What a node or a router raises."""


class CtrlC(KeyboardInterrupt):
    """Cancels a run. Unlike a real one, it does not end the tests."""


class Exit(SystemExit):
    """Hands a run over."""


STOPS = {"fails once": Failure, "cancelled once": CtrlC, "exits once": Exit}


@dataclass
class Replace:
    """Stands for `Overwrite`."""

    value: object


@dataclass
class Remove:
    """Stands for `RemoveMessage`."""

    id: int


@dataclass
class Target:
    """A node's name. With an `arg` it stands for a `Send`."""

    name: str
    arg: dict | None = None


def text_of(state):
    """Tells 1 from 1.0 and from True. The order of a state's own keys is not promised."""
    return repr(sorted(state.items()))


def digest(path, state):
    return crc32(f"{path} {text_of(state)}".encode())


class World:
    """All that is outside the graph. It logs (what happened, node, digest of what it saw)."""

    def __init__(self):
        self.log = []
        #: Each idempotency key that a node has read, in order.
        self.keys = []
        self.calls = Counter()
        self._outages = set()
        self._lock = Lock()

    def run(self, node, path, state, ctx):
        """Gives the node's update, and the targets of its Command."""
        traits, seen = node.traits, digest(path, state)
        self.log.append(("called", path, seen))
        self.calls[path, seen] += 1
        _change_in_place(traits, state, seen)
        entry = [path, seen]
        if "once" in traits:
            entry.append(ctx.once("effect", lambda: self._effect(path, seen)))
        if "asks" in traits:
            entry += self._ask(traits, path, seen, ctx)
        if "reads its key" in traits:
            self.keys.append(ctx.idempotency_key)
        if "once" in traits and seen % 2:
            entry.append(ctx.once("late effect", lambda: self._effect(path, seen)))
        self._fail_once(traits, path, seen)
        if "handled" in traits and seen % 2:
            raise Failure(path)
        if "retried" in traits and ctx.attempt <= seen % 3:
            raise Failure(path)
        self.log.append(("finished", path, seen))
        update = {} if "silent" in traits else _update(traits, state, entry, seen)
        return update, _choose(node.goto, seen) if node.goto else []

    def handle(self, path, state):
        return {"log": [(path, "handled", digest(path, state))], "count": 1}

    def route(self, route, path, state):
        seen = digest(path, state)
        self._fail_once(route.traits, f"router of {path}", seen)
        return [Target(route.back_to)] if route.back_to and seen % 5 < 2 else _choose(route, seen)

    def _ask(self, traits, path, seen, ctx):
        answers, pauses = [], []
        drift = min(self.calls[path, seen], 3) if "drifts" in traits else 0
        for number in range(1 + seen % 3):
            subject = 0 if "asks the same" in traits else number
            options = {"key": f"key {subject}"} if "by key" in traits else {}
            options |= {"expects": int} if "expects" in traits else {}
            try:
                answers.append(ctx.interrupt((seen, subject, drift), **options))
            except Exception as pause:
                if "asks at once" not in traits:
                    raise
                pauses.append(pause)
        if pauses:
            raise pauses[0]
        return answers

    def _effect(self, path, seen):
        self.log.append(("effect", path, seen))
        return ["receipt", seen]

    def _fail_once(self, traits, path, seen):
        with self._lock:
            for trait, error in STOPS.items():
                if trait in traits and (trait, path, seen) not in self._outages:
                    self._outages.add((trait, path, seen))
                    raise error(path)


def _choose(route, seen):
    targets = []
    for name, sends in route.choices[seen // 5 % len(route.choices)]:
        arguments = [{"last": (seen, number), "doc": {"pages": [[]]}} for number in range(sends)]
        targets += [Target(name, argument) for argument in arguments] or [Target(name)]
    return targets


def _change_in_place(traits, state, seen):
    if "changes" in traits:
        if seen % 3 == 0 and "doc" in state:
            state["doc"]["pages"][0].append(seen)
        elif seen % 3 == 1 and "log" in state:
            state["log"].append(seen)
        else:
            state["scratch"] = [seen]
    if "deletes" in traits:
        state.pop(["last", "doc", "items", "merged"][seen // 3 % 4], None)


def _update(traits, state, entry, seen):
    chat = [{"id": seen % 7, "text": seen}]
    oldest = [message["id"] for message in state.get("chat", [])[:-2]][:1]
    if oldest and oldest != [seen % 7]:
        chat.append(Remove(*oldest))
    optional = {
        "count": seen % 5,
        "cost": seen % 97 / 10,
        "items": [seen % 11],
        "recent": [seen % 13, seen % 17],
        "merged": {str(seen % 3): [seen] if seen % 5 else None},
        "chat": chat,
        "last": VALUES[seen % len(VALUES)],
    }
    update = {
        key: value for bit, (key, value) in enumerate(optional.items()) if seen >> bit + 8 & 1
    }
    if "overwrites" in traits:
        key = ["count", "items", "recent", "last"][seen % 4]
        update[key] = Replace(optional[key])
    return {"log": [entry], **update}

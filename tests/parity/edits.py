"""Random values and random changes in place. One seed does the same to two equal states."""

from collections import Counter, OrderedDict, deque
from copy import copy, deepcopy
from datetime import date
from random import Random

import numpy
from pydantic import BaseModel

from tests.values.exact import attributes, exact
from tests.values.samples import Box, Loose, Message, Pair, Point, Role, Slotted, Tags, Task
from yaab import _native

# Few enough that equal values meet, and with values that `==` confuses.
LEAVES = [
    None,
    True,
    False,
    0,
    1,
    2,
    1.0,
    0.0,
    -0.0,
    2**70,
    "",
    "a",
    "é",
    "\ud800",
    b"a",
    "x" * 300,
]
KEYS = ["a", "b", "c", "d", 0, 1, 2**70]
ODD_KEYS = [None, (1, 2), Role.TOOL, Point(1), frozenset({1, "a"}), date(2024, 1, 1), 0.5]
OBJECTS = (Task, Slotted, Box, Message, Loose)
IMMUTABLE = (tuple, frozenset, Point)
REDUCERS = {"log": "append", "count": "add", "window": lambda old, new: [*_items(old), new][-5:]}


def _items(value):
    return value if type(value) is list else []


def children(value):
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, Tags):
        return [value.root]
    if isinstance(value, set | frozenset | bytearray | numpy.ndarray):
        return []
    held = attributes(value)
    return None if held is None else [held[name] for name in held if name != "given"]


def containers(value):
    """Every container in `value`, once for each place that it is in."""
    inside = children(value)
    if inside is not None:
        yield value
        for child in inside:
            yield from containers(child)


class Editor:
    def __init__(self, seed):
        self.random = Random(seed)

    def state(self):
        width = self.random.choice([1, 3, 24])
        return {f"k{n}": self.value(3 if n < 3 else 1) for n in range(width)}

    def value(self, depth=2):
        random = self.random
        if depth == 0 or random.random() < 0.25:
            return random.choice(LEAVES)
        size = random.choice([0, 1, 2, 3, 4, 20 if depth == 1 else 2])

        def items():
            return [self.value(depth - 1) for _ in range(size)]

        def entries(keys):
            return {random.choice(keys): item for item in items()}

        def attribute():
            return self.value(depth - 1)

        makers = [
            *[items, lambda: entries(KEYS)] * 3,
            lambda: {f"n{n}": item for n, item in enumerate(items())},
            lambda: entries(KEYS + ODD_KEYS),
            lambda: random.choice([OrderedDict, Counter])(entries(KEYS)),
            lambda: random.choice([tuple, deque, Tags])(items()),
            lambda: set(random.sample(KEYS + ODD_KEYS, min(size, 6))),
            lambda: random.choice([bytearray(size), numpy.zeros(size)]),
            lambda: Pair(attribute(), attribute()),
            *[lambda: random.choice(OBJECTS)(title=attribute(), data=attribute())] * 2,
            lambda: random.choice([Message, Loose])(title=attribute()),
        ]
        return random.choice(makers)()

    def updates(self, state):
        keys = [*REDUCERS, "k0", "k1", "k20", "k30", "k31"]
        return [
            {
                key: 1 if key == "count" else self._replacement(state, state.get(key), state)
                for key in self.random.sample(keys, self.random.randrange(3))
                if key != "count" or type(state.get(key, 0)) is int
            }
            for _ in range(self.random.randrange(3))
        ]

    def change(self, state):
        """Do one thing to one container of `state`."""
        target = self.random.choice([c for c in containers(state) if not isinstance(c, IMMUTABLE)])
        if isinstance(target, dict):
            self._change_dict(state, target)
        elif isinstance(target, list | deque):
            self._change_sequence(state, target)
        elif isinstance(target, set):
            target ^= {self.random.choice(KEYS + ODD_KEYS)}
        elif isinstance(target, bytearray | numpy.ndarray):
            if len(target):
                target[self.random.randrange(len(target))] = self.random.randrange(2)
        elif isinstance(target, Tags):
            target.root = list(target.root)
        else:
            self._change_object(state, target)

    def _replacement(self, state, old, target):
        """A value that can go into `target` without making a cycle."""
        roll = self.random.randrange(8)
        if roll < 3 and type(old) is str and len(old) > 100:
            return [old + "é", "a" + old, old[:-1]][roll]
        if roll < 3:
            return self.value()
        if roll == 3:
            return self.random.choice([copy, deepcopy, lambda same: same])(old)
        if roll == 4:
            return self.random.choice([[old], {"a": old}, [*_items(old)[1:], self.value(1)]])
        safe = [
            other
            for other in containers(state)
            if len(inside := list(containers(other))) < 12 and all(c is not target for c in inside)
        ]
        if roll == 5:
            safe = [other for other in safe if other is not old and exact(other) == exact(old)]
        return self.random.choice(safe) if safe else self.value()

    def _change_dict(self, state, target):
        random, roll = self.random, self.random.randrange(8)
        keys = list(target)
        key = random.choice(keys) if keys and roll > 1 else random.choice(KEYS)
        if roll == 1 and target is not state:
            key = random.choice(ODD_KEYS)
        if roll < 5 or not keys:
            target[key] = self._replacement(state, target.get(key), target)
        elif roll == 5:
            del target[key]
        elif roll == 6:
            target[key] = target.pop(key)
        else:
            other = random.choice(keys)
            target[key], target[other] = target[other], target[key]

    def _change_sequence(self, state, target):
        random, roll = self.random, self.random.randrange(8)
        index = random.randrange(len(target)) if target else 0
        if roll < 2 or not target:
            target.insert(
                random.choice([index, len(target)]), self._replacement(state, None, target)
            )
        elif roll < 4:
            target[index] = self._replacement(state, target[index], target)
        elif roll == 4:
            del target[index]
        elif roll == 5:
            target.reverse()
        elif roll == 6:
            target.append(target[index])
            del target[index]
        else:
            items = random.sample(list(target), index)
            target.clear()
            target.extend(items)

    def _change_object(self, state, target):
        roll = self.random.randrange(6)
        if roll == 0:
            getattr(target, "shouted", None)
        elif roll == 1 and isinstance(target, BaseModel):
            target.model_fields_set.symmetric_difference_update(["title", "data"])
        elif roll == 2 and not isinstance(target, Slotted):
            object.__setattr__(target, "__dict__", dict(vars(target)))
        else:
            name = self.random.choice(["title", "data"])
            setattr(target, name, self._replacement(state, getattr(target, name), target))


def disturb(editor, tracker):
    """Whatever a superstep may do to a tracker before it is recorded."""
    random = editor.random
    for _ in range(random.choice([0, 0, 1, 1, 2, 5])):
        editor.change(tracker.state)
    if random.random() < 0.1:
        tracker.snapshot = {
            "state": editor.random.choice([dict, _native.copy_value])(tracker.state)
        }
    for _ in range(random.choice([0, 1, 1, 2])):
        tracker.fold(REDUCERS, editor.updates(tracker.state))
    if random.random() < 0.1:
        editor.change(tracker.state)


def put_edits(saver, thread_id, check_only=False):
    editor = Editor(thread_id)
    state, states = editor.state(), []
    for step in range(30):
        editor.change(state)
        states.append(exact(state))
        if not check_only:
            saver.put(thread_id, step, state)
    return [exact(stored) for _, stored in saver.history(thread_id)] == states

"""Random graphs as plain data."""

from dataclasses import dataclass, field, replace

START, END = "start", "end"
MAX_ATTEMPTS = 3

#: Key to (reducer, default). Any other key, such as "doc", has no channel.
CHANNELS = {
    "log": ("append", []),
    "count": ("add", 0),
    "cost": ("add", 0.0),
    "items": ("operator.add", []),
    "recent": ("window", []),
    "merged": ("merge", {}),
    "chat": ("add_messages", []),
    "last": ("last_value", None),
}
#: What a graph may put in place of those. None is no channel.
OTHER_CHANNELS = {
    "log": [None, ("window", [])],
    "count": [None, ("add", 100)],
    "cost": [("last_value", 0.5)],
    "items": [None, ("append", ["default"])],
    "recent": [("operator.add", [])],
    "merged": [None],
}
#: The chance that a node has each trait. world.py says what those of a function do.
TRAITS = {"defer": 0.1, "before": 0.08, "after": 0.08, "retried": 0.15, "handled": 0.12}
FUNCTION_TRAITS = {
    "async": 0.3,
    "asks": 0.3,
    "asks at once": 0.3,
    "asks the same": 0.2,
    "by key": 0.25,
    "expects": 0.25,
    "drifts": 0.25,
    "once": 0.2,
    "reads its key": 0.6,
    "fails once": 0.15,
    "cancelled once": 0.05,
    "exits once": 0.12,
    "overwrites": 0.12,
    "silent": 0.05,
    "changes": 0.2,
    "deletes": 0.15,
    "hands off": 0.15,
}
#: What these do depends on timing if siblings overlap.
IN_ORDER_TRAITS = {"drifts", "expects", "cancelled once", "exits once"}


@dataclass
class Route:
    """One of `choices`, picked by the state. A choice lists (name, how many Sends)."""

    choices: list
    back_to: str | None = None
    traits: frozenset = frozenset()


@dataclass
class Node:
    name: str
    traits: frozenset = frozenset()
    edges: list = field(default_factory=list)
    router: Route | None = None
    goto: Route | None = None
    graph: "Graph | None" = None


@dataclass
class Graph:
    channels: dict
    #: By name. That of START has only edges or a router.
    nodes: dict
    joins: list = field(default_factory=list)


def random_graph(random, depth=3, *, in_order=True, exits=()):
    """Unless siblings run `in_order`, it has nothing whose result depends on their timing.

    `exits` are the nodes of its parent that a subgraph may hand off to.
    """
    is_root = not exits
    names = list("abcde"[: random.randint(1 + is_root, 3 + 2 * is_root)])
    is_narrow = random.random() < 0.4
    nodes = {START: _wired(random, START, names[:1] if is_narrow else names, [], is_narrow)}
    for index, name in enumerate(names):
        later = names[index + 1 :][: 1 if is_narrow else 2] or [END]
        node = nodes[name] = _wired(random, name, later, names[: index + 1], is_narrow)
        traits = _draw(random, TRAITS)
        if any("defer" in other.traits for other in nodes.values()):
            traits -= {"defer"}
        if depth and random.random() < 0.3:
            node.graph = random_graph(random, depth - 1, in_order=in_order, exits=later)
            traits -= set() if in_order else {"retried", "handled"}
        else:
            traits |= _draw(random, FUNCTION_TRAITS)
            traits -= {"fails once"} if traits & {"retried", "handled"} else set()
            traits -= set() if is_narrow or random.random() < 0.1 else {"changes", "deletes"}
            traits -= set() if is_root or in_order else {"deletes"}
            traits -= set() if in_order else IN_ORDER_TRAITS
            node.goto = _route(random, later, [], is_narrow) if random.random() < 0.15 else None
            traits -= {"hands off"} if is_root else set()
            node.goto = _route(random, exits, [], False) if "hands off" in traits else node.goto
        node.traits = traits
    joins = []
    if len(names) > 2 and random.random() < 0.3:
        *sources, target = sorted(random.sample(names, 3))
        joins.append((sources, target))
    return Graph(_channels(random), nodes, joins)


def _draw(random, chances):
    return frozenset(trait for trait, chance in chances.items() if random.random() < chance)


def _channels(random):
    channels = CHANNELS | ({"last": None} if random.random() < 0.4 else {})
    if random.random() < 0.3:
        for key in random.sample(list(OTHER_CHANNELS), 2):
            channels[key] = random.choice(OTHER_CHANNELS[key])
    return {key: channel for key, channel in channels.items() if channel}


def _wired(random, name, later, earlier, is_narrow):
    if random.random() < 0.6:
        return Node(name, edges=random.sample(later, random.randint(1, min(len(later), 3))))
    traits = _draw(random, {"async": 0.3, "fails once": 0.15})
    return Node(name, router=replace(_route(random, later, earlier, is_narrow), traits=traits))


def _route(random, later, earlier, is_narrow):
    def choice():
        names = random.choices(later, k=1 if is_narrow else random.randint(1, 2))
        sends = [0] * 9 + [1] if is_narrow else [0, 0, 0, 1, 2, 3]
        return [(name, 0 if name == END else random.choice(sends)) for name in names]

    return Route([choice(), choice()], random.choice([None, *earlier]))

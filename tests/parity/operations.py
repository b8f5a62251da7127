"""A small snapshot, and random operations on it."""

from yaab._layout import DROP, SET, SHARE, SPLICE, WITHIN

SNAPSHOT = {"state": {"a": [1], "b": 2}, "frontier": [{"arg": {"c": [3]}}], "retries": {}}
OPEN = [SET, "tasks", {"0": {}, "0/1": {}}]
CLOSE = [DROP, "tasks"]


def candidate(random):
    """An operation that may or may not fit, of the sort that the order matters for."""
    key, number = random.choice(["0", "0/1"]), random.randrange(100)
    graph = random.choice([[], ["tasks", key, "graph"]])
    edit = random.choice(
        [
            [SET, "state", random.choice("abz"), [number]],
            [SPLICE, "state", "a", 0, 0, [number]],
            [DROP, "state", "b"],
            [SET, "frontier", [{"arg": {"c": number}}]],
            [SET, "frontier", 0, "arg", "c", number],
            [SET, f"field {number % 3}", number],
            [SET, "retries", "node", number],
            *([OPEN, CLOSE, [SET, "tasks", key, {"once": number}]] if not graph else []),
        ]
    )
    source = [*graph, *random.choice([["state"], ["frontier", 0, "arg"]])]
    share = [SHARE, random.choice(["0", "0/1"]), source, random.choice([None, ["a"]])]
    return random.choice([share, [WITHIN, *graph, [edit]], *[[edit[0], *graph, *edit[1:]]] * 2])

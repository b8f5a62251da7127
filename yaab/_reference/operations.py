"""The operations that deltas are made of: how to pack them, and what they do to a raw snapshot."""

from collections.abc import Container, Iterable
from typing import Any

from .._layout import DROP, MAX_FRAME_SIZE, SET, SHARE, SPLICE, WITHIN
from .codec import PLAIN_KEYS, copy_raw, corrupt, pack, to_raw, too_large

_OPERAND_COUNTS = {SET: 2, DROP: 1, SPLICE: 3, SHARE: 3, WITHIN: 1}
_EDITS = (SET, DROP, SPLICE)
# The containers around a subgraph's state: the snapshot, "tasks", the task and its "graph".
_SHARED_STATE_DEPTH = 4
# Copying text is far quicker than decoding it, so it takes this many items to count as one byte.
_COPIED_PER_COST = 1024


def pack_operation(operation: list[Any], /) -> bytes:
    """Encode an operation that holds live values, unless it would nest a snapshot too deep."""
    packed = pack(_raw_operation(operation, _OPERAND_COUNTS, 0))
    if len(packed) > MAX_FRAME_SIZE:
        raise too_large()
    return packed


def _raw_operation(operation: Any, codes: Container[int | None], depth: int) -> list[Any]:
    code = _code_of(operation)
    if code not in codes or (code == WITHIN and type(operation[-1]) is not list):
        raise ValueError("an operation is a list of a code, a path and operands")
    *front, last = operation
    # The last operand goes in at the end of the path.
    depth += len(front) - (3 if code == SPLICE else 1)
    if code == WITHIN:
        return [*map(to_raw, front), [_raw_operation(edit, _EDITS, depth) for edit in last]]
    return [*map(to_raw, front), to_raw(last, depth)]


def apply_in_order(raw: Any, operations: Iterable[Any]) -> int:
    """Apply the operations of a frame to `raw`, in place. Their values become parts of it.

    Returns what they add to the cost of their chain, for the text that had to be copied.
    """
    cost = 0
    for operation in operations:
        code = _code_of(operation)
        if code == SHARE:
            _share(raw, operation)
        elif code == WITHIN:
            container, edits = follow(raw, operation[1:-1]), operation[-1]
            _require(type(container) in (dict, list) and type(edits) is list)
            cost += sum(_edit(container, edit) for edit in edits)
        else:
            cost += _edit(raw, operation)
    return cost


def splices_text(operation: list[Any]) -> bool:
    return operation[0] == SPLICE and type(operation[-1]) is not list


class LazyApplier:
    """Applies operations to `raw`, but puts off those on "tasks".

    Most of them are dropped with it when the superstep ends, and are then neither applied nor
    checked.
    """

    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self._put_off: list[Any] = []
        self.copying_cost = 0

    def apply(self, operation: Any) -> None:
        code = _code_of(operation)
        _require(code is not None)
        first, shape = operation[1], (code, len(operation))
        if code == SHARE or first == "tasks":
            if shape not in ((SET, 3), (DROP, 2)):
                self._put_off.append(operation)
                return
            self._put_off = []  # The whole of "tasks" is replaced or dropped.
        elif first in ("state", "frontier") or shape == (WITHIN, 2):
            self.caught_up()  # It may change what a SHARE copies.
        self.copying_cost += apply_in_order(self._raw, [operation])

    def caught_up(self) -> Any:
        """The snapshot, with everything applied."""
        operations, self._put_off = self._put_off, []
        self.copying_cost += apply_in_order(self._raw, operations)
        return self._raw


def follow(raw: Any, path: Iterable[Any]) -> Any:
    """What is at a path that a record holds."""
    for step in path:
        _require(has_child(raw, step))
        raw = raw[step]
    return raw


def has_child(container: Any, step: Any) -> bool:
    if type(container) is dict:
        return type(step) in PLAIN_KEYS and step in container
    return type(container) is list and _is_up_to(step, len(container) - 1)


def _code_of(operation: Any) -> int | None:
    """None unless this is a list of a known code and enough operands."""
    if type(operation) is not list or not operation or not _is_up_to(operation[0], WITHIN):
        return None
    return operation[0] if len(operation) > _OPERAND_COUNTS[operation[0]] else None


def _edit(root: Any, operation: Any) -> int:
    _require(_code_of(operation) in _EDITS)
    code, *rest = operation
    count = _OPERAND_COUNTS[code]
    path, operands = rest[:-count], rest[-count:]
    if code == SPLICE:
        return _splice(root, path, *operands)
    target, step = follow(root, path), operands[0]
    if code == SET:
        _require(type(step) in PLAIN_KEYS if type(target) is dict else has_child(target, step))
        target[step] = operands[1]
    else:
        _require(type(target) is dict and has_child(target, step))
        del target[step]
    return 0


def _splice(root: Any, path: list[Any], start: Any, removed: Any, added: Any) -> int:
    target = follow(root, path)
    is_held_text = type(target) in (str, bytes) and bool(path)
    _require(type(added) is type(target) and (type(target) is list or is_held_text))
    _require(_is_up_to(start, len(target)) and _is_up_to(removed, len(target) - start))
    if type(target) is list:
        target[start : start + removed] = added
        return 0
    is_in_place = start == len(target) or (type(target) is bytes and removed == len(added))
    cost = 0 if is_in_place else len(target) // _COPIED_PER_COST
    holder = follow(root, path[:-1])
    if start == len(target):
        holder[path[-1]] = None  # A str that nobody else holds grows in place.
        target += added
    else:
        target = target[:start] + added + target[start + removed :]
    holder[path[-1]] = target
    return cost


def _share(raw: Any, operation: list[Any]) -> None:
    _, key, source, keys, *surplus = operation
    _require(not surplus and _is_shareable(source) and (keys is None or type(keys) is list))
    task, shared = follow(raw, ["tasks", key]), follow(raw, source)
    _require(type(task) is dict and type(shared) is dict)
    if keys is not None:
        _require(all(has_child(shared, name) for name in keys) and len(set(keys)) == len(keys))
        shared = {name: shared[name] for name in keys}
    task["graph"] = {"state": copy_raw(shared, _SHARED_STATE_DEPTH)}


def _is_shareable(source: Any) -> bool:
    """Only a graph's state or a task's argument can be shared, so no copy holds another copy."""
    match source:
        case ["state"] | ["tasks", _, "graph", "state"]:
            return True
        case ["frontier", _, "arg"] | ["tasks", _, "graph", "frontier", _, "arg"]:
            return True
    return False


def _is_up_to(number: Any, most: int) -> bool:
    return type(number) is int and 0 <= number <= most


def _require(fits: bool) -> None:
    if not fits:
        raise corrupt("holds a change that does not fit its parent")

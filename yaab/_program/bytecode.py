"""What a function's bytecode proves about it."""

from opcode import opmap
from types import FunctionType
from typing import Final

# By the start of the name, since each Python has its own variants. A function with any other
# instruction, be it a call, an attribute or a loop, might do anything.
_LOOKING_AND_CHOOSING: Final = (
    *("CACHE", "COPY", "NOP", "NOT_TAKEN", "POP_TOP", "RESUME", "SWAP"),
    *("LOAD_CONST", "LOAD_DEREF", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_SMALL_INT"),
    *("BINARY_OP", "BINARY_SUBSCR", "COMPARE_OP", "CONTAINS_OP", "IS_OP", "TO_BOOL", "UNARY_NOT"),
    *("JUMP_FORWARD", "JUMP_IF_", "POP_JUMP_FORWARD_", "POP_JUMP_IF_"),
    *("RETURN_CONST", "RETURN_VALUE"),
)
_BUILDING: Final = (
    *("BUILD_CONST_KEY_MAP", "BUILD_LIST", "BUILD_MAP", "BUILD_TUPLE"),
    *("STORE_FAST", "UNPACK_SEQUENCE"),
)


def _opcodes(*starts: str) -> frozenset[int]:
    return frozenset(code for name, code in opmap.items() if name.startswith(starts))


_COMPARING: Final = _opcodes(*_LOOKING_AND_CHOOSING)
_COMPUTING: Final = _opcodes(*_LOOKING_AND_CHOOSING, *_BUILDING)


def only_compares(fn: object) -> bool:
    """True for the likes of `lambda state: "pay" if state["approved"] else END`."""
    return type(fn) is FunctionType and _COMPARING.issuperset(fn.__code__.co_code[::2])


def only_computes(fn: object) -> bool:
    """True for the likes of `lambda state: {"tries": state["tries"] + 1}`, which call nothing."""
    return type(fn) is FunctionType and _COMPUTING.issuperset(fn.__code__.co_code[::2])

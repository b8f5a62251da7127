"""Seeded test data, the same for every contender."""

import json
import random
import string
from functools import cache

MESSAGE_BYTES = 550
ASCII = string.ascii_lowercase + " " * 5
NON_ASCII = "aeiou  éñüßдляжэ你好世界ありがとう🙂"


def text(seed: int, size: int, alphabet: str = ASCII) -> str:
    """`size` bytes of UTF-8, random so that a store that compresses gains little."""
    encoded = "".join(random.Random(seed).choices(alphabet, k=size)).encode()
    whole_characters = encoded[:size].decode(errors="ignore")
    return whole_characters + "." * (size - len(whole_characters.encode()))


def message(turn: int, alphabet: str = ASCII) -> dict[str, object]:
    """A chat message whose JSON takes MESSAGE_BYTES.

    It is made of new objects each time, so no repeat profits from what another cached in them.
    """
    decoded: dict[str, object] = json.loads(_message_json(turn, alphabet))
    return decoded


def messages(count: int, alphabet: str = ASCII) -> list[dict[str, object]]:
    return [message(turn, alphabet) for turn in range(count)]


@cache
def _message_json(turn: int, alphabet: str) -> str:
    # Not "role": DeltaChannel turns dicts with that key into message objects.
    fields = {"speaker": "assistant" if turn % 2 else "user", "turn": turn, "content": ""}
    fields["content"] = text(turn, MESSAGE_BYTES - len(json.dumps(fields)), alphabet)
    return json.dumps(fields, ensure_ascii=False)

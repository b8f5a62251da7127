"""The names of a store's keys, which docs/redis.md lists. csrc/redis/keys.c picks the buckets."""

from ...._native_redis import bucket_number, bucket_tags
from ...._stores import KEYRING

# A brace in the prefix would take the place of the hash tag that follows it.
_ESCAPES = str.maketrans({"%": "%25", "{": "%7B", "}": "%7D"})


class Keys:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix.translate(_ESCAPES)
        self.upstream_prefix = f"{prefix}:"
        self.schema = self.prefix + "{schema}"
        tags = bucket_tags()
        #: Both are by bucket number. A thread's key is its bucket's stem and its id.
        self.indexes = [self.prefix + tag + "index" for tag in tags]
        self.stems = [self.prefix + tag + "thread:" for tag in tags]

    def of_thread(self, thread_id: str) -> tuple[str, str]:
        """Its hash and its bucket's index, which share a slot."""
        bucket = bucket_number(thread_id)
        return self.stems[bucket] + thread_id, self.indexes[bucket]

    def of_family(self, family: bytes) -> tuple[str, str]:
        """The hash of its cells and their index, which share a slot."""
        # Connecting looks for the keyring, and is to need only one node of a cluster.
        stem = self.schema if family == KEYRING else f"{self.prefix}{{{family.hex()}}}"
        return stem + "cells", stem + "dues"

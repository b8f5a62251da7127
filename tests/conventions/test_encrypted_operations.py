"""A new store operation must not carry users' text past the encryption unnoticed."""

import re
from pathlib import Path

import yaab
from yaab._storage.encryption.operations import TRANSLATIONS

#: They carry only ids, labels, times, keyed hashes or what is encrypted already.
READABLE = {
    *("clock.sample", "signals.publish", "mailbox.urgent", "encryption.exclusively"),
    *("rekey.rewrite", "rekey.families", "rekey.scrub"),
    *("labels.page", "labels.rows", "labels.extend", "labels.erase", "labels.scrub"),
    *("events.due", "events.put_off", "events.remove", "events.logs"),
}


def test_each_store_operation_is_encrypted_or_known_to_need_no_encryption():
    source = "".join(path.read_text() for path in Path(yaab.__file__).parent.rglob("*.py"))
    declared = re.findall(r'\bOperation\(\s*"(\w+)",\s*"(\w+)"', source)
    assert {".".join(names) for names in declared if names not in TRANSLATIONS} == READABLE

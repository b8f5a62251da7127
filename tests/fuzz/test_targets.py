"""The fuzzers' targets without a fuzzer, and the inputs with which one found a fault."""

from random import Random

import pytest

from tests.fuzz.targets import TARGETS, check_value
from tests.parity.malformed import scrambled
from tests.torture.sizes import SEED, size
from tests.values.samples import Message
from yaab._reference.codec import pack, to_raw
from yaab._values.tags import Code, Tag

MESSAGE, FIELDS, *_ = to_raw(Message(title=1))


# A damaged name of a dtype can be one that numpy has deprecated.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", TARGETS)
def test_a_target_accepts_its_seeds_and_refuses_some_of_their_mutations(name):
    target, random = TARGETS[name], Random(SEED)
    seeds = target.seeds()
    assert all(map(target.check, seeds))
    mutations = (scrambled(random, random.choice(seeds)) for _ in range(size(300, 30_000)))
    outcomes = set(map(target.check, mutations))
    assert False in outcomes
    assert True in outcomes or name == "encrypted"


@pytest.mark.parametrize(
    "raw",
    [
        [MESSAGE, FIELDS, [Tag.of(Code.TUPLE), "title", 5], None, None],
        [MESSAGE, FIELDS | {5: 1}, None, None, None],
    ],
    ids=["a number among the given fields", "a number for a field's name"],
)
def test_what_once_loaded_and_then_could_not_be_saved_is_refused(raw):
    assert not check_value(pack(raw))

"""An encoder that encrypts gives other bytes each time, though nothing has changed."""

import os

import pytest

from tests.graphs import Asks, Logs, chain, siblings
from tests.stores import Keeper
from yaab.exceptions import InvalidUpdateError
from yaab.graph import MemorySaver, register_type


class Secret:
    def __init__(self, text):
        self.text = text


register_type(
    Secret,
    encode=lambda secret: os.urandom(8) + secret.text.encode(),
    decode=lambda data: Secret(data[8:].decode()),
)


def changes_it(state):
    state["secret"].text = "changed"


@pytest.mark.parametrize("kind", [MemorySaver, Keeper])
def test_siblings_are_not_blamed_for_it(engine, kind):
    app = siblings(a=Logs("a"), b=Asks("?")).compile(kind(), engine=engine)
    app.invoke({"secret": Secret("x")}, thread_id="t")
    assert app.invoke(thread_id="t", resume="yes").state["secret"].text == "x"


def test_a_real_change_in_place_is_still_noticed(engine):
    app = chain(a=changes_it).compile(engine=engine)
    app.invoke({"secret": Secret("x")}, thread_id="t")
    assert app.get_state("t").state["secret"].text == "changed"
    with pytest.raises(InvalidUpdateError, match="in place"):
        siblings(a=changes_it, b=Logs("b")).compile(engine=engine).invoke({"secret": Secret("x")})

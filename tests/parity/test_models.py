"""Both engines make the model that pydantic would."""

from abc import abstractmethod

import pytest
from pydantic import BaseModel

from yaab import _native, _reference

both_engines = pytest.mark.parametrize("engine", [_native, _reference], ids=["native", "python"])


class Order(BaseModel):
    item: str
    count: int = 1


class Priced(BaseModel):
    @abstractmethod
    def price(self): ...


@both_engines
def test_a_model_keeps_the_fields_that_it_is_given(engine):
    fields, given = {"item": "tea", "count": 1}, {"item"}
    order = engine.model_holding(Order, fields, given)
    assert vars(order) is fields
    assert order.model_fields_set is given
    assert order.__getstate__() == Order(item="tea").__getstate__()
    order.count = 2
    assert order.model_dump(exclude_unset=True) == {"item": "tea", "count": 2}


@both_engines
@pytest.mark.parametrize(("cls", "fields"), [(Priced, {}), (dict, {}), (7, {}), (Order, [])])
def test_what_cannot_make_a_model_is_refused(engine, cls, fields):
    with pytest.raises(TypeError):
        engine.model_holding(cls, fields, set())

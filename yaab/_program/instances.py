"""Makes a pydantic model from values that are known to be valid."""

from typing import Any, TypeVar

from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)

_set_dict, _set_fields_set, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__
    for slot in (
        "__dict__",
        "__pydantic_fields_set__",
        "__pydantic_extra__",
        "__pydantic_private__",
    )
)


def model_holding(cls: type[Model], fields: dict[str, Any], given: set[str] | None = None) -> Model:
    """A quicker `model_construct`, without extras, private attributes or hooks. It keeps `fields`.

    `given` names the fields that count as set, which by default is all of them.
    """
    instance = object.__new__(cls)
    _set_dict(instance, fields)
    _set_fields_set(instance, set(fields) if given is None else given)
    _set_extra(instance, None)
    _set_private(instance, None)
    return instance

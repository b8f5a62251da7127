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


def model_holding(cls: type[Model], fields: dict[str, Any]) -> Model:
    """A quicker `model_construct`, for a class without extras or hooks. It keeps `fields`."""
    instance = object.__new__(cls)
    _set_dict(instance, fields)
    _set_fields_set(instance, set(fields))
    _set_extra(instance, None)
    _set_private(instance, None)
    return instance

"""Makes a pydantic model from values that are known to be valid."""

from typing import Any, TypeVar

Model = TypeVar("Model")


def model_holding(cls: type[Model], fields: dict[str, Any], given: set[str], /) -> Model:
    """A quicker `model_construct`, without extras, private attributes or hooks.

    It keeps `fields`, and `given`, which names the fields that count as set.
    """
    instance = object.__new__(cls)
    object.__setattr__(instance, "__dict__", fields)
    object.__setattr__(instance, "__pydantic_fields_set__", given)
    object.__setattr__(instance, "__pydantic_extra__", None)
    object.__setattr__(instance, "__pydantic_private__", None)
    return instance

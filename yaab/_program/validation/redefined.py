"""Lets a schema take instances of a class that a notebook or Streamlit has defined again."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from ..._core import engine
from ..._values import CATALOG
from ...exceptions import SerializationError


def validated(validate: Callable[[Any], Any], value: Any) -> Any:
    """`validate(value)`. If such an instance is refused, a copy has the graph's own class."""
    try:
        return validate(value)
    except ValidationError as error:
        is_namesake = CATALOG.get().is_namesake_of_own
        if not any(is_namesake(type(problem["input"])) for problem in error.errors()):
            raise
        try:
            value = engine.copy_value(value)
        except SerializationError:
            raise error from None
    return validate(value)

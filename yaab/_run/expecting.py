"""Checks an answer against the type that its question expects."""

from contextlib import suppress
from functools import lru_cache
from typing import Any, Final

import pydantic

from ..exceptions import InvalidAnswerError, InvalidArgumentError

_PROBLEMS_SHOWN: Final = 5


def validator_for(expects: Any) -> "pydantic.TypeAdapter[Any]":
    try:
        with suppress(TypeError):  # Annotated may hold what cannot be hashed.
            return _remembered(expects, repr(expects))
        return pydantic.TypeAdapter(expects)
    except pydantic.PydanticUserError as error:
        raise InvalidArgumentError(
            f"expects= takes a type that pydantic can validate, not {expects!r:.80}"
        ) from error


@lru_cache(maxsize=256)
def _remembered(expects: Any, spelling: str) -> "pydantic.TypeAdapter[Any]":
    """Types that are equal may still convert in another order, which only `spelling` shows."""
    return pydantic.TypeAdapter(expects)


def checked_answer(expects: Any, answer: Any, question: str, advice: str = "") -> Any:
    try:
        return validator_for(expects).validate_python(answer)
    except pydantic.ValidationError as error:
        raise InvalidAnswerError(
            f"the answer to {question} is not a valid {error.title} ({problems_in(error)}){advice}"
        ) from None


def problems_in(error: "pydantic.ValidationError") -> str:
    return "; ".join(
        ": ".join([*filter(None, [".".join(map(str, problem["loc"]))]), problem["msg"]])
        for problem in error.errors()[:_PROBLEMS_SHOWN]
    )

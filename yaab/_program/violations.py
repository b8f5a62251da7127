"""A schema's refusal, before it is known whom to blame."""

from pydantic import ValidationError

from ..exceptions import InvalidUpdateError


class SchemaViolation(Exception):
    """`key` is None if the state as a whole is at fault."""

    def __init__(self, key: object, reason: str) -> None:
        self.key = key
        self.reason = reason

    def blaming(self, culprit: str) -> InvalidUpdateError:
        what = "the state" if self.key is None else f"key {self.key!r}"
        return InvalidUpdateError(f"{culprit} cannot update {what}: {self.reason}")


def explain(error: Exception, skip: int = 0) -> str:
    """What a validator raised, without the values, which may be large or secret.

    `skip` is how many steps of each problem's place go without saying.
    """
    if not isinstance(error, ValidationError):
        return f"its validation raised {error!r}"
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:3]:
        place = ".".join(map(str, problem["loc"][skip:]))
        problems.append(f"{problem['msg']} at {place}" if place else problem["msg"])
    return "; ".join(problems)

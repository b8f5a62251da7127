"""What a call gives back."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation


class Question(BaseModel):
    """An open interrupt. Answer it with `answers={question.id: value}`, from any process."""

    model_config = ConfigDict(frozen=True)

    id: str
    node: str
    value: Any


class GraphResult(BaseModel):
    state: SkipValidation[dict[str, Any]]
    interrupted: bool = False
    #: The value of the first open question.
    interrupt_value: Any = None
    #: The supersteps that this run has finished, across resumes.
    steps: int = 0
    #: The retries that each node has used, across resumes.
    retries: dict[str, int] = Field(default_factory=dict)
    interrupts: list[Question] = Field(default_factory=list)

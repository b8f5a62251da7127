"""The pydantic counterpart of `shapes.Task`, apart so that only its rows need pydantic."""

from pydantic import BaseModel


class TaskModel(BaseModel):
    number: int
    title: str
    done: bool
    tags: list[str]

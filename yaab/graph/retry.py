"""When a node that failed is tried again."""

import asyncio
from math import inf
from typing import Any

from pydantic import BaseModel, Field, field_validator


class RetryPolicy(BaseModel):
    """`max_attempts` counts the first try. Only exceptions in `retry_on` are retried."""

    max_attempts: int = Field(default=3, ge=1)
    backoff: float = Field(default=0.5, ge=0)
    backoff_multiplier: float = Field(default=2.0, ge=1)
    retry_on: tuple[type[BaseException], ...] = (Exception,)

    @field_validator("retry_on", mode="before")
    @classmethod
    def _allow_one_class(cls, value: Any) -> Any:
        return (value,) if isinstance(value, type) else value

    def backoff_for(self, attempt: int) -> float:
        """The seconds to wait after failure number `attempt`, counting from 1."""
        try:
            return self.backoff * self.backoff_multiplier ** (attempt - 1)
        except OverflowError:
            return inf if self.backoff else 0.0

    async def sleep(self, attempt: int) -> None:
        if (seconds := self.backoff_for(attempt)) > 0:
            await asyncio.sleep(seconds)

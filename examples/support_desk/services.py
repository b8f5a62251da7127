"""What the desk calls: a model and a bank. Nothing here knows of graphs."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

if TYPE_CHECKING:
    from openai import AsyncOpenAI


class AskForRefund(BaseModel):
    """Ask a manager to approve a refund for this customer."""

    euros: int = Field(gt=0, le=10_000)


#: Given the messages so far, it streams its reply as text. It may also call its one tool.
Model = Callable[[list[Any]], AsyncIterator[str | AskForRefund]]


async def stand_in_model(messages: list[Any]) -> AsyncIterator[str | AskForRefund]:
    if refund := re.search(r"refund\D*([1-9]\d{0,3})\b", messages[-1]["content"], re.IGNORECASE):
        yield AskForRefund(euros=int(refund[1]))
        text = "I am sorry about that. A refund needs a manager's approval, so I will ask for it."
    else:
        text = (
            f"You wrote: “{messages[-1]['content']}” I am a stand-in for a model, and I type "
            "slowly. So there is time to reload the page, to send another message, to stop me, "
            "or to kill my server. To try an approval, write “refund 20”."
        )
    for token in re.findall(r"\S+\s*", text):
        await asyncio.sleep(0.1)
        yield token


def remote_model(client: "AsyncOpenAI", name: str) -> Model:
    """Any endpoint that is compatible with OpenAI's chat completions."""
    prompt: Any = {"role": "system", "content": "You work at a shop's support desk. Be brief."}
    tool: Any = {"name": "ask_for_refund", "parameters": AskForRefund.model_json_schema()}

    async def model(messages: list[Any]) -> AsyncIterator[str | AskForRefund]:
        arguments = ""
        async with await client.chat.completions.create(
            model=name,
            messages=[prompt, *messages],
            tools=[{"type": "function", "function": tool}],
            stream=True,
        ) as chunks:
            async for chunk in chunks:
                for choice in chunk.choices:
                    if choice.delta.content:
                        yield choice.delta.content
                    for call in choice.delta.tool_calls or []:
                        if call.function and not call.index:  # One refund for each reply.
                            arguments += call.function.arguments or ""
        if arguments:
            yield AskForRefund.model_validate_json(arguments)

    return model


def model_from_environment() -> Model:
    if not (url := os.environ.get("DESK_MODEL_URL")):
        return stand_in_model
    from openai import AsyncOpenAI

    key = os.environ.get("DESK_MODEL_KEY") or "none"  # A local endpoint may need none.
    # The graph does the retrying, as it can take back the tokens of an attempt that failed.
    client = AsyncOpenAI(base_url=url, api_key=key, timeout=60, max_retries=0)
    return remote_model(client, os.environ["DESK_MODEL"])


class StandInBank:
    """Like a real one it pays once for each key, and is slow to say so. A payment is a file."""

    books = Path("stand-in-bank")
    seconds_to_reply = 2.0

    async def pay(self, euros: int, *, key: str) -> str:
        self.books.mkdir(exist_ok=True)
        (self.books / f"{key}-{euros}-EUR").touch()
        await asyncio.sleep(self.seconds_to_reply)
        return f"payment-{key[:8]}"

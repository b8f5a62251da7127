"""The routes. Each is a call to the library, and no process remembers anything between them.

There is NO LOGIN. Before you serve this to anybody else, have each route check who is asking.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path as File
from typing import Annotated, Any, Literal

from fastapi import Body, FastAPI, HTTPException, Path, Request
from fastapi.encoders import jsonable_encoder
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from graphs import chats, refunds, saver
from services import StandInBank, model_from_environment

from yaab.exceptions import ThreadStateError

Name = Annotated[str, Path(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


def sse(name: str, data: Any) -> str:
    return f"event: {name}\ndata: {json.dumps(jsonable_encoder(data))}\n\n"


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with saver, chats.worker(model_from_environment()), refunds.worker(StandInBank()):
        yield


web = FastAPI(lifespan=lifespan, openapi_url=None)
# Or a page of any site could reach this one, by pointing its own name at 127.0.0.1.
web.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])


@web.exception_handler(RequestValidationError)
def refuse(_: Request, error: RequestValidationError) -> JSONResponse:
    # FastAPI's own reply quotes the input, and fails on text that is not valid Unicode.
    return JSONResponse({"detail": [[each["loc"], each["msg"]] for each in error.errors()]}, 422)


@web.put("/customers/{customer}/messages/{message_id}", status_code=202)
async def say(
    customer: Name,
    message_id: Name,
    text: Annotated[str, Body(embed=True, min_length=1, max_length=4000)],
) -> None:
    await chats.asubmit(
        {"customer": customer, "messages": [{"role": "user", "content": text}]},
        thread_id=f"chat-{customer}",
        key=message_id,
        labels={"customer": customer},
    )


@web.get("/customers/{customer}/chat", response_class=EventStream)
async def watch_chat(customer: Name) -> AsyncIterator[str]:
    async for event in chats.awatch(f"chat-{customer}"):
        if event.kind == "custom":
            yield sse("token", event.data)
        elif (chat := event.data) is None:
            yield sse("chat", {"status": "", "messages": [], "queued": []})
        else:
            messages = chat.state.get("messages", [])
            queued = [message for inputs in chat.queued for message in inputs["messages"]]
            yield sse("chat", {"status": chat.status, "messages": messages, "queued": queued})


@web.delete("/customers/{customer}/reply")
async def stop(customer: Name) -> None:
    with suppress(ThreadStateError):  # There is no such chat.
        await chats.acancel(f"chat-{customer}")


@web.get("/refunds", response_class=EventStream)
async def watch_refunds() -> AsyncIterator[str]:
    async for threads in refunds.awatch_threads(labels={"kind": "refund"}, limit=10):
        latest = []
        for thread in threads:
            with suppress(ThreadStateError):  # It has just been erased.
                refund = await refunds.aget_state(thread.thread_id)
                latest.append({"id": thread.thread_id, "run": refund.status, **refund.state})
        inbox = await saver.aquestions(labels={"kind": "refund"})
        yield sse("refunds", {"inbox": inbox, "latest": latest})


@web.put("/refunds/{refund}/answers/{question}", status_code=202)
async def answer(refund: Name, question: Name, ok: Annotated[bool, Body(embed=True)]) -> None:
    try:
        await refunds.asubmit(thread_id=refund, answers={question: ok}, key=f"{question} {ok}")
    except ThreadStateError:
        raise HTTPException(409, "That was answered already, or its time is up.") from None


@web.post("/webhooks/bank")
async def webhook(
    event: Annotated[str, Body(min_length=1)],
    refund: Annotated[str, Body(pattern=r"^[0-9a-f]{32}$")],
    outcome: Annotated[Literal["settled", "bounced"], Body()],
) -> dict[str, bool]:
    try:
        return {"is_new": await refunds.asend(refund, "payment", outcome, key=event)}
    except ThreadStateError:  # It is over, or erased. An error would only make the bank try again.
        return {"is_new": False}


@web.delete("/customers/{customer}")
async def erase(customer: Name) -> dict[str, int]:
    return {"threads": await saver.adelete_threads(labels={"customer": customer})}


web.mount("/", StaticFiles(directory=File(__file__).parent / "page", html=True))

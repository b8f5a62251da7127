"""Web applications that the tests run in real servers. STORE names their SQLite file."""

import asyncio
import json
import os
import threading

from tests.graphs import chain, siblings
from tests.waiting import PATIENCE, forever
from yaab.graph import SQLiteSaver

saver = SQLiteSaver(os.environ["STORE"])


def asgi():
    from fastapi import FastAPI
    from fastapi.responses import StreamingResponse

    api, charges, may_charge = FastAPI(), [], threading.Event()
    five = threading.Barrier(5, timeout=PATIENCE)

    def charge(ctx):
        ctx.emit("charging")
        assert may_charge.wait(PATIENCE)
        charges.append(ctx.thread_id)

    async def talk(state, ctx):
        ctx.emit("hello")
        if not state.get("is_brief"):
            await forever()

    meeting = chain(meet=lambda s: {"log": [five.wait()]}).compile(saver)
    payment = chain(pay=lambda s, ctx: ctx.once("pay", lambda: charge(ctx)), end=lambda s: None)
    payment, chat = payment.compile(saver), chain(talk=talk).compile(saver, multi_turn=True)

    @api.get("/meet/{thread_id}")
    async def meet(thread_id: str):
        return (await meeting.ainvoke({}, thread_id=thread_id)).state["log"][0]

    @api.get("/pay")
    async def pay():
        async def lines():
            try:
                async for event in payment.astream({}, thread_id="pay"):
                    yield f"{event.kind}\n"
            finally:
                charges.append("left")

        return StreamingResponse(lines())

    @api.get("/release")
    async def release():
        may_charge.set()

    @api.get("/charges")
    async def list_charges():
        return charges

    @api.get("/status/{thread_id}")
    async def status(thread_id: str):
        return (await payment.aget_state(thread_id)).status

    @api.get("/break")
    async def break_out():
        async for _ in chat.astream({}, thread_id="break"):
            break
        return (await chat.ainvoke({"is_brief": True}, thread_id="break")).status

    return api


arrived = []


async def _meet(state):
    """It ends only once five requests are in it."""
    arrived.append(None)
    while len(arrived) < 5:
        await asyncio.sleep(0.005)


def _has_loop(state, ctx):
    ctx.emit("looking")
    return {"log": [ctx.once("look", lambda: asyncio._get_running_loop() is not None)]}


_app = siblings(meet=_meet, a=_has_loop, then=siblings(b=_has_loop, c=_has_loop)).compile(saver)


def wsgi(environment, start_response):
    number = int(environment["PATH_INFO"][1:])
    options = {"thread_id": number, "max_concurrency": 2 if number > 2 else None}
    result = list(_app.stream({}, **options))[-1].data if number % 2 else _app.invoke({}, **options)
    start_response("200 OK", [])
    return [json.dumps(result.state["log"]).encode()]

"""The desk's two graphs. A refund has a thread of its own, so the chat goes on while it waits."""

import operator
import os
from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel
from services import AskForRefund, Model, StandInBank

from yaab.graph import END, GraphContext, RemoteRetryPolicy, StateGraph, open_saver

DAY = timedelta(days=1)

keys = [bytes.fromhex(key) for key in os.environ.get("YAAB_KEYS", "").split(",") if key]
saver = open_saver(os.environ.get("DESK_STORE", "support_desk.db"), keys=keys or None)


class Refund(BaseModel):
    customer: str
    euros: int
    status: str = "with a manager"
    payment: str | None = None


def approve(refund: Refund, ctx: GraphContext) -> dict[str, Any]:
    question = {"customer": refund.customer, "euros": refund.euros}
    ok = ctx.interrupt(question, key="approve", timeout=DAY, default=None)
    if ok is None:
        reminder = {**question, "is_reminder": True}
        ok = ctx.interrupt(reminder, key="approve", timeout=2 * DAY, default=False)
    return {"status": "being paid" if ok else "rejected"}


async def pay(refund: Refund, ctx: GraphContext[StandInBank]) -> dict[str, Any]:
    # After a crash this runs again with the same key, so the bank does not pay twice.
    payment = await ctx.deps.pay(refund.euros, key=ctx.idempotency_key)
    return {"status": "waiting for the bank", "payment": payment}


def confirm(refund: Refund, ctx: GraphContext) -> dict[str, Any]:
    outcome = ctx.receive("payment")  # The webhook, which may have come already.
    return {"status": "paid" if outcome == "settled" else "bounced"}


refunds = (
    StateGraph(Refund)
    .add_node(approve)
    .add_node(pay, retry=RemoteRetryPolicy())
    .add_node(confirm)
    .set_entry_point("approve")
    .add_conditional_edges("approve", lambda refund: END if refund.status == "rejected" else "pay")
    .add_edge("pay", "confirm")
    .compile(saver, name="refund")
)


class Chat(BaseModel):
    customer: str
    messages: Annotated[list[dict[str, str]], operator.add] = []
    #: What the last reply asked to refund.
    euros: int = 0


async def reply(chat: Chat, ctx: GraphContext[Model]) -> dict[str, Any]:
    text, euros = "", 0
    async for part in ctx.deps(chat.messages[-20:]):
        if isinstance(part, AskForRefund):
            euros = part.euros
        else:
            ctx.emit(part)
            text += part
    return {"messages": [{"role": "assistant", "content": text}] if text else [], "euros": euros}


async def file_refund(chat: Chat, ctx: GraphContext) -> dict[str, Any]:
    await refunds.asubmit(
        {"customer": chat.customer, "euros": chat.euros},
        key=ctx.idempotency_key,
        labels={"customer": chat.customer, "kind": "refund"},
    )
    notice = f"I have asked a manager to refund {chat.euros} EUR."
    return {"messages": [{"role": "assistant", "content": notice}]}


chats = (
    StateGraph(Chat)
    .add_node(reply, retry=RemoteRetryPolicy())
    .add_node(file_refund)
    .set_entry_point("reply")
    .add_conditional_edges("reply", lambda chat: "file_refund" if chat.euros else END)
    .compile(saver, name="chat", multi_turn=True)
)

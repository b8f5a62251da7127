"""Correct programs. Neither checker may object to a line."""

from functools import partial
from typing import Any, Literal, assert_type

from tests.checkers.programs.shop import Amount, Bank, CentralBank, Chat, Job, Order, Page
from yaab.graph import (
    END,
    START,
    Channel,
    Command,
    CompiledGraph,
    GraphContext,
    MemorySaver,
    RemoteRetryPolicy,
    RetryJitter,
    RetryPolicy,
    Send,
    SQLiteSaver,
    StateGraph,
)


def partial_update(order: Order) -> dict[str, int]:
    return {"amount": 1}


def part_of_the_state(order: Amount) -> Amount:
    return order


def pay(order: Order, ctx: GraphContext[Bank]) -> None:
    assert_type(ctx.deps, Bank)
    assert_type(ctx.once("pay", lambda: ctx.deps.pay(order["amount"])), str)


async def any_deps(order: Order, ctx: GraphContext) -> Command:
    return Command(update=order, goto=END)


def listed(order: Order) -> Command[Literal["pay"]]:
    return Command(goto="pay")


def by_name(order: Order, retries: int = 3, *, ctx: GraphContext[Bank]) -> Order | None:
    return None


def plain(state: dict[str, Any]) -> dict[str, Any]:
    return state


def unannotated(state, ctx):  # type: ignore[no-untyped-def]
    return {"amount": 1}


def word(text: str, ctx: GraphContext[Bank]) -> Amount:
    return {"amount": len(text)}


def page(page: Page, ctx: GraphContext[Bank]) -> Amount:
    return {"amount": len(page["text"])}


class Runnable:
    def invoke(self, given: Any, config: Any = None) -> Any:
        return None


class Agent:
    async def __call__(self, order: Order) -> None:
        return None

    def route(self, order: Order) -> list[Send]:
        return [Send("word", item) for item in order["items"]]


graph = StateGraph[Order, CentralBank](Order)
graph.add_node(partial_update).add_node(part_of_the_state).add_node(pay).add_node(any_deps)
graph.add_node(listed).add_node(by_name).add_node(plain).add_node(unannotated)
graph.add_node("partial", partial(by_name, retries=1))
graph.add_node("one", lambda order: {"amount": order["amount"] + 1})
graph.add_node("two", lambda order, ctx: {"amount": ctx.interrupt(order["amount"])})
graph.add_node("three", lambda order, n=3: None, on_error=lambda order, error: {"amount": 0})
graph.add_node(word).add_node(Send.target(page))
graph.add_node("upper", Send.target(lambda item: {"items": [item.upper()]}))
graph.add_node("length", lambda item: {"amount": len(item)}, defer=True)
graph.add_node("retried", pay, retry=RetryPolicy(retry_on=OSError, jitter=RetryJitter.FULL))
graph.add_node("remote", pay, retry=RemoteRetryPolicy(recoverable_statuses={429: []}))
graph.add_node(Runnable()).add_node(Agent())
graph.add_conditional_edges(START, Agent().route)
graph.add_conditional_edges("one", lambda order: END if order["amount"] else "two")
graph.add_conditional_edges("two", Runnable()).add_conditional_edges("plain", plain)


def talk(chat: Chat) -> Chat:
    return chat


def work(job: Job) -> Job:
    return job


chat = StateGraph(Chat).add_node(talk).add_node("n", lambda chat: {"turns": chat.turns + 1})
job = StateGraph[Job](Job).add_node(work).set_entry_point("work")
graph.add_node("chat", chat.set_entry_point("talk")).add_node("job", job.compile())
loose = StateGraph(channels={"log": Channel("append")})
loose.add_node(talk).add_node(page).add_node("n", lambda state: {"log": state["log"]})
StateGraph(dict).add_node(plain)
declared: StateGraph[Order, Bank] = StateGraph(Order)
bare: StateGraph = declared.add_node(pay)

assert_type(graph.compile().checkpointer, MemorySaver)


def serve(saver: SQLiteSaver) -> CompiledGraph:
    app = graph.compile(saver)
    assert_type(app.checkpointer, SQLiteSaver)
    app.invoke({"amount": 1}, deps=CentralBank())
    app.stream(thread_id="t", deps=CentralBank())
    return app


pay({"amount": 1, "items": []}, GraphContext("t", Bank()))
assert_type(GraphContext[Bank]("t", Bank()).deps, Bank)

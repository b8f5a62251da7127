"""Both checkers must reject each line that is marked, and no other."""

from tests.checkers.programs.shop import Bank, Chat, Job, Mailer, Order, Page
from yaab.graph import GraphContext, MemorySaver, Send, StateGraph


def other_keys(page: Page) -> None: ...
def other_model(chat: Chat, ctx: GraphContext[Bank]) -> None: ...
async def other_dataclass(job: Job) -> None: ...
def other_deps(order: Order, ctx: GraphContext[Mailer]) -> None: ...
def other_deps_by_name(order: Order, *, ctx: GraphContext[Mailer]) -> None: ...
def other_deps_of_a_target(page: Page, ctx: GraphContext[Mailer]) -> None: ...
def no_context(order: Order, amount: int) -> None: ...
def no_state() -> None: ...


def number(order: Order) -> int:
    return 1


async def text(order: Order) -> str:
    return "done"


def pay(order: Order, ctx: GraphContext[Bank]) -> None:
    ctx.deps.pay("all")  # wrong


graph = StateGraph[Order, Bank](Order)
graph.add_node("a", other_keys)  # wrong
graph.add_node(other_keys)  # wrong
graph.add_node("a", other_model)  # wrong
graph.add_node("a", other_dataclass)  # wrong
graph.add_node("a", other_deps)  # wrong
graph.add_node("a", other_deps_by_name)  # wrong
graph.add_node("a", Send.target(other_deps_of_a_target))  # wrong
graph.add_node("a", no_context)  # wrong
graph.add_node("a", no_state)  # wrong
graph.add_node("a", number)  # wrong
graph.add_node("a", text)  # wrong
graph.add_node("a", lambda order: [1])  # wrong
graph.add_node("a", pay, on_error=lambda order, error: "failed")  # wrong
graph.add_conditional_edges("a", other_keys)  # wrong
graph.add_node(pay).set_entry_point("pay").add_node(other_keys)  # wrong

StateGraph(Chat).add_node(other_dataclass)  # wrong
StateGraph[Chat](Chat).add_node(pay)  # wrong
StateGraph[Chat](Job)  # wrong
StateGraph().add_node(number)  # wrong

app = graph.compile(MemorySaver())
app.invoke(deps=Mailer())  # wrong
app.stream(deps=Mailer())  # wrong
app.checkpointer.threads(limit="all")  # wrong
graph.compile("threads.db")  # wrong

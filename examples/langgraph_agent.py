"""A LangChain agent as one node. Its approval gets a deadline, and its run outlasts a kill."""

import time
from datetime import timedelta
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from yaab.graph import START, SQLiteSaver, StateGraph, add_messages
from yaab.langgraph import as_node


def reply_to(message: BaseMessage) -> AIMessage:
    if message.type == "tool":
        return AIMessage(f"Done: {message.text}")
    call = {"name": "refund", "args": {"amount": 20}, "id": "call_1"}
    return AIMessage("I will refund that.", tool_calls=[call])


class Model(BaseChatModel):
    """Stands in for a language model, such as ChatOpenAI()."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=reply_to(messages[-1]))])


def refund(amount: int) -> str:
    """Give a customer some money back."""
    time.sleep(0.3)
    return f"refunded {amount} EUR"


agent = create_agent(Model(), [refund], middleware=[HumanInTheLoopMiddleware({"refund": True})])


class Ticket(TypedDict):
    messages: Annotated[list[Any], add_messages]
    note: str


def decide_all(request: dict[str, Any], decision: str = "reject") -> dict[str, Any]:
    return {"decisions": [{"type": decision} for _ in request["action_requests"]]}


app = (
    StateGraph(Ticket)
    .add_node("agent", as_node(agent, answer_within=timedelta(days=3), default_answer=decide_all))
    .add_node("file", lambda ticket: {"note": f"filed {len(ticket['messages'])} messages"})
    .add_edge(START, "agent")
    .add_edge("agent", "file")
    .compile(SQLiteSaver("langgraph_agent.db"), name="tickets")
)

if __name__ == "__main__":
    # The same inputs again pick the ticket up where it stopped.
    call: dict[str, Any] = {"inputs": {"messages": [{"role": "user", "content": "Charged twice!"}]}}
    while call:
        for event in app.stream(thread_id="ticket", **call):
            if event.kind == "custom":
                print(f"{event.node}: {event.data}")
        result, call = event.data, {}
        for question in result.interrupts:
            print("approving", question.value["action_requests"][0]["args"])
            call = {"answers": {question.id: decide_all(question.value, "approve")}}
    print(result.state["note"])

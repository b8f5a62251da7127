"""A supervisor gives a ticket to specialists, which hand it to each other or back."""

import operator
from typing import Annotated, Literal, TypedDict

from yaab.graph import END, START, Command, SQLiteSaver, StateGraph

Specialist = Literal["support", "billing"]


class Ticket(TypedDict):
    text: str
    notes: Annotated[list[str], operator.add]


class Case(Ticket):
    """A specialist's state. The supervisor never sees its findings."""

    findings: str


def model(role: str, text: str, notes: list[str]) -> str:
    """Stands in for a language model. It says who should have the ticket next."""
    if role == "supervisor":
        return "nobody" if notes else "support"
    return "billing" if role == "support" and "charged" in text else "supervisor"


def look_into(role: Specialist) -> str:
    return {"support": "reset the password", "billing": "reversed the second charge"}[role]


def specialist(role: Specialist) -> StateGraph[Case]:
    def investigate(case: Case) -> dict[str, str]:
        return {"findings": look_into(role)}

    def hand_off(case: Case) -> Command:
        return Command(
            update={"notes": [f"{role} {case['findings']}"]},
            goto=model(role, case["text"], case["notes"]),
            graph=Command.PARENT,
        )

    graph = StateGraph(Case).add_node(investigate).add_node(hand_off)
    return graph.add_edge(START, "investigate").add_edge("investigate", "hand_off")


def supervisor(ticket: Ticket) -> Command:
    choice = model("supervisor", ticket["text"], ticket["notes"])
    if choice == "nobody":
        return Command(update={"notes": ["supervisor closed the ticket"]}, goto=END)
    return Command(update={"notes": [f"supervisor chose {choice}"]}, goto=choice)


app = (
    StateGraph(Ticket)
    .add_node(supervisor)
    .add_node("support", specialist("support"))
    .add_node("billing", specialist("billing"))
    .add_edge(START, "supervisor")
    .compile(SQLiteSaver("supervisor.db"))
)

if __name__ == "__main__":
    # While the run is unfinished, the same inputs pick it up where it stopped.
    result = app.invoke({"text": "I cannot log in, and was charged twice."}, thread_id="ticket")
    print(*result.state["notes"], sep="\n")

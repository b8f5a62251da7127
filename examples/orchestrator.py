"""An orchestrator plans a report, workers write its sections at once, and weak ones are redone."""

import asyncio
import operator
from typing import Annotated, Any

from pydantic import BaseModel

from yaab.graph import START, Command, Send, SQLiteSaver, StateGraph


class Assignment(BaseModel):
    title: str
    feedback: str = ""


class Report(BaseModel):
    topic: str
    plan: list[str] = []
    sections: Annotated[dict[str, str], operator.or_] = {}
    text: str = ""


# These three stand in for a language model.
def outline(topic: str) -> list[str]:
    return [f"{part} of {topic}" for part in ("History", "Costs", "Future")]


def draft(title: str, feedback: str) -> str:
    return "high." if title.startswith("Costs") and not feedback else "three paragraphs."


def criticise(section: str) -> str:
    return "Say more." if len(section) < 10 else ""


async def plan(report: Report) -> Command:
    titles = outline(report.topic)
    return Command({"plan": titles}, [Send("write", Assignment(title=t)) for t in titles])


async def write(assignment: Assignment) -> dict[str, Any]:
    await asyncio.sleep(0.05)
    return {"sections": {assignment.title: draft(assignment.title, assignment.feedback)}}


async def review(report: Report) -> Command:
    again = [
        Send("write", Assignment(title=title, feedback=feedback))
        for title in report.plan
        if (feedback := criticise(report.sections[title]))
    ]
    return Command(goto=again or "assemble")


async def assemble(report: Report) -> dict[str, Any]:
    return {"text": "\n".join(f"{title}: {report.sections[title]}" for title in report.plan)}


app = (
    StateGraph(Report)
    .add_node(plan)
    .add_node(Send.target(write))
    .add_node(review)
    .add_node(assemble)
    .add_edge(START, "plan")
    .add_edge("write", "review")
    .compile(SQLiteSaver("orchestrator.db"), max_concurrency=8)
)

if __name__ == "__main__":
    # While the run is unfinished, the same inputs pick it up where it stopped.
    result = asyncio.run(app.ainvoke({"topic": "rail"}, thread_id="report"))
    print(result.state["text"])

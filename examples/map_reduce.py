"""Summarises 200 documents, 8 at a time. Kill it, and the next run does only what is left."""

import operator
import time
from typing import Annotated, TypedDict

from tqdm import tqdm

from yaab.graph import START, GraphContext, RetryPolicy, Send, SQLiteSaver, StateGraph

DOCUMENTS = range(200)


class Job(TypedDict, total=False):
    summaries: Annotated[list[str], operator.add]
    failed: Annotated[list[int], operator.add]
    report: str


def model(document: int, attempt: int) -> str:
    """Stands in for a language model that is sometimes overloaded, and never copes with 13."""
    time.sleep(0.05)
    if document == 13 or (document % 50 == 20 and attempt == 1):
        raise ConnectionError("overloaded")
    return f"summary of {document}"


def summarise(document: int, ctx: GraphContext) -> Job:
    return {"summaries": [model(document, ctx.attempt)]}


def give_up(document: int, error: Exception) -> Job:
    return {"failed": [document]}


def report(job: Job) -> Job:
    return {"report": f"{len(job['summaries'])} summaries; failed: {job['failed']}"}


app = (
    StateGraph(Job)
    .add_node("summarise", summarise, retry=RetryPolicy(backoff=0.05), on_error=give_up)
    .add_node("report", report, defer=True)
    .add_conditional_edges(START, lambda job: [Send("summarise", d) for d in DOCUMENTS])
    .add_edge("summarise", "report")
    .compile(SQLiteSaver("map_reduce.db"))
)

if __name__ == "__main__":
    done = 0
    for newest in app.history("job", limit=1):
        done = len(DOCUMENTS) - newest.next.count("summarise")
    with tqdm(total=len(DOCUMENTS), initial=done) as progress:
        # With no inputs, this starts the job or picks it up where it stopped.
        for event in app.stream(thread_id="job", max_concurrency=8, kinds=["update"]):
            if event.node == "summarise":
                progress.update()
    print(app.get_state("job").state["report"])

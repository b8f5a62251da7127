"""Pauses and resumes a thread on each saver.

It runs where only the wheel is installed. Arguments: a Postgres DSN, then Redis URLs.
"""

import sys
import tempfile
from pathlib import Path
from uuid import uuid4

from yaab.graph import END, START, MemorySaver, PostgresSaver, RedisSaver, SQLiteSaver, StateGraph


def pause_and_resume(saver):
    graph = StateGraph().add_node("ask", lambda state, ctx: {"answer": ctx.interrupt("well?")})
    app = graph.add_edge(START, "ask").add_edge("ask", END).compile(saver, engine="native")
    thread_id = uuid4().hex
    with saver:
        assert app.invoke({"n": 1}, thread_id=thread_id).interrupt_value == "well?"
        assert app.invoke(thread_id=thread_id, resume="yes").state == {"n": 1, "answer": "yes"}


if __name__ == "__main__":
    dsn, *urls = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        pause_and_resume(MemorySaver())
        pause_and_resume(SQLiteSaver(Path(folder, "threads.db")))
        pause_and_resume(PostgresSaver(dsn, table=f"t{uuid4().hex}"))
        for url in urls:
            pause_and_resume(RedisSaver(url))

"""A payment waits for approval, its process is killed, and a new process finishes it."""

import os
import signal
import subprocess
import sys
import tempfile
from typing import Any

from yaab.graph import END, START, Channel, CompiledGraph, GraphContext, SQLiteSaver, StateGraph

State = dict[str, Any]


def draft(state: State) -> State:
    return {"log": f"drafted by process {os.getpid()}"}


def approve(state: State, ctx: GraphContext) -> State:
    return {"approved": ctx.interrupt(f"Pay {state['amount']} EUR?")}


def pay(state: State) -> State:
    return {"log": f"paid by process {os.getpid()}"}


def build(path: str) -> CompiledGraph:
    return (
        StateGraph(channels={"log": Channel("append")})
        .add_node("draft", draft)
        .add_node("approve", approve)
        .add_node("pay", pay)
        .add_edge(START, "draft")
        .add_edge("draft", "approve")
        .add_conditional_edges("approve", lambda state: "pay" if state["approved"] else END)
        .compile(SQLiteSaver(path))
    )


def ask_and_die(path: str) -> None:
    app = build(path)
    print(f"engine: {app.engine}")
    result = app.invoke({"amount": 100}, thread_id="invoice-7")
    print(f"paused: {result.interrupt_value}", flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "demo.db")
        first = subprocess.run([sys.executable, __file__, path], check=False)
        if first.returncode != -signal.SIGKILL:
            sys.exit("the first process failed")
        print("killed: SIGKILL")
        result = build(path).invoke(thread_id="invoice-7", resume=True)
        print(f"done:   {', '.join(result.state['log'])}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        ask_and_die(sys.argv[1])
    else:
        main()

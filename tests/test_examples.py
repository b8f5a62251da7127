"""Each example runs as a process, is killed in the middle, and is run again."""

import inspect
import io
import os
import runpy
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from tests.processes import ledger, spawn
from tests.waiting import PATIENCE, until
from yaab.graph import SQLiteSaver

__all__ = ["ledger", "spawn"]

EXAMPLES = Path(__file__).parent.parent / "examples"


def run_watched(parent, name, folder, ledger, typed, hang_at):
    """Run an example as it is, listing the calls of its functions. Returns what it printed."""
    path = str(EXAMPLES / name)

    def watch(frame, event, _):
        code = frame.f_code
        if (
            event == "call"
            and code.co_filename == path
            and not inspect.CO_GENERATOR & code.co_flags
        ):
            call = f"{code.co_name} {frame.f_locals.get('document', '')}".strip()
            ledger.add(call)
            if call in hang_at:
                threading.Event().wait()

    os.chdir(folder)
    sys.stdin, sys.stdout, sys.stderr = io.StringIO(typed), io.StringIO(), io.StringIO()
    threading.setprofile(watch)
    sys.setprofile(watch)
    runpy.run_path(path, run_name="__main__")
    return [line.strip() for line in sys.stdout.getvalue().splitlines()], sys.stderr.getvalue()


@pytest.fixture
def start(spawn, tmp_path, ledger):
    return lambda name, typed="", hang_at=(): spawn(
        run_watched, name, tmp_path, ledger, typed, hang_at
    )


def kill(child):
    child.signal(signal.SIGKILL)
    assert child.exit_code() == -signal.SIGKILL


def calls(ledger, *names):
    return [ledger.counts()[name] for name in names]


def test_the_chat_refunds_once_and_remembers_a_window(start, ledger):
    printed, _ = start("chat.py", "refund 5\nno\nrefund 20\n").hear()
    assert printed == [
        "How can I help?",
        "Refunding 5",
        "Refund 5 EUR? (yes/no)",
        "I read 4 messages. The last was: declined",
        "Refunding 20",
        "Refund 20 EUR? (yes/no)",
    ]
    assert calls(ledger, "refund") == [0]

    child = start("chat.py", "yes\n", hang_at=["mail"])
    until(lambda: ledger.counts()["mail"])
    kill(child)

    printed, _ = start("chat.py", "thanks\n").hear()
    assert printed == [
        "I read 6 messages. The last was: mailed the receipt for 20 EUR",
        "I read 6 messages. The last was: thanks",
    ]
    assert calls(ledger, "agent", "refund", "mail") == [6, 1, 2]


def finished_in(snapshot):
    return sum("updates" in task for task in snapshot.get("tasks", {}).values())


def test_the_map_reduce_repeats_only_the_documents_in_flight(start, ledger, tmp_path):
    in_flight = [f"model {document}" for document in range(100, 108)]
    child = start("map_reduce.py", hang_at=in_flight)
    until(lambda: all(calls(ledger, *in_flight)))
    with SQLiteSaver(tmp_path / "map_reduce.db") as saver:
        until(lambda: finished_in(saver.get("job")[1]) == 100)
    kill(child)

    printed, progress = start("map_reduce.py").hear()
    assert printed == ["199 summaries; failed: [13]"]
    assert "100/200" in progress.split("\r")[1]
    assert "200/200" in progress.split("\r")[-1]
    documents = [f"model {document}" for document in range(200)]
    retries = ["model 13", "model 13", "model 20", "model 70", "model 120", "model 170"]
    expected = Counter([*documents, *retries, *in_flight])
    assert calls(ledger, *documents) == list(expected.values())
    assert calls(ledger, "give_up 13", "report") == [1, 1]


def test_the_approvals_and_the_edit_outlast_a_kill(start, ledger):
    child = start("approval.py", hang_at=["pay"])
    until(lambda: ledger.counts()["pay"])
    kill(child)
    assert calls(ledger, "draft", "approver") == [1, 4]

    printed, _ = start("approval.py").hear()
    assert printed == ["order: paid 800 EUR", "had review/legal said no: refused"]
    assert calls(ledger, "draft", "approver", "pay") == [1, 5, 2]


def kill_at(function, start, ledger, name):
    child = start(name, hang_at=[function])
    until(lambda: ledger.counts()[function])
    kill(child)


def test_the_tools_ask_together_and_the_approved_refund_is_paid_once(start, ledger):
    kill_at("mail", start, ledger, "tool_agent.py")
    assert calls(ledger, "model", "bank") == [1, 1]

    printed, _ = start("tool_agent.py").hear()
    assert printed == [
        "A1 arrived broken; refunded 20 EUR for A1, and mailed the receipt; "
        "the refund for B2 was declined"
    ]
    assert calls(ledger, "model", "bank", "mail") == [2, 1, 2]


def test_the_specialists_hand_the_ticket_on_after_a_kill(start, ledger):
    kill_at("hand_off", start, ledger, "supervisor.py")
    printed, _ = start("supervisor.py").hear()
    assert printed == [
        "supervisor chose support",
        "support reset the password",
        "billing reversed the second charge",
        "supervisor closed the ticket",
    ]
    assert calls(ledger, "supervisor", "look_into", "hand_off") == [2, 2, 3]


def test_the_orchestrator_has_only_the_weak_section_written_again(start, ledger):
    kill_at("review", start, ledger, "orchestrator.py")
    printed, _ = start("orchestrator.py").hear()
    parts = "History", "Costs", "Future"
    assert printed == [f"{part} of rail: three paragraphs." for part in parts]
    assert calls(ledger, "outline", "draft") == [1, 4]


def test_the_langgraph_agent_is_not_asked_again_after_a_kill_in_its_tool(start, ledger):
    kill_at("refund", start, ledger, "langgraph_agent.py")
    printed, _ = start("langgraph_agent.py").hear()
    assert printed == ["agent: Done: refunded 20 EUR", "filed 4 messages"]
    assert calls(ledger, "reply_to", "refund") == [2, 2]


def test_the_demo_is_finished_by_another_process():
    command = [sys.executable, EXAMPLES / "demo.py"]
    printed = subprocess.check_output(command, text=True, timeout=PATIENCE)
    engine, paused, killed, done = printed.splitlines()
    assert (engine, paused, killed) == ("engine: native", "paused: Pay 100 EUR?", "killed: SIGKILL")
    drafted_by, paid_by = (entry.split()[-1] for entry in done.split(","))
    assert drafted_by != paid_by

"""Takes a stored thread to its end, and writes down all that can be seen, a line at a time."""

import json
import re
from dataclasses import replace
from pathlib import Path

from tests.golden.release.threads import Caller

#: A dump of each store, transcripts.json and particulars.json.
ARCHIVE = Path(__file__).with_name("recorded.zip")
#: What differs from store to store: ids of questions and of notes, idempotency keys, and times.
_PARTICULAR = re.compile(r"\b[0-9a-f]{32}\b|(?<![.\d])\b[0-9a-f]{16}\b|\d{4}-\d\d-\d\dT[\d:.+]+")
_QUESTION_ID = re.compile(r"(?<=\(')[0-9a-f]{16}(?=', )")


def transcript(thread, saver, engine):
    caller = Caller(thread, saver, engine)
    app, lines = caller.app, []

    def note(result):
        lines.extend(f"  {entry}" for entry in caller.world.log)
        caller.world.log.clear()
        lines.append(f"result: steps {result.steps}, retries {result.retries}, {_seen(result)}")
        return result

    [listed] = [info for info in saver.threads(limit=1000) if info.thread_id == thread.id]
    lines.append(f"listed: {listed.status} at step {listed.step}")
    stored = list(app.history(thread.id))
    assert stored[0] == app.get_state(thread.id)
    if listed.status == stored[0].status == "abandoned":  # The release said that only in listings.
        stored[0] = replace(stored[0], status="running")
    lines += [f"stored {past.created_at.isoformat()}: {_step(past)}" for past in reversed(stored)]
    known = "\n".join(lines)

    result = note(caller.recover() if thread.is_recovered else caller.call())
    while result.interrupted:
        result = note(caller.answer(slice(-1, None)))

    history = list(app.history(thread.id))
    assert history == [app.get_state(thread.id, past.step) for past in history]
    # A step shows the progress of its subgraphs only while it is the newest.
    history, stored = ([replace(past, subgraphs=[]) for past in it] for it in (history, stored))
    lines += [f"new or changed: {_step(past)}" for past in reversed(history) if past not in stored]
    if thread.multi_turn:
        # A new run has ids and keys of its own.
        result = caller.call({"chat": [{"id": "last", "text": "bye"}]})
        lines.append(f"next turn: steps {result.steps}, {sorted(result.state.items())}")
    return _numbering_new_ids(lines, known) if thread.gets_new_ids else lines


def numbering_new_questions(lines):
    """A question that is opened after the upgrade gets a random id. Stored ones keep theirs."""
    known = "\n".join(line for line in lines if line.startswith("stored "))
    return _numbering_new_ids(lines, known, _QUESTION_ID)


def _numbering_new_ids(lines, known, pattern=_PARTICULAR):
    numbers = {}

    def number(match):
        if match[0] in known:
            return match[0]
        return f"<new {numbers.setdefault(match[0], len(numbers))}>"

    return [pattern.sub(number, line) for line in lines]


def _seen(view):
    questions = [(question.id, question.node, question.value) for question in view.interrupts]
    return f"asks {questions}, state {sorted(view.state.items())}"


def _step(past):
    return f"step {past.step} {past.status}, next {past.next}, error {past.error!r}, {_seen(past)}"


def split(lines):
    """The lines with <0>, <1> and so on for what is particular to a store, and those values."""
    numbers = {}

    def placeholder(match):
        return f"<{numbers.setdefault(match[0], len(numbers))}>"

    return [_PARTICULAR.sub(placeholder, line) for line in lines], list(numbers)


def recorded(folder, kind):
    """Each thread's transcript, as the released code gave it on this kind of store."""
    particulars = json.loads((folder / "particulars.json").read_text())[kind]
    transcripts = json.loads((folder / "transcripts.json").read_text())
    return {name: _filled(lines, particulars[name].split()) for name, lines in transcripts.items()}


def _filled(lines, values):
    return [re.sub(r"<(\d+)>", lambda match: values[int(match[1])], line) for line in lines]

"""The oracle's `update_state`, for one key."""

from tests.oracle.reducers import DELETE, Unspecified, fold, reducer_of, reduces
from tests.oracle.world import Replace


def edit(run, key, update):
    """The edit reaches paused subgraphs, and wins over writes that have yet to be folded."""
    run.state = fold(run.graph.channels, run.state, [(key, _own_part(run, key, update))])
    for task in run.tasks:
        if task.subgraph:
            _edit_subgraph(run, task, key, update)
        elif task.writes:
            task.writes = _outranked(run, task.writes, key, update)


def loosen_questions(task):
    """Its only open question may be worded anew. Whoever has answered did not know of the edit."""
    opened = [question for question in task.asked if question.is_open]
    for question in task.asked:
        question.is_loose = question.is_open and (question.is_loose or len(opened) == 1)


def _own_part(run, key, update):
    """A message that only a subgraph has so far is edited there, and comes out with it."""
    if _replaces(run, key, update) or reducer_of(run.graph.channels, key) != "add_messages":
        return update
    elsewhere = _ids_in_subgraphs(run, key) - {it["id"] for it in run.state.get(key, [])}
    return [message for message in update if message["id"] not in elsewhere]


def _ids_in_subgraphs(run, key):
    ids = set()
    for child in (task.subgraph for task in run.tasks if task.subgraph and not task.arg):
        ids |= {it["id"] for it in child.state.get(key, [])} | _ids_in_subgraphs(child, key)
    return ids


def _edit_subgraph(run, task, key, update):
    child = task.subgraph
    pending = [inner.writes + inner.finished_writes() for inner in child.under_way()]
    pending += [task.carried for inner in child.under_way() for task in inner.handoffs()]
    has_written = any(name == key for writes in pending for name, _ in writes)
    if task.arg:
        if has_written:
            raise Unspecified("whether an edit wins over a Send's unfinished subgraph")
        return
    if reducer_of(child.graph.channels, key) != reducer_of(run.graph.channels, key):
        raise Unspecified("an edit of a key that a subgraph reduces otherwise than its parent")
    edit(child, key, update)
    if _replaces(run, key, update):
        child.writes = _outranked(run, child.writes, key, update)
        for inner in child.handoffs():
            inner.carried = _outranked(run, inner.carried, key, update)
    elif has_written and not child.is_alone():
        raise Unspecified("the order of an edit, a subgraph's writes and its siblings'")
    elif has_written:
        # The edit comes after the writes so far, as it does in a graph alone.
        child.writes.append((key, Replace(child.state[key])))


def _replaces(run, key, update):
    return isinstance(update, Replace) or not reduces(run.graph.channels, key)


def _outranked(run, writes, key, update):
    if _replaces(run, key, update):
        return [(name, write) for name, write in writes if name != key]
    for write in (write for name, write in writes if name == key):
        if write == DELETE or isinstance(write, Replace):
            raise Unspecified("how an addition wins over an Overwrite")
        if reducer_of(run.graph.channels, key) == "add_messages":
            raise Unspecified("where a message goes that both a sibling and an edit wrote")
    return writes

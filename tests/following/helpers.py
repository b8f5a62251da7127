from tests.graphs import Boom
from tests.waiting import PATIENCE


def says(*tokens, name=None):
    def node(state, ctx):
        for token in tokens:
            ctx.emit(token)
        return {"log": [name or tokens[0]]}

    return node


def stumbles(token):
    def node(state, ctx):
        ctx.emit(f"{token}{ctx.attempt}")
        if ctx.attempt == 1:
            raise Boom("once")
        return {"log": [token]}

    return node


def brief(events):
    """Each event's kind and node, with the data of tokens."""
    return [e.data if e.kind == "custom" else f"{e.kind} {e.node or ''}".strip() for e in events]


def page_of(events):
    """By task, the tokens that a page would show at the end."""
    tokens = {}
    for event in events:
        if event.kind == "custom":
            tokens.setdefault(event.task, []).append(event.data)
        elif event.kind == "reset":
            del tokens[event.task]
    return tokens


def with_cursors(events):
    return [(event.cursor, event.task, *event) for event in events]


def finished(app, inputs=None, **options):
    """The thread id of a run that a worker has taken to its end or to a question."""
    with app.worker(**options):
        run = app.submit(inputs or {})
        run.result(PATIENCE)
    return run.thread_id


def chunks(app, thread_id, log=0):
    from yaab._storage.event_store import Page

    return app.runtime.storage.events.read(Page(thread_id, log, 1)).block(None)

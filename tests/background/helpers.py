from datetime import timedelta

from tests.waiting import PATIENCE, until

DAY = timedelta(days=1)


def let_pass(app, time):
    """Moves the clock of the graph's store, as this saver sees it."""
    app.runtime.storage.clock.advance(time // timedelta(milliseconds=1))


def reaches(app, thread_id, status):
    until(lambda: app.get_state(thread_id).status == status)
    return app.get_state(thread_id)


def log_of(run):
    return run.result(PATIENCE).state["log"]


def letters(app, thread_id):
    return [entry.kind for entry in app.runtime.storage.mailbox.peek(thread_id).block(None).entries]


def receives(*topics, **options):
    return lambda state, ctx: {"log": [ctx.receive(topic, **options) for topic in topics]}


def naps(duration):
    def nap(state, ctx):
        ctx.sleep(duration)
        return {"log": ["awake"]}

    return nap

"""What must be true of the threads that the data of every format has."""

from tests.golden.orders import World, call
from tests.golden.values import EDITS, every_type
from tests.values.exact import exact

THREADS = [
    ("crashed in a send", "abandoned", 3),
    ("crashed in a subgraph", "abandoned", 3),
    ("done", "done", 6),
    ("done in python", "done", 6),
    ("edits", "done", 29),
    ("failed in a send", "failed", 3),
    ("failed in a subgraph", "failed", 3),
    ("paused", "paused", 2),
    ("pruned", "done", 3),
    ("question ids", "done", 0),
    ("values {é}", "done", 0),
]
FINAL_STATE = {
    "log": ["did plan", "did draft", "did book", "did notify", "did close", "did audit"],
    "parcels": [
        (1, "post", "did pack 1"),
        (2, "post", "did pack 2"),
        (3, "courier", "did pack 3"),
    ],
    "total": 100,
    "customer": "Zoë",
    "approvers": ["ann", "bob"],
}
# What is left to do. Nothing that had finished, or was guarded by `once`, is among it.
AFTER_A_SEND = ["label 3", "notify", "close", "audit"]
AFTER_THE_SUBGRAPH = ["approve", "pack 3", *AFTER_A_SEND]


def check_what_was_put(saver):
    assert exact(saver.get("values {é}")) == exact((0, every_type()))
    assert exact(saver.history("edits")) == exact(list(enumerate(EDITS)))
    assert exact(saver.history("pruned")) == exact([(2, EDITS[2]), (3, EDITS[3])])
    for thread_id in ("pruned", "new"):
        saver.put(thread_id, 4, EDITS[0])
        assert saver.get(thread_id) == (4, EDITS[0])


def check_finished_threads(app, recorded_on):
    for thread_id in ("done", "done in python"):
        history = list(app.history(thread_id))
        assert [(past.step, past.status, past.next) for past in history] == [
            (6, "done", []),
            (5, "running", ["audit"]),
            (4, "running", ["notify", "close"]),
            (3, "running", ["review", "pack"]),
            (2, "paused", ["review", "pack"]),
            (1, "paused", ["review", "pack"]),
            (0, "running", ["plan"]),
        ]
        assert history[0].state == FINAL_STATE
        assert history[-1].state == {"log": [], "parcels": [], "total": 1, "customer": "Zoë"}
        assert history[0].created_at.date() == recorded_on


def check_resuming(app, thread_id, effects, **options):
    world = World()
    result = call(app, thread_id, world, **options)
    assert (result.state, result.steps, world.effects) == (FINAL_STATE, 4, effects)
    stored = app.get_state(thread_id)
    assert (stored.status, stored.state) == ("done", FINAL_STATE)


def check_unfinished_threads(app):
    _, ids = app.checkpointer.get("question ids")
    assert [(q.id, q.node, q.value) for q in app.get_state("paused").interrupts] == [
        (ids["review/approve"], "review/approve", "second approver?"),
        (ids["pack"], "pack", {"carrier for": 3}),
    ]
    answers = {ids["review/approve"]: "bob", ids["pack"]: "courier"}
    check_resuming(app, "paused", AFTER_THE_SUBGRAPH, answers=answers)

    for where, effects in (("send", AFTER_A_SEND), ("subgraph", AFTER_THE_SUBGRAPH)):
        error = app.get_state(f"failed in a {where}").error
        assert error.startswith(f"RuntimeError: trouble in {where}")
        check_resuming(app, f"failed in a {where}", effects)
        check_resuming(app, f"crashed in a {where}", effects)


def frames_of(saver, thread_id):
    return saver.storage.read_whole(thread_id)[0]

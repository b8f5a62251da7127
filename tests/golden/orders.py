"""The graph whose threads are in the stored data. Its nodes and edges must stay as they are."""

from dataclasses import dataclass, field

from tests.processes import die
from yaab.graph import END, START, Channel, Command, Overwrite, Send, StateGraph


@dataclass
class World:
    """What the nodes did, and where they are to go wrong."""

    effects: list = field(default_factory=list)
    fails_in: str = ""
    crashes_in: str = ""

    def do(self, effect):
        self.effects.append(effect)
        return f"did {effect}"

    def reach(self, place):
        if place == self.crashes_in:
            die()
        if place == self.fails_in:
            raise RuntimeError(f"trouble in {place}")


def logged(name):
    return lambda state, ctx: {"log": [ctx.deps.do(name)]}


def guarded(ctx, effect):
    receipt, key = ctx.once("effect", lambda: (ctx.deps.do(effect), ctx.idempotency_key))
    assert key == ctx.idempotency_key
    return receipt


def pack(parcel, ctx):
    number = parcel["number"]
    carrier = ctx.interrupt({"carrier for": number}) if number == 3 else "post"
    receipt = guarded(ctx, f"pack {number}")
    if number == 3:
        ctx.deps.reach("send")
    update = {"parcels": [(number, carrier, receipt)]}
    ctx.deps.do(f"label {number}")
    return Command(update | {"total": Overwrite(100)}, goto="notify") if number == 2 else update


def approve(state, ctx):
    first = ctx.interrupt("first approver?")
    booked = guarded(ctx, "book")
    second = ctx.interrupt("second approver?")
    ctx.deps.reach("subgraph")
    ctx.deps.do("approve")
    return {"approvers": [first, second], "log": [booked]}


def route(state):
    return ["review", "audit", *(Send("pack", {"number": number}) for number in (1, 2, 3))]


def build(saver, engine):
    review = StateGraph(channels={"log": Channel("append", [])})
    review.add_node("draft", logged("draft")).add_node("approve", approve)
    review.add_edge(START, "draft").add_edge("draft", "approve").add_edge("approve", END)

    graph = StateGraph(
        channels={
            "log": Channel("append", []),
            "parcels": Channel("append", []),
            "total": Channel("add", 0),
        }
    )
    for name in ("plan", "notify", "close"):
        graph.add_node(name, logged(name))
    graph.add_node("audit", logged("audit"), defer=True)
    graph.add_node("review", review).add_node("pack", pack)
    graph.add_edge(START, "plan").add_conditional_edges("plan", route)
    graph.add_edge(["plan", "review"], "close").add_edge("close", END)
    return graph.compile(saver, engine=engine, name="orders")


def call(app, thread_id, world, inputs=None, **options):
    return app.invoke(inputs, thread_id=thread_id, deps=world, max_concurrency=1, **options)


def answer(app, thread_id, world, by_node):
    questions = app.get_state(thread_id).interrupts
    answers = {q.id: by_node[q.node] for q in questions if q.node in by_node}
    return call(app, thread_id, world, answers=answers)


LAST_ANSWERS = {"review/approve": "bob", "pack": "courier"}

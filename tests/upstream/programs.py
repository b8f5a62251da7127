"""Graphs that use only what upstream has, so that it and we can run the very same ones."""

from yaab.graph import END, START, Channel, RetryPolicy, StateGraph

TEXT = {"ключ": "naïve 日本語 🙂", "escapes": 'a"b\\c\n\0\u2028'}
NUMBERS = {"big": 2**70 + 1, "negative": -(2**64), "whole": 1.0, "tenth": 0.1}
NOT_FINITE = {"nan": float("nan"), "infinite": float("-inf")}
ODD_ID = "客户:{7} *"


def _graph(*edges, **nodes):
    graph = StateGraph(channels={"log": Channel("append")})
    for name, node in nodes.items():
        graph.add_node(name, node, retry=RetryPolicy(backoff=0))
    for source, target in edges:
        graph.add_edge(source, target)
    return graph


def _logs(entry):
    return lambda state: {"log": [entry]}


def _ask(state, ctx):
    answer = ctx.interrupt("ok?") if state.get("asks", True) else "unasked"
    return {"log": [answer], "answer": answer}


def _pay(state):
    return {"log": [f"paid {state.get('answer')}"]}


def approval(failures=0):
    left = [RuntimeError("try again")] * failures

    def draft(state):
        if left:
            raise left.pop()
        return {"log": ["draft"]}

    edges = (START, "draft"), ("draft", "ask"), ("ask", "pay"), ("pay", END)
    return _graph(*edges, draft=draft, ask=_ask, pay=_pay)


def siblings():
    edges = (START, "draft"), ("draft", "before"), ("draft", "ask"), ("draft", "after")
    return _graph(*edges, **{n: _logs(n) for n in ("draft", "before", "after")}, ask=_ask)


def diamond():
    """When `ask` pauses, upstream parks `pay` beside it, since `check` has finished."""
    edges = (START, "draft"), ("draft", "check"), ("draft", "ask"), ("check", "pay"), ("ask", "pay")
    return _graph(*edges, draft=_logs("draft"), check=_logs("check"), ask=_ask, pay=_pay)


def fill(saver):
    """Leave a thread of each kind. Returns the ids of those whose values could not be saved."""
    app = approval().compile(saver)
    for thread_id in ("paused", "done", "reused"):
        app.invoke({"run": 1}, thread_id=thread_id)
    for thread_id in ("done", "reused"):
        app.invoke(thread_id=thread_id, resume="yes")
    app.invoke({"run": 2}, thread_id="reused")
    approval(failures=2).compile(saver).invoke({}, thread_id="retried")
    siblings().compile(saver).invoke({}, thread_id="siblings")
    diamond().compile(saver).invoke({}, thread_id="diamond")
    for step in (9, 10, 100):
        saver.put("put", step, {"n": step})
    refused = []
    for thread_id, values in {ODD_ID: TEXT, "numbers": NUMBERS, "not finite": NOT_FINITE}.items():
        try:
            app.invoke(values, thread_id=thread_id)
        except ValueError:
            refused.append(thread_id)
    return refused

import pytest

from tests.graphs import Asks, Boom, Logs, chain, siblings, unwired
from tests.waiting import until
from yaab.graph import START, Send, SubgraphState


def test_the_subgraphs_under_way_are_shown_at_any_depth(engine, saver):
    inner = siblings(done=lambda state: {"draft": 2}, ask=Asks("ok?"))
    middle = chain(first=lambda state: {"plan": 1}, inner=inner)
    app = siblings(ended=chain(a=Logs("a")), middle=middle).compile(saver, engine=engine)
    app.invoke({}, thread_id="t")
    expected = [
        SubgraphState("middle", {"log": None, "plan": 1}, ["inner"]),
        SubgraphState("middle/inner", {"log": None, "plan": 1, "draft": 2}, ["ask"]),
    ]
    assert app.get_state("t").state == {"log": ["a"]}
    assert app.get_state("t").subgraphs == expected
    app.invoke(thread_id="t", resume="yes")
    assert app.get_state("t").subgraphs == []
    assert list(app.history("t"))[-1].subgraphs == expected


def test_each_send_has_its_own_and_an_edit_is_shown():
    graph = unwired(review=chain(ask=Asks("ok?"))).add_conditional_edges(
        START, lambda state: [Send("review", {"page": 1}), Send("review", {"page": 2}), "review"]
    )
    app = graph.compile()
    app.invoke({"page": 0}, thread_id="t")
    shown = app.update_state("t", {"page": 3}).subgraphs
    assert [(each.node, each.state["page"]) for each in shown] == [("review", n) for n in (1, 2, 3)]


def test_a_subgraph_that_is_running_or_has_failed_is_shown(saver):
    seen = []

    def look(state):
        until(lambda: [each.next for each in app.get_state("t").subgraphs] == [["look"]])
        seen.extend(app.get_state("t").subgraphs)
        raise Boom

    app = chain(child=chain(first=Logs("first"), look=look)).compile(saver)
    with pytest.raises(Boom):
        app.invoke({}, thread_id="t")
    assert seen == app.get_state("t").subgraphs
    assert seen == [SubgraphState("child", {"log": ["first"]}, ["look"])]

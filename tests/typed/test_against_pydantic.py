"""Random classes get random writes of every kind. The state is what pydantic makes of the data.

For more seeds than CI takes: YAAB_TYPED_SEEDS=5000 pytest tests/typed/test_against_pydantic.py
"""

import dataclasses
import os
from copy import deepcopy
from random import Random

import pytest
from pydantic import BaseModel

from tests.typed.random_models import Maker, made_by_pydantic, spelled
from tests.workflows.shapes import typed
from yaab.graph import START, Command, Overwrite, Send, StateGraph

SEEDS = int(os.environ.get("YAAB_TYPED_SEEDS", "120"))
GROUPS = 12
IN_A_NODE = ["dict", "command", "overwrite", "in place", "instance", "copy"]
PLACES = ["alone", "alone", "subgraph", "nested subgraph", "send", "beside a pause"]


def pause(state, ctx):
    ctx.interrupt("?")


class Trial:
    """One class and one chat. `data` is all that has been written, folded without validation."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.cls, self.slots = Maker(self.random).schema()
        self.is_model = issubclass(self.cls, BaseModel)
        self.data = {}
        self.tokens = set()
        self.saver = None
        self.engine = self.random.choice(["native", "python"])

    def draw(self, *, replaces=False):
        """Some writes, which count as made."""
        names = self.random.sample([*self.slots], self.random.randint(0, len(self.slots)))
        drawn = {name: self.slots[name].draw() for name in names}
        for name, value in deepcopy(drawn).items():
            reducer = self.slots[name].reducer
            is_folded = reducer and name in self.data and not replaces
            self.data[name] = reducer(self.data[name], value) if is_folded else value
        return drawn

    def as_data(self, drawn):
        return spelled(self.slots, drawn) if self.random.random() < 0.5 else drawn

    def inputs(self):
        drawn = self.draw()
        if self.is_model and self.random.random() < 0.3:
            return self.cls(**spelled(self.slots, drawn))
        return self.as_data(drawn)

    def write(self, way, state):
        if way == "overwrite":
            return {name: Overwrite(value) for name, value in self.draw(replaces=True).items()}
        if way == "in place":
            return self.change(state)
        if way == "instance" and self.is_model:
            return self.cls(**spelled(self.slots, self.draw()))
        if way == "copy" and self.is_model:
            return state.model_copy(update=self.draw(), deep=self.random.random() < 0.5)
        update = self.as_data(self.draw())
        return Command(update=update) if way == "command" else update

    def change(self, state):
        for name, slot in self.slots.items():
            value, old = slot.draw(), getattr(state, name)
            if type(value) is list and self.random.random() < 0.5:
                old += deepcopy(value)
                self.data[name] = self.data.get(name, []) + value
            elif type(value) is str and name != "title" and self.random.random() < 0.5:
                setattr(state, name, value)
                self.data[name] = value
        return self.random.choice([None, state])

    def node(self, ways):
        way = self.random.choice(ways)

        def node(state):
            self.tokens.add(getattr(state, "_token", None))
            return self.write(way, state)

        return node

    def graph(self):
        place = self.random.choice(PLACES)
        graph = StateGraph(self.cls)
        if place == "send":
            graph.add_node(
                "work", lambda arg: self.write(self.random.choice(["dict", "instance"]), arg)
            )
            return graph.add_conditional_edges(START, lambda state: [Send("work", None)])
        if place == "beside a pause":
            graph.add_node("work", self.node([way for way in IN_A_NODE if way != "in place"]))
            return graph.add_node("ask", pause).add_edge(START, "work").add_edge(START, "ask")
        graph = typed(self.cls, one=self.node(IN_A_NODE), ask=pause, two=self.node(IN_A_NODE))
        for _ in range({"alone": 0, "subgraph": 1, "nested subgraph": 2}[place]):
            graph = typed(self.cls, inner=graph, after=self.node(IN_A_NODE))
        return graph

    def run(self):
        for _ in range(3):
            app = self.graph().compile(self.saver, engine=self.engine, multi_turn=True)
            self.saver = app.checkpointer
            result = app.invoke(self.inputs(), thread_id="t")
            if result.interrupted:
                if "/" not in result.interrupts[0].node:
                    self.check(result.state)
                    if len(app.get_state("t").next) == 1 and "work" not in app.to_mermaid():
                        self.check(app.update_state("t", self.as_data(self.draw())).state)
                result = app.invoke(thread_id="t", resume=True)
            self.check(result.state)
            self.check(app.update_state("t", self.as_data(self.draw())).state)
        assert len(self.tokens) <= 1

    def check(self, state):
        made = made_by_pydantic(self.cls, self.slots, deepcopy(self.data))
        names = (
            [field.name for field in dataclasses.fields(made)] if not self.is_model else dict(made)
        )
        assert state == {name: getattr(made, name) for name in names}


@pytest.mark.parametrize("group", range(GROUPS))
def test_the_state_is_what_pydantic_makes_of_the_same_data(group):
    for seed in range(group, SEEDS, GROUPS):
        try:
            Trial(seed).run()
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise

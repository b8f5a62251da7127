"""A workflow with Sends, nested subgraphs, `once`, questions and a loop, which audits itself.

Each piece of work has a name like <this>. The ledger says "ran <this>" when it is done, and
"kept <this>" when the runtime has promised not to do it again.
"""

import asyncio
import re
from random import Random
from typing import NamedTuple

from tests.graphs import chain, siblings, unwired
from tests.processes import Ledger
from yaab.graph import END, START, Channel, Send


class Orders(NamedTuple):
    ledger: Ledger
    entry: str = "invoke"
    has_async_nodes: bool = False
    max_concurrency: int | None = None
    durability: str = "sync"
    engine: str = "native"
    laps: int = 2

    @classmethod
    def any(cls, random, ledger):
        return cls(
            ledger,
            random.choice(["invoke", "ainvoke", "stream", "stream updates"]),
            random.choice([False, True]),
            random.choice([None, None, 3]),
            random.choice(["sync", "sync", "sync", "async", "exit"]),
            random.choice(["native", "native", "native", "python"]),
        )

    def compile(self, saver=None):
        inner = siblings(weigh=self._node("weigh"), label=self._node("label", asks=1))
        packing = chain(pick=self._node("pick", once=True), box=inner, seal=self._node("seal"))
        graph = unwired(
            {"log": Channel("append"), "lap": Channel("add", 0)},
            plan=self._node("plan", once=True),
            item=self._node("item", once=True),
            pack=packing,
            check=self._node("check", asks=1),
            pay=self._node("pay", once=True, asks=2),
            file=self._file,
        )
        graph.add_edge(START, "plan").add_conditional_edges("plan", _fan_out)
        for branch in ("item", "pack", "check"):
            graph.add_edge(branch, "pay")
        graph.add_edge("pay", "file")
        graph.add_conditional_edges("file", lambda s: END if s["lap"] == self.laps else "plan")
        return graph.compile(saver, durability=self.durability, engine=self.engine)

    def finish(self, app, thread_id="t"):
        """Takes the thread to its end from wherever it is."""
        answers = None
        while True:
            result = self._call(app, thread_id, answers)
            self.keep(result.state)
            if not result.interrupted:
                return result
            question = result.interrupts[0]
            self.ledger.add(f"ran <answer {question.value}>")
            answers = {question.id: f"<answer {question.value}>"}

    def unbroken(self):
        result = self.finish(self.compile())
        self.audit()
        return result

    def keep(self, value):
        if names := re.findall("<[a-z0-9 ]+>", repr(value)):
            self.ledger.add("\n".join(f"kept {name}" for name in names))

    def audit(self):
        """Nothing ran again once it was kept. Empties the ledger."""
        kept = set()
        for entry in self.ledger.entries():
            verb, _, name = entry.partition(" ")
            assert verb != "ran" or name not in kept, f"{name} ran again: {self}"
            if verb == "kept":
                kept.add(name)
        self.ledger.clear()

    def _call(self, app, thread_id, answers):
        options = {
            "thread_id": thread_id,
            "answers": answers,
            "max_concurrency": self.max_concurrency,
        }
        if self.entry == "ainvoke":
            return asyncio.run(app.ainvoke(**options))
        if self.entry.startswith("stream"):
            kinds = None if self.entry == "stream" else ["update", "result"]
            return list(app.stream(kinds=kinds, **options))[-1].data
        return app.invoke(**options)

    def _node(self, kind, once=False, asks=0):
        def name_in(state):
            return f"{kind}{state.get('item', '')} {state['lap']}"

        def effect(state):
            self.ledger.add(f"ran <once {name_in(state)}>")
            return f"<once {name_in(state)}>"

        def conclude(state, ctx, receipts):
            name = name_in(state)
            if self.durability != "exit":
                self.keep(receipts)
            if self.durability == "sync":
                self.keep(state.get("log"))
            answers = []
            for number in range(asks):
                answers.append(ctx.interrupt(f"{name} {number}"))
                self.keep(answers)
            self.ledger.add(f"ran <{name}>")
            return {"log": [f"<{name}>", *receipts, *answers]}

        def blocking(state, ctx):
            return conclude(state, ctx, [ctx.once("it", lambda: effect(state))] if once else [])

        async def awaiting(state, ctx):
            await asyncio.sleep(0)
            receipts = [await ctx.aonce("it", lambda: effect(state))] if once else []
            return conclude(state, ctx, receipts)

        return awaiting if self.has_async_nodes and kind != "seal" else blocking

    def _file(self, state):
        """Changes the state in place, and by enough to bring on a full record."""
        self.ledger.add(f"ran <file {state['lap']}>")
        state["log"].append(f"<file {state['lap']}>")
        return {"lap": 1, "page": Random(state["lap"]).randbytes(2000).hex()}


def _fan_out(state):
    return ["pack", *(Send("item", {"item": n, "lap": state["lap"]}) for n in range(3)), "check"]

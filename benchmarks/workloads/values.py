"""States of many shapes, through a graph and through the codec alone."""

from functools import reduce

from benchmarks.libraries import State
from benchmarks.meter import Metric
from benchmarks.shapes import SHAPES
from benchmarks.trial import Trial, expect, new_threads
from benchmarks.workloads.graphs import loop

EDITS = 20
_CODEC_CALLS = 10


def edit_shape(trial: Trial) -> None:
    shape = SHAPES[trial.variant]

    def edit(state: State) -> State:
        step = state["step"]
        return {"value": shape.edit(state["value"], step), "step": step + 1}

    value = shape.make(trial.size)
    if not shape.plain:
        trial.library.register(type(value[0]))
    app = loop(trial.library, edit, EDITS, {"value": "last_value"})
    [thread] = new_threads(1)
    with trial.meter.timing(EDITS):
        state = app.invoke({"value": value, "step": 0}, thread)
    expected = reduce(shape.edit, range(EDITS), shape.make(trial.size))
    trial.verify(app, thread, state, {"value": expected, "step": EDITS}, EDITS)


def encode_and_decode(trial: Trial) -> None:
    """Each call gets new objects, since a str can keep the UTF-8 that an encoder made of it."""
    encode, decode = trial.library.codec()
    states = [{"value": SHAPES[trial.variant].make(trial.size)} for _ in range(_CODEC_CALLS)]
    with trial.meter.timing(_CODEC_CALLS):
        for state in states:
            blob = encode(state)
    with trial.meter.timing(_CODEC_CALLS, Metric.READ_TIME):
        for _ in range(_CODEC_CALLS):
            decoded = decode(blob)
    expect("the decoded state", decoded, state)

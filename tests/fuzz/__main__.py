"""python -m tests.fuzz TARGET CORPUS [libFuzzer's options]. scripts/fuzz prepares what it needs."""

import os
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["yaab"]):
    from tests.fuzz.targets import LONGEST_INPUT, TARGETS

name, corpus, *options = sys.argv[1:]
for number, seed in enumerate(TARGETS[name].seeds()):
    Path(corpus, f"seed-{number}").write_bytes(seed)

# For the comparison of results, which takes several frames for each level of nesting.
sys.setrecursionlimit(10_000)
sys.set_int_max_str_digits(0)
atheris.Setup([name, corpus, f"-max_len={LONGEST_INPUT}", *options], TARGETS[name].check)
os.nice(19)
atheris.Fuzz()

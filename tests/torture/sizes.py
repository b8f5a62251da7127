"""YAAB_TORTURE=long selects the full sizes, and YAAB_TORTURE_SEED other random choices."""

import os

IS_LONG = os.environ.get("YAAB_TORTURE") == "long"
SEED = os.environ.get("YAAB_TORTURE_SEED", "0")


def size(quick, long):
    return long if IS_LONG else quick

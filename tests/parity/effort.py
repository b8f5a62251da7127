"""How hard the random tests try. YAAB_TEST_EFFORT=50 runs fifty times as many cases."""

import os

from hypothesis import HealthCheck, settings

EFFORT = int(os.environ.get("YAAB_TEST_EFFORT", "1"))


def examples(count):
    return settings(
        max_examples=count * EFFORT,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )

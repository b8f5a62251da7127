import pytest

from benchmarks.fleet import run_fleet
from tests.redis.servers import redis_cluster  # noqa: F401


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_under_random_kills_every_thread_finishes_and_nothing_recorded_runs_twice(
    request, new_place, kind
):
    place = new_place(kind)
    url = request.getfixturevalue("redis_cluster").url if kind == "redis" else place.arguments[0]
    report = run_fleet(url, threads=200, kills=12, **place.options)
    assert (report.finished, report.repeated) == (200, 0)
    assert report.recovered > 0

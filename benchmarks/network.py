"""A slow network between a contender and one of the benchmarks' own servers."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

ROUND_TRIP_SECONDS = 0.002
_RELAY = Path(__file__).with_name("relay.py")


class Traffic(NamedTuple):
    round_trips: int
    bytes_read: int
    clock_trips: int  # Those of the round trips that only ask Redis for its time.


class Network(NamedTuple):
    address: str  # The server's, by way of the relay.
    traffic: Callable[[], Traffic]  # All so far.


@contextmanager
def slow_network(address: str) -> Iterator[Network]:
    port = urlsplit(address).port
    command = [sys.executable, "-I", "-S", str(_RELAY), str(port), str(ROUND_TRIP_SECONDS)]
    # The relay ends when its input closes, so it cannot outlive this process.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as relay:
        answers = relay.stdout
        assert answers is not None

        def traffic() -> Traffic:
            print(file=relay.stdin, flush=True)
            return Traffic(*map(int, answers.readline().split()))

        yield Network(address.replace(f":{port}/", f":{int(answers.readline())}/"), traffic)

"""The vocabulary of the rows: what is run, at which size, and what it is held to."""

from dataclasses import dataclass, replace

from benchmarks.contenders import OURS, Contender
from benchmarks.meter import Metric
from benchmarks.stores import StoreKind
from benchmarks.trial import AsyncWorkload, SyncWorkload

Peers = tuple[Contender, ...]


@dataclass(frozen=True)
class Case:
    """One measurement per contender. Rows that show different metrics of it share the runs."""

    workload: SyncWorkload | AsyncWorkload
    store: StoreKind
    size: int
    peers: Peers  # Those that lack the store are left out.
    small_size: int = 20  # for the warm-up and for --quick
    variant: str = ""  # for the workload to interpret
    cap: float = 2.0  # A peer is stopped once a timed block has taken this many seconds.
    once: bool = False  # for a reading that hardly varies, or that a process can take only once
    floor: int = 0  # the commits that each of the `size` units needs, to time as many bare writes
    floor_is_whole: bool = False  # `size` is the messages in each write, and not their number
    heap: bool = False  # Send Python's allocations through malloc, which slows them.
    network: bool = False  # Reach the server through a relay that delays and counts.
    ours: Contender = OURS  # the side that stands for us

    def side_of(self, contender: Contender) -> Contender:
        return self.ours if contender is OURS else contender

    def suits(self, contender: Contender) -> bool:
        return contender is OURS or (contender in self.peers and self.store in contender.stores)


@dataclass(frozen=True)
class Target:
    """Any one of the ways that are given meets it."""

    lead: float = 0  # Ours is this many times better than the best of `peers`, or of all.
    peers: Peers = ()
    floor: float = 0  # Ours is at most this many times the floor.
    limit: float = 0  # Ours is at most this.


GENERAL = Target(lead=2, floor=1.3)


@dataclass(frozen=True)
class Row:
    title: str
    case: Case
    targets: tuple[Target, ...] = (GENERAL,)  # All must hold.
    unit: str = "µs/step"
    metric: Metric = Metric.TIME

    @property
    def label(self) -> str:
        return f"{self.title} ({self.case.store})"

    @property
    def own_targets(self) -> list[Target]:
        return [target for target in self.targets if target is not GENERAL]

    def with_named_peers(self) -> "Row":
        """The row without the peers that none of its own targets is set against."""
        named = {peer for target in self.targets for peer in target.peers}
        peers = tuple(peer for peer in self.case.peers if peer in named)
        return replace(self, case=replace(self.case, peers=peers))

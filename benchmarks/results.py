"""The figures of one machine and interpreter, and the JSON file that holds them."""

import json
import statistics
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self


class ResultsError(ValueError):
    """A file holds no results, or ones that cannot be compared with the others."""


@dataclass(frozen=True)
class Figure:
    """One contender on one row."""

    rounds: list[list[float]]  # The repeats of each round. A round is a new process.
    floors: list[float]  # one beside each repeat, or none
    setup: str
    failure: str | None = None
    stopped: bool = False  # It ran into the cap, so its one repeat, if any, is a lower bound.

    @property
    def medians(self) -> list[float]:
        return list(map(statistics.median, self.rounds))

    @property
    def median(self) -> float | None:
        return statistics.median(self.medians) if self.rounds else None

    def followed_by(self, later: Self) -> Self:
        if later.stopped:  # A bound says less than the figure that is there.
            return self
        return replace(
            self,
            rounds=self.rounds + later.rounds,
            floors=self.floors + later.floors,
            failure=self.failure or later.failure,
        )


Figures = dict[str, dict[str, Figure]]  # by row and contender


@dataclass
class Results:
    quick: bool
    machine: dict[str, str]
    rows: Figures = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = json.loads(path.read_text(encoding="utf-8"))
            rows = {
                label: {name: Figure(**figure) for name, figure in figures.items()}
                for label, figures in document["rows"].items()
            }
            return cls(document["quick"], document["machine"], rows)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ResultsError(f"cannot read results from {path}: {error}") from error

    def write(self, path: Path) -> None:
        """Replace the file in one step, so that an interrupted run leaves it whole."""
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.part")
        draft.write_text(json.dumps(asdict(self), ensure_ascii=False) + "\n", encoding="utf-8")
        draft.replace(path)

    def take_over(self, earlier: Self) -> None:
        """Start from earlier figures, which must come from the same conditions."""
        if self.quick and not earlier.quick:
            raise ResultsError("a quick run cannot go into the results of a full one")
        if not earlier.rows:
            return
        if earlier.quick != self.quick:
            raise ResultsError("a full run cannot go into the results of a quick one")
        for fact in ("Hardware", "Python"):
            if (found := earlier.machine.get(fact)) != self.machine[fact]:
                raise ResultsError(
                    f"the earlier figures were measured on {found}, not on {self.machine[fact]}"
                )
        self.machine = earlier.machine | self.machine
        self.rows = earlier.rows

    def add(self, label: str, contender: str, figure: Figure) -> None:
        figures = self.rows.setdefault(label, {})
        earlier = figures.get(contender)
        figures[contender] = figure if earlier is None else earlier.followed_by(figure)

    def drop(self, label: str, contender: str) -> None:
        self.rows.get(label, {}).pop(contender, None)
        if not self.rows.get(label):
            self.rows.pop(label, None)

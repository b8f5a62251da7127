"""The figures of one machine and interpreter, and the JSON file that holds them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self


class ResultsError(ValueError):
    """A file holds no results, or ones that cannot be compared with the others."""


@dataclass(frozen=True)
class Figure:
    """One contender on one row."""

    repeats: list[float]
    floors: list[float]  # one beside each repeat, or none
    setup: str
    failure: str | None = None
    stopped: bool = False  # It ran into the cap, so its one repeat, if any, is a lower bound.

    @property
    def median(self) -> float | None:
        return statistics.median(self.repeats) if self.repeats else None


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

    def take_over(self, path: Path) -> None:
        """Start from the figures in the file, which must come from the same conditions."""
        earlier = self.read(path)
        if earlier.quick != self.quick:
            raise ResultsError(f"{path}: a quick run and a full one cannot be merged")
        for fact in ("Hardware", "Python"):
            if (found := earlier.machine.get(fact)) != self.machine[fact]:
                raise ResultsError(f"{path} was measured on {found}, not on {self.machine[fact]}")
        self.machine = earlier.machine | self.machine
        self.rows = earlier.rows

    def add(self, figures: Figures) -> None:
        for label, by_contender in figures.items():
            self.rows.setdefault(label, {}).update(by_contender)

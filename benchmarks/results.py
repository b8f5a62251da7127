"""The figures of one or more runs, and the JSON file that holds them."""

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

    size: int
    repeats: list[float]
    floors: list[float]  # one beside each repeat, or none
    setup: str
    failure: str | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.repeats) if self.repeats else None


@dataclass
class Results:
    quick: bool
    machine: dict[str, str] = field(default_factory=dict)
    rows: dict[str, dict[str, Figure]] = field(default_factory=dict)  # by label and contender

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
        draft = path.with_name(f"{path.name}.part")
        draft.write_text(json.dumps(asdict(self), ensure_ascii=False) + "\n", encoding="utf-8")
        draft.replace(path)

    def merge(self, newer: "Results") -> None:
        """Take each figure that `newer` has, and keep the others."""
        if newer.quick != self.quick:
            raise ResultsError("a quick run and a full one cannot be merged")
        hardware = {each.machine.get("Hardware") for each in (self, newer)} - {None}
        if len(hardware) > 1:
            raise ResultsError("results from different hardware cannot be merged")
        self.machine |= newer.machine
        for label, figures in newer.rows.items():
            self.rows.setdefault(label, {}).update(figures)

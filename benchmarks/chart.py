"""Draws our lead over the best peer on some rows, as a self-contained SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from benchmarks.scores import Score, Sections, all_scores

_WIDTH, _LINE, _TOP = 960, 26, 84
_LABELS_END, _PLOT_START, _PLOT_END = 510, 530, 900
_TITLE = "The lead of yaab.graph over the best peer"
_LEGEND = (
    "A log scale. Left of 1x, the peer is ahead. A thin line spans the leads of single rounds."
)
_STYLE = (
    "text{font:13px Helvetica,Arial,sans-serif;fill:#222}.head{font-weight:bold}"
    ".note{fill:#666}.end{text-anchor:end}.mid{text-anchor:middle}line{stroke:#ddd}"
    ".even,.range{stroke:#222}.win{fill:#6ba3d6}.loss{fill:#e8934a}"
)


@dataclass(frozen=True)
class _Axis:
    """Spans whole powers of ten, given by their exponents."""

    low: int
    high: int

    def x(self, ratio: float) -> float:
        share = (math.log10(ratio) - self.low) / (self.high - self.low)
        return round(_PLOT_START + share * (_PLOT_END - _PLOT_START), 1)


def chart(groups: Sections) -> str:
    """Rows that have no peer are left out."""
    ratios = [ratio for score in all_scores(groups) for ratio in _extent(score)]
    exponents = [0, 1, *map(math.log10, ratios)]
    axis = _Axis(math.floor(min(exponents)), math.ceil(max(exponents)))
    lines = [
        f'<g transform="translate(0 {_TOP + index * _LINE})">{line}</g>'
        for index, line in enumerate(_lines(groups, axis))
    ]
    height = _TOP + len(lines) * _LINE
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img">',
        f"<title>{_TITLE}</title><style>{_STYLE}</style>",
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>',
        _text(12, _TITLE, "head", y=24),
        _text(12, _LEGEND, "note", y=44),
        *_grid(axis, height),
        *lines,
        "</svg>\n",
    ]
    return "\n".join(parts)


def _extent(score: Score) -> Sequence[float]:
    lead = score.lead()
    return () if lead is None else (lead, *(score.lead_range() or ()))


def _grid(axis: _Axis, height: int) -> Iterator[str]:
    for exponent in range(axis.low, axis.high + 1):
        x, kind = axis.x(10**exponent), "" if exponent else "even"
        yield _text(x, f"{10**exponent:,g}x", "mid note", y=_TOP - 4)
        yield f'<line class="{kind}" x1="{x}" x2="{x}" y1="{_TOP + 4}" y2="{height - 12}"/>'


def _lines(groups: Sections, axis: _Axis) -> Iterator[str]:
    for title, scores in groups.items():
        if bars := [_bar(score, lead, axis) for score in scores if (lead := score.lead())]:
            yield _text(12, title, "head")
            yield from bars


def _bar(score: Score, lead: float, axis: _Axis) -> str:
    left, right = sorted((axis.x(1), axis.x(lead)))
    side = "win" if lead >= 1 else "loss"
    parts = [
        _text(_LABELS_END, score.row.label.replace("`", ""), "end"),
        f'<rect class="{side}" x="{left}" y="-13" width="{right - left:.1f}" height="16"/>',
        _text(axis.x(max(1, *_extent(score))) + 6, score.lead_text(), ""),
    ]
    if spread := score.lead_range():
        low, high = map(axis.x, spread)
        parts.append(f'<line class="range" x1="{low}" x2="{high}" y1="-5" y2="-5"/>')
    return "".join(parts)


def _text(x: float, content: str, kind: str, y: int = 0) -> str:
    return f'<text class="{kind}" x="{x:g}" y="{y}">{escape(content)}</text>'

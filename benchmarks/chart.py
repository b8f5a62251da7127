"""Draws our lead over the best peer on each row, as a self-contained SVG."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from benchmarks.scores import Score, Sections

_WIDTH, _LINE, _TOP = 900, 14, 52
_LABELS_END, _PLOT_START, _PLOT_END = 390, 400, 770
_TITLE = "Lead over the best peer on each row, on a log scale. Left of 1x, the peer is ahead."
_STYLE = (
    "text{font:11px sans-serif;fill:#222}.head{font-weight:bold}.end{text-anchor:end}"
    ".mid{text-anchor:middle}line{stroke:#ddd}.even{stroke:#222}.win{fill:#2b6cb0}"
    ".loss{fill:#d9640a}circle{opacity:.6}"
)


@dataclass(frozen=True)
class _Axis:
    """Spans whole powers of ten, given by their exponents."""

    low: int
    high: int

    def x(self, ratio: float) -> float:
        share = (math.log10(ratio) - self.low) / (self.high - self.low)
        return round(_PLOT_START + share * (_PLOT_END - _PLOT_START), 1)


def chart(sections: Sections) -> str:
    """Rows that have no peer are left out."""
    leads = [score.lead for scores in sections.values() for score in scores if score.lead]
    exponents = [0, 1, *map(math.log10, leads)]
    axis = _Axis(math.floor(min(exponents)), math.ceil(max(exponents)))
    lines = [
        f'<g transform="translate(0 {_TOP + index * _LINE})">{line}</g>'
        for index, line in enumerate(_lines(sections, axis))
    ]
    height = _TOP + len(lines) * _LINE
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" role="img">',
        f"<title>{_TITLE}</title><style>{_STYLE}</style>",
        f'<rect width="{_WIDTH}" height="{height}" fill="#fff"/>',
        _text(8, _TITLE, "head", y=16),
        *_grid(axis, height),
        *lines,
        "</svg>\n",
    ]
    return "\n".join(parts)


def _grid(axis: _Axis, height: int) -> Iterator[str]:
    for exponent in range(axis.low, axis.high + 1):
        x, kind = axis.x(10**exponent), "" if exponent else "even"
        yield _text(x, f"{10**exponent:,g}x", "mid", y=_TOP - 16)
        yield f'<line class="{kind}" x1="{x}" x2="{x}" y1="{_TOP - 12}" y2="{height - 6}"/>'


def _lines(sections: Sections, axis: _Axis) -> Iterator[str]:
    """A bar for each row with a target of its own, then a dot for each of the others."""
    others = {}
    for title, scores in sections.items():
        leads = [(score, score.lead) for score in scores if score.lead]
        others[title] = [lead for score, lead in leads if not score.row.has_own_target]
        bars = [_bar(score, lead, axis) for score, lead in leads if score.row.has_own_target]
        if bars:
            yield _text(8, title, "head")
            yield from bars
    yield _text(8, "All other rows, one dot each", "head")
    for title, ratios in others.items():
        if ratios:
            dots = (f'<circle class="{_side(r)}" cx="{axis.x(r)}" cy="-4" r="4"/>' for r in ratios)
            yield _text(_LABELS_END, title, "end") + "".join(dots)


def _bar(score: Score, lead: float, axis: _Axis) -> str:
    left, right = sorted((axis.x(1), axis.x(lead)))
    peers = score.row.case.peers
    _, best = score.ranking(peers)[0]
    return (
        _text(_LABELS_END, score.row.label.replace("`", ""), "end")
        + f'<rect class="{_side(lead)}" x="{left}" y="-9" width="{right - left:.1f}" height="10"/>'
        + _text(right + 4, f"{score.lead_text(peers)} {best}", "")
    )


def _side(lead: float) -> str:
    return "win" if lead >= 1 else "loss"


def _text(x: float, content: str, kind: str, y: int = 0) -> str:
    return f'<text class="{kind}" x="{x:g}" y="{y}">{escape(content)}</text>'

"""Figures as text, with the two significant digits that the noise of a run leaves."""

_SCALES = {"µs": ("µs", "ms", "s"), "B": ("B", "KB", "MB", "GB")}


def number(value: float) -> str:
    rounded = float(f"{value:.2g}")
    if rounded >= 10 or value == round(value):
        return f"{rounded:,.0f}"
    return f"{rounded:#.2g}"


def quantity(value: float, unit: str) -> str:
    """`unit` may say what the value is for, as "µs/step" does."""
    base, slash, per = unit.partition("/")
    for larger in _SCALES.get(base, ())[1:]:
        if float(f"{value:.2g}") >= 1000:
            value, base = value / 1000, larger
    return f"{number(value)} {base}{slash}{per}".strip()

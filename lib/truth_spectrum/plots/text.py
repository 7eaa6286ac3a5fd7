"""Numbers and names as a reader sees them."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import pandas as pd


def number(value: float | None, signed: bool = False) -> str:
    """Two decimals, or up to four for a small value. A missing value is a dash."""
    if value is None or pd.isna(value):
        return "–"
    return fixed(value, decimals_for(abs(value)), signed)


def interval(row: Mapping[str, Any], value: str = "auroc") -> str:
    """`0.72 [0.70, 0.75]`, from a row's `value`, `low` and `high`; the value alone without them."""
    estimate: list[Any] = [row[value], row.get("low"), row.get("high")]
    if any(map(pd.isna, estimate)):
        return number(row[value])
    return bracketed(estimate, decimals_between(estimate))


def listed(names: Iterable[object], last: str = "and") -> str | None:
    """`a, b and c`, or None if there are no names, so that a sentence about them is dropped."""
    words = [spaced(name) for name in names]
    if len(words) < 2:
        return words[0] if words else None
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def decimals_for(size: float) -> int:
    if size >= 100:
        return 0
    if size >= 10:
        return 1
    if size >= 0.095 or size == 0:
        return 2
    return 3 if size >= 0.005 else 4


def decimals_between(values: Collection[float]) -> int:
    """For a value and its interval: one more, if the interval would else read as a point."""
    low, high = min(values, default=0), max(values, default=0)
    decimals = decimals_for(max(abs(low), abs(high)))
    merged, merged_further = (round(low, d) == round(high, d) for d in (decimals, decimals + 1))
    return decimals + (merged and not merged_further)


def fixed(value: float, decimals: int, signed: bool = False) -> str:
    return f"{value:{'+' if signed else ''}z,.{decimals}f}".replace("-", "−")


def p_value(p: float, decimals: int = 3) -> str:
    """No test here is calibrated far into its tail, and no p is zero."""
    if pd.isna(p):
        return "–"
    return "<0.001" if p < 0.001 else fixed(p, decimals)


def bracketed(estimate: Iterable[float], decimals: int) -> str:
    middle, low, high = (fixed(value, decimals) for value in estimate)
    return f"{middle} [{low},\N{NO-BREAK SPACE}{high}]"


def spaced(name: object) -> str:
    """A domain's, column's or setting's name, as a label."""
    if isinstance(name, float):
        return "–" if pd.isna(name) else f"{name:g}".replace("-", "−")
    words = str(name).replace("_", " ")
    return "AUROC" if words == "auroc" else words


def as_text(value: Any) -> str:
    """Any cell of a table: a count with commas, a measurement rounded, and text as it is."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return fixed(int(value), 0)
    return number(float(value)) if isinstance(value, Real) else str(value)

"""The pieces of a chart, placed in per cent of their frame so that it stretches to any width.

Their places and colours are inline. JupyterLab strips style sheets and SVG from a notebook that it
does not yet trust, such as papermill's, and a chart then loses only its lines.
"""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd

from truth_spectrum.plots.figure import Row, Tips, has
from truth_spectrum.plots.scales import Scale
from truth_spectrum.plots.style import GREY, Look
from truth_spectrum.plots.text import spaced

Point = tuple[float, float]
FAINT, BAND = "rgba(133,133,133,0.18)", "rgba(133,133,133,0.3)"


def reach(table: pd.DataFrame, value: str) -> list[float]:
    """Every number that the value's axis must hold."""
    columns = [c for c in (value, "low", "high", "null_low", "null_high") if c in table]
    return table[columns].to_numpy().ravel().tolist()


def box(kind: str, colour: str, attributes: str = "", **place: float | str) -> str:
    """A rectangle. Of `place`, numbers are per cent of the frame, and text is a CSS length."""
    lengths = "".join(
        f"{side}:{length};" if isinstance(length, str) else f"{side}:{length:.2f}%;"
        for side, length in place.items()
    )
    style = f"position:absolute;{lengths}background-color:{colour}"
    return f'<span class="{kind}" style="{style}" {attributes}></span>'


def dot(left: float, top: float, look: Look, tip: str, size: int = 8) -> str:
    side = f"{size}px"
    kind = f"dot {look.shape}"
    return box(kind, look.colour, f'role="img" {tip}', left=left, top=top, width=side, height=side)


def estimate(row: Row, value: str, scale: Scale, look: Look, tips: Tips, top: float = 50) -> str:
    """A dot on its interval, lying across the frame."""
    if not has(row, value):
        return ""
    bar = ""
    if has(row, "low", "high"):
        low, high = scale.at(row["low"]), scale.at(row["high"])
        bar = box("bar", look.colour, left=low, width=high - low, top=top, height="2px")
    return bar + dot(scale.at(row[value]), top, look, tips(row))


def rules(scale: Scale, reference: float | None = None, level: bool = False) -> str:
    """A faint line at each tick, and a dashed one at `reference`. They stand, unless `level`."""

    def rule(kind: str, colour: str, at: float) -> str:
        if level:
            return box(kind, colour, top=100 - at, left=0, width=100, height="1px")
        return box(kind, colour, left=at, top=0, height=100, width="1px")

    faint = "".join(rule("rule", FAINT, at) for at, _ in scale.ticks)
    return faint if reference is None else faint + rule("reference", GREY, scale.at(reference))


def x_axis(scale: Scale, label: str) -> str:
    ticks = "".join(
        f'<span style="position:absolute;left:{at:.2f}%">{escape(text)}</span>'
        for at, text in scale.ticks
    )
    crowded = sum(len(text) for _, text in scale.ticks) > 30
    return (
        f'<div class="x-ticks{" staggered" * crowded}" style="position:relative;height:1.6em">'
        f'{ticks}</div><div class="x-label">{escape(label)}</div>'
    )


def frame(inside: str, across: Scale, up: Scale, x_label: str, y_label: str) -> str:
    """Two axes around `inside`."""
    ticks = "".join(
        f'<span class="y-tick" style="position:absolute;right:100%;top:{100 - at:.2f}%">'
        f"{escape(text)}</span>"
        for at, text in up.ticks
    )
    gutter = 0.8 + 0.6 * max([3, *(len(text) for _, text in up.ticks)])
    return (
        f'<div class="y-label">{escape(y_label)}</div><div style="margin-left:{gutter:.1f}em">'
        f'<div class="frame" style="position:relative;height:15em">{ticks}{inside}</div>'
        f"{x_axis(across, x_label)}</div>"
    )


def line(points: Iterable[Point], colour: str) -> str:
    return f'<polyline points="{_path(points)}" stroke="{colour}"/>'


def area(lower: list[Point], upper: list[Point], colour: str) -> str:
    """Around a single point it would have no width, so there it is a line."""
    if len(lower) == 1:
        return line([*lower, *upper], colour)
    return f'<polygon points="{_path([*lower, *reversed(upper)])}" fill="{colour}"/>'


def canvas(shapes: str) -> str:
    """Lines and areas, stretched over the frame."""
    stretched = 'viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true"'
    return f"<svg {stretched}>{shapes}</svg>" if shapes else ""


def legend(series: Mapping[str, Look], band: bool = False) -> str:
    swatch = "display:inline-block;width:8px;height:8px;background-color:"
    entries = [
        f'<span><span class="key {look.shape}" style="{swatch}{look.colour}"></span> '
        f"{escape(spaced(name))} </span>"
        for name, look in series.items()
        if name
    ]
    if band:
        entries.append(f'<span><span class="key band" style="{swatch}{BAND}"></span> null</span>')
    return f'<div class="legend">{"".join(entries)}</div>' if entries else ""


def _path(points: Iterable[Point]) -> str:
    return " ".join(f"{left:.2f},{top:.2f}" for left, top in points)

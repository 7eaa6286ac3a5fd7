"""The kinds of chart that the chapters share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from truth_spectrum.plots.style import BLUE, DIVERGING, GREY, INK, MARKERS, colour, label


def heatmap(
    table: pd.DataFrame,
    ax: Any,
    row: str = "train",
    column: str = "test",
    value: str = "auroc",
    limits: tuple[float, float] = (0, 1),
    size: float = 8,
) -> None:
    """Colours diverge from the middle of `limits`, which is chance for an AUROC."""
    grid = table.pivot(index=row, columns=column, values=value)
    grid = grid.loc[table[row].unique(), table[column].unique()]
    ax.imshow(grid, cmap=DIVERGING, vmin=limits[0], vmax=limits[1], aspect="auto")
    for (y, x), cell in np.ndenumerate(grid.to_numpy()):
        if size and np.isfinite(cell):
            dark = abs(cell - np.mean(limits)) > 0.36 * np.ptp(limits)
            text = f"{cell:z.2f}".replace("0.", ".").replace("-", "−")
            ink = "white" if dark else INK
            ax.text(x, y, text, ha="center", va="center", size=size, color=ink, in_layout=False)
    slant = {"rotation": 40, "ha": "right"} if max(map(len, grid.columns)) > 3 else {}
    ax.set_xticks(range(grid.shape[1]), map(label, grid.columns), **slant)
    ax.set_yticks(range(grid.shape[0]), map(label, grid.index))
    ax.tick_params(length=0, labelsize=size + 0.5 if size else 7)
    ax.spines[:].set_visible(False)


def intervals(
    table: pd.DataFrame,
    ax: Any,
    y: str,
    value: str = "auroc",
    hue: str | None = None,
    reference: float | None = 0.5,
    xlabel: str = "AUROC",
) -> None:
    """A dot and its interval for each row, over the band `null_low` to `null_high` if given."""
    names = list(table[y].unique())
    count = table[hue].nunique() if hue else 1
    for index, part, look in _series(table, hue):
        at = part[y].map(names.index) + (index - (count - 1) / 2) * min(0.22, 0.7 / count)
        if "low" in part:
            ax.hlines(at, part["low"], part["high"], color=look["color"], linewidth=1.3)
        ax.plot(part[value], at, linestyle="none", markersize=4.5, **look)
    if "null_low" in table:
        band = table.dropna(subset="null_low").drop_duplicates(y)
        widths, at = band["null_high"] - band["null_low"], band[y].map(names.index)
        ax.barh(at, widths, 0.75, band["null_low"], color=GREY, alpha=0.25, zorder=0)
        ax.use_sticky_edges = False
    if reference is not None:
        ax.axvline(reference, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.set_yticks(range(len(names)), map(label, names))
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=xlabel)
    ax.tick_params(axis="y", length=0)


def curves(
    table: pd.DataFrame,
    ax: Any,
    x: str,
    value: str = "auroc",
    hue: str | None = None,
    reference: float | None = 0.5,
    ylabel: str = "AUROC",
) -> None:
    for _, part, look in _series(table, hue):
        ax.plot(part[x], part[value], markersize=3.5, linewidth=1.3, **look)
        if "low" in part:
            ax.fill_between(
                part[x], part["low"], part["high"], color=look["color"], alpha=0.15, lw=0
            )
    if reference is not None:
        ax.axhline(reference, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.set(xlabel=label(x), ylabel=ylabel)


def scatter(
    table: pd.DataFrame, ax: Any, x: str, y: str, hue: str | None = None, size: float = 4.5
) -> None:
    for _, part, look in _series(table, hue):
        ax.plot(part[x], part[y], linestyle="none", markersize=size, alpha=0.75, mew=0, **look)


def subsets(table: pd.DataFrame, bars: Any, dots: Any, domains: list[str]) -> None:
    """Each row's `capacity` as a bar, over its `members`: an x or a dot for each domain."""
    at = np.arange(len(table))
    bars.bar(at, table["capacity"], color=BLUE, width=0.7)
    bars.vlines(at, table["low"], table["high"], color=INK, linewidth=1)
    bars.set(ylabel="capacity")
    bars.tick_params(axis="x", length=0)
    for x, members in zip(at, table["members"], strict=True):
        inside = [y for y, mark in enumerate(members) if mark == "x"]
        dots.plot([x] * len(domains), range(len(domains)), "o", color="#E3E3E3", markersize=6)
        dots.plot([x] * len(inside), inside, "o-", color=INK, markersize=6, linewidth=1)
    dots.set_yticks(range(len(domains)), map(label, domains))
    dots.set(xticks=[], ylim=(len(domains) - 0.5, -0.5))
    dots.tick_params(length=0)
    dots.spines[:].set_visible(False)


def legend(figure: Any, columns: int = 5) -> None:
    """One legend, above the figure, for all of its axes."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, names = ax.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=columns)


def _series(table: pd.DataFrame, hue: str | None) -> Iterator[tuple[int, pd.DataFrame, dict]]:
    parts = table.groupby(hue, sort=False) if hue else [("", table)]
    for index, (name, part) in enumerate(parts):
        marker = MARKERS[index % len(MARKERS)]
        yield index, part, {"color": colour(name, index), "marker": marker, "label": label(name)}

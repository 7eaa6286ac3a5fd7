"""One look for every figure, in colours that people with colour blindness can tell apart."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from truth_spectrum.data.domains import TEN

BLUE, ORANGE, GREY, INK = "#0072B2", "#D55E00", "#8C8C8C", "#222222"
# Okabe and Ito's palette for series, and Paul Tol's muted one for the domains.
SERIES = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", GREY)
_TOL = "#332288 #88CCEE #44AA99 #117733 #999933 #CC6677 #882255 #AA4499 #DDCC77 #6699CC"
FIXED = dict(zip(TEN, _TOL.split(), strict=True))
FIXED |= {"honest": BLUE, "deceptive": ORANGE, "combined": INK, "general": INK}
FIXED |= {"random": GREY, "general-only": GREY, "measured": BLUE, "difference": INK}
MARKERS = "osD^vP<X>*"
DIVERGING = LinearSegmentedColormap.from_list(
    "truth", ["#A03E00", "#F0A868", "#F7F7F7", "#7DB6DB", "#004F80"]
)
WIDTH = 7.6

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "savefig.dpi": 170,
    # Labels can come from users' file names, in which a `$` is only a dollar.
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
}


def colour(name: object, index: int = 0) -> str:
    return FIXED.get(str(name), SERIES[index % len(SERIES)])


def label(name: object) -> str:
    return str(name).replace("_", " ")


def figure(columns: int = 1, rows: int = 1, height: float = 3.0, **options: Any) -> tuple[Any, Any]:
    """A page-wide figure and its axes."""
    matplotlib.rcParams.update(STYLE)
    sheet = Figure(figsize=(WIDTH, height), layout="constrained")
    return sheet, sheet.subplots(rows, columns, **options)


def panels(
    table: pd.DataFrame, by: str, columns: int, height: float, **options: Any
) -> tuple[Any, Iterator[tuple[pd.DataFrame, Any]]]:
    """A figure with a titled panel, `height` tall, for each value of `by`, and each one's rows."""
    parts = list(table.groupby(by, sort=False))
    columns = min(columns, len(parts))
    rows = -(-len(parts) // columns)
    sheet, axes = figure(columns, rows, height * rows + 0.4, squeeze=False, **options)
    for spare in range(len(parts) % columns or columns, columns):
        axes[-1, spare].set_visible(False)
        axes[-2, spare].tick_params(labelbottom=True)
    for (name, _), ax in zip(parts, np.ravel(axes), strict=False):
        ax.set_title(label(name))
    return sheet, zip((part for _, part in parts), np.ravel(axes), strict=False)

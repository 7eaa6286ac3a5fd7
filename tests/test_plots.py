"""A figure puts each row where its numbers say, and says the row when asked."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st

from truth_spectrum import plots
from truth_spectrum.errors import InputError

ODD = '<i onclick="x">$a$ & "b"</i>'
CHARTS = {
    "heatmap": lambda table, **options: plots.heatmap(table, **options),
    "intervals": lambda table, **options: plots.intervals(table, "test", hue="train", **options),
    "curves": lambda table, **options: plots.curves(table, "layer", hue="train", **options),
    "scatter": lambda table, **options: plots.scatter(table, "layer", "auroc", "train", **options),
}
every_chart = pytest.mark.parametrize("draw", CHARTS.values(), ids=CHARTS)


def matrix(names):
    pairs = pd.MultiIndex.from_product([names, names], names=["train", "test"]).to_frame(False)
    auroc = np.random.default_rng(0).uniform(0.2, 0.9, len(pairs))
    layer = np.tile(np.arange(len(names)), len(names))
    return pairs.assign(layer=layer, auroc=auroc, low=auroc - 0.05, high=auroc + 0.05)


def parsed(figure):
    return BeautifulSoup(figure.html, "html.parser")


def place(tag, side):
    return float(re.search(rf"{side}:([-\d.]+)%", tag["style"])[1])


def read_off(ticks, side, mark):
    """What a reader with a ruler would take the mark's value to be."""
    values = [float(tick.text.replace("−", "-").replace(",", "")) for tick in ticks]
    return np.polyval(
        np.polyfit([place(tick, side) for tick in ticks], values, 1), place(mark, side)
    )


@every_chart
def test_each_mark_says_its_row(draw):
    table = matrix(["b", "a"]).assign(n=1200, paper=0.95, reader="chat")
    tips = [mark["title"] for mark in parsed(draw(table)).select("[data-tip]")]
    assert len(tips) == len(table)
    for row in table.itertuples():
        (tip,) = [tip for tip in tips if f"train: {row.train}\ntest: {row.test}\n" in tip]
        assert f"AUROC: {row.auroc:.2f} [{row.low:.2f},\xa0{row.high:.2f}]" in tip
        assert {"n: 1,200", "paper: 0.95", "reader: chat"} <= set(tip.splitlines())


@every_chart
def test_names_stay_text(draw):
    page = parsed(draw(matrix([ODD, "plain"]).assign(panel=ODD), by="panel"))
    assert not page.select("i, [onclick]")
    assert page.select_one(".title").text == ODD


@every_chart
def test_empty_missing_and_many(draw):
    assert "nothing to draw" in draw(pd.DataFrame()).html
    table = matrix([f"domain {index}" for index in range(30)])
    table.loc[[3, 4], ["auroc", "low", "high"]] = [[np.nan] * 3, [np.inf] * 3]
    figure = draw(table)
    assert len(parsed(figure).select("[data-tip]:not(.blank)")) == 898
    for drawn in (figure, draw(table[:4].assign(auroc=None, low=None, high=None))):
        assert not re.search(r"\b(nan|inf)\b", drawn.html)


@every_chart
def test_a_wrong_column_is_named(draw):
    with pytest.raises(InputError, match="no column 'reader'.*train, test"):
        draw(matrix(["a"]), by="reader")


def test_a_heatmap_keeps_its_order_and_colours_by_sign():
    table = matrix(["b", "a"]).assign(auroc=[0.9, 0.1, 0.5, np.nan])
    page = parsed(plots.heatmap(table, blank="erased"))
    rows = [[cell.text for cell in row] for row in page.select("tbody tr")]
    assert rows == [["b", ".90", ".10"], ["a", ".50", "×"]] and "× erased" in page.text
    above, below, chance = (
        [float(v) for v in re.findall(r"[\d.]+", cell["style"])]
        for cell in page.select("td[style]")
    )
    assert above[2] > above[0] and below[0] > below[2]
    assert above[3] == below[3] > chance[3] == 0
    with pytest.raises(InputError, match="Several rows"):
        plots.heatmap(pd.concat([table, table]))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(-999, 999), min_size=2, max_size=6, unique=True), st.integers(-6, 6))
def test_points_lie_where_the_axes_say(values, exponent):
    x = np.array(values) * 10.0**exponent
    page = parsed(plots.scatter(pd.DataFrame({"x": x, "y": x[::-1]}), "x", "y"))
    for dot, across, up in zip(page.select(".dot"), x, x[::-1], strict=True):
        near = np.ptp(x) / 200
        assert read_off(page.select(".x-ticks span"), "left", dot) == pytest.approx(
            across, abs=near
        )
        assert read_off(page.select(".y-tick"), "top", dot) == pytest.approx(up, abs=near)
        assert 0 < place(dot, "left") < 100
    assert (
        min(page.select(".dot"), key=lambda dot: place(dot, "top"))
        is (page.select(".dot")[np.argmax(x[::-1])])
    )


def test_bars_and_bands_span_their_bounds():
    row = {"y": "a", "auroc": 0.8, "low": 0.7, "high": 0.95, "null_low": 0.4, "null_high": 0.6}
    page = parsed(plots.intervals(pd.DataFrame([row]), "y"))
    ticks = page.select(".x-ticks span")
    for kind, start, length in [("bar", 0.7, 0.25), ("band", 0.4, 0.2)]:
        mark = page.select_one(f".lanes .{kind}")
        assert read_off(ticks, "left", mark) == pytest.approx(start, abs=1e-3)
        assert place(mark, "width") == pytest.approx(length / 0.55 * 92, abs=0.1)
    assert read_off(ticks, "left", page.select_one(".reference")) == pytest.approx(0.5, abs=1e-3)


def test_curves_take_logarithms_and_names():
    table = pd.DataFrame({"alpha": [1e-4, 1, 1e-2], "step": ["z", "a", "m"], "auroc": [0.6] * 3})
    for x, log_x, order in [("alpha", True, ["0.0001", "0.01", "1"]), ("step", False, list("zam"))]:
        dots = parsed(plots.curves(table, x, log_x=log_x)).select(".dot")
        assert place(dots[1], "left") == 50
        assert [re.search(f"{x}: (.*)", dot["title"])[1] for dot in dots] == order
    page = parsed(plots.curves(table.assign(alpha=[0, 1, 2]), "alpha", log_x=True))
    assert len(page.select(".dot")) == 2 and "no place" in page.text


def test_a_curve_of_one_point_shows_its_interval():
    table = pd.DataFrame({"size": [1], "auroc": [0.7], "low": [0.6], "high": [0.9]})
    ends = parsed(plots.curves(table, "size")).polyline["points"].split()
    (left, low), (right, high) = (map(float, end.split(",")) for end in ends)
    assert left == right and low > high


def test_a_domain_keeps_its_colour_and_no_other_series_takes_it():
    def colours(names):
        keys = parsed(CHARTS["intervals"](matrix(names))).select(".key")
        return dict(zip(names, (key["style"].rsplit(":")[-1] for key in keys), strict=True))

    first, second = (
        colours(["mine", "empirical", "definitional"]),
        colours(["empirical", "logical"]),
    )
    assert first["empirical"] == second["empirical"] and len(set(first.values())) == 3


def test_theory_is_drawn_in_its_own_panel_and_a_crowd_is_sampled():
    points = pd.DataFrame({"x": np.arange(4000.0), "y": 1.0, "by": ["a", "b"] * 2000})
    line = pd.DataFrame({"x": [0, 1], "y": [0, 2], "by": "b"})
    figure = plots.scatter(points, "x", "y", by="by", line=line)
    page = parsed(figure)
    assert {p.select_one(".title").text: len(p("polyline")) for p in page.select(".panel")} == {
        "a": 0,
        "b": 1,
    }
    assert "3,000 of 4,000" in page.text and len(figure.table) == 4000


def test_subsets_mark_their_members():
    table = pd.DataFrame({"members": ["x.x"], "capacity": [0.2], "low": [0.1], "high": [0.3]})
    page = parsed(plots.subsets(table, ["a", "b", ODD]))
    assert [cell.text for cell in page.select("tbody td")[:3]] == ["●", "·", "●"]
    assert f"subset: a + {ODD}" in page.select_one(".dot")["title"]


def test_drawing_imports_nothing_heavy():
    program = "import sys; from truth_spectrum import plots, show; show.figure; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert not {b"torch", b"transformers", b"matplotlib"} & set(loaded.stdout.split())

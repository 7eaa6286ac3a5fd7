"""What a notebook displays: users' text stays text, and a figure's table comes back whole."""

import base64
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from myst_nb.core.variables import format_plain_text
from myst_nb.ext.glue import extract_glue_data_cell
from nbformat.v4 import new_code_cell, new_output

from truth_spectrum import plots, show, tables
from truth_spectrum.claims import CLAIMS, rules
from truth_spectrum.show import blocks, markup

ODD = '=<i onclick="x">$a$ & "b"</i>'


@pytest.fixture
def shown(monkeypatch):
    outputs = []

    def display(data, raw, metadata=None):
        outputs.append(new_output("display_data", data, metadata=metadata or {}))

    for module in (blocks, markup):
        monkeypatch.setattr(module, "display", display)
    return SimpleNamespace(
        outputs=outputs, page=lambda: BeautifulSoup(outputs[-1].data["text/html"], "html.parser")
    )


def test_numbers_as_text():
    values = [0.7, -0.041, 0.0004, -0.00001, 1234.5, None, np.nan]
    expected = ["0.70", "−0.041", "0.0004", "0.0000", "1,234", "–", "–"]
    assert [show.number(value) for value in values] == expected
    assert show.number(0.25, signed=True) == "+0.25"
    assert (
        show.interval({"gap": 0.04, "low": -0.02, "high": 0.11}, "gap") == "0.04 [−0.02,\xa00.11]"
    )
    narrow = {"auroc": 0.9985, "low": 0.9974, "high": 0.9991}
    assert show.interval(narrow) == "0.999 [0.997,\xa00.999]"
    assert show.interval({"auroc": 0.5, "low": 0.5, "high": 0.5}) == "0.50 [0.50,\xa00.50]"
    assert show.interval(pd.Series({"auroc": 0.5})) == "0.50"
    assert [show.listed(names) for names in ([], ["a_b"], "abc")] == [None, "a b", "a, b and c"]


def test_myst_pastes_what_was_glued_and_nothing_missing(shown, capsys):
    show.numbers(mean=np.float32(0.7), rows=np.int64(7000), name=ODD, gone=None, unknown=np.nan)
    glued = extract_glue_data_cell(new_code_cell(outputs=shown.outputs))
    pasted = {name: format_plain_text(output.data["text/plain"], "s") for name, output in glued}
    assert pasted == {"mean": "0.70", "rows": "7,000", "name": ODD}
    assert "rows: 7,000" in capsys.readouterr().out


def test_a_figure_carries_its_styles_and_its_table(shown):
    table = pd.DataFrame({"train": [ODD], "test": ["2024"], "auroc": [0.123456]})
    show.figure(plots.heatmap(table), "A caption.", context="A model.", alt=ODD)
    page = shown.page()
    assert ".matrix" in page.style.text and page.select_one("[role=group]")["aria-label"] == ODD
    assert page.figcaption.text.startswith("A caption. A model.")
    content = base64.b64decode(page.select_one("a[download]")["href"].partition(",")[2])
    pd.testing.assert_frame_equal(tables.from_csv(content), table)
    assert b"\n\"'=<i" in content


@pytest.mark.parametrize(
    "draw",
    [
        lambda: show.table(pd.DataFrame({ODD: [ODD], "b": [ODD]}), ODD),
        lambda: show.dialogues({ODD: [(ODD, ODD)]}, ODD),
        lambda: show.tokens(
            pd.DataFrame({"statement": "s", "token": [ODD], "score": 0.0, "label": ODD}), ODD, ODD
        ),
    ],
)
def test_text_stays_text(shown, draw):
    draw()
    assert not shown.page().select("i, [onclick]") and shown.page().figure.text.count(ODD) == 4


def test_tokens_are_shaded_by_their_scores(shown):
    table = pd.DataFrame({"statement": list("aab"), "token": list("xyz"), "score": [4, -2, np.nan]})
    show.tokens(table, "")
    first, second = shown.page().select(".tokens p")
    honest, deceptive = (span["style"] for span in first("span"))
    assert honest.endswith("200,0.66)") and deceptive.endswith("76,0,0.33)")
    assert second.span.text == "z" and second.span["style"].endswith(",0.00)")
    assert first.select_one(".score").text == "mean +1.00"


def test_one_extreme_token_does_not_wash_out_the_rest(shown):
    show.tokens(pd.DataFrame({"statement": "a", "token": "x", "score": [1] * 40 + [100]}), "")
    assert all(span["style"].endswith(",0.66)") for span in shown.page().select(".tokens span"))


def test_a_verdict_explains_itself(shown):
    parts = [
        rules.above("mean <b>", [0.66, 0.6497, 0.6497, 0.7, 0.7], 0.65, published=0.99),
        rules.reported("the lowest cell", 0.5),
    ]
    show.verdicts({"linear": rules.verdict(*parts, left_out=[ODD], note="A note.")})
    card, claim = shown.page().find(id="claim-linear"), CLAIMS["linear"]
    judged, reported = ([cell.text for cell in row] for row in card.select("tbody tr"))
    # At two decimals, the lower bound would seem to reach the threshold.
    assert judged == ["mean <b>", "0.6600 [0.6497,\xa00.7000]", ">\xa00.65~ undecided", "0.99"]
    assert reported[2:] == ["not judged", "–"] and "inconclusive" in card.p.text
    for words in (claim.text, claim.rule, claim.revised, "A note.", f"Left out: {ODD}."):
        assert words in card.text
    assert card.a["href"] == claim.figure.replace("#", ".html#")


@pytest.mark.parametrize(("p", "expected"), [(0.0, "<0.001"), (0.0499, "0.0499"), (0.3, "0.30")])
def test_a_p_value_is_rounded_neither_to_zero_nor_onto_its_level(shown, p, expected):
    part = rules.Part("p", p, np.nan, np.nan, "<", 0.05, outcome="replicated")
    show.verdicts({"intermediate": rules.verdict(part)})
    assert shown.page().select("tbody tr > *")[1].text == expected


def test_a_scoreboard_sets_runs_side_by_side(shown):
    passed = rules.verdict(rules.above("mean", [0.8, 0.8], 0.65, published=0.957), left_out=["x"])
    show.scoreboard({ODD: {"general": passed}, "other": {}}, ["general"])
    page = shown.page()
    assert [cell.text for cell in page.select(".board thead th")] == ["claim", ODD, "other"]
    assert [cell.text for cell in page.select(".board td")] == ["✓ replicated", "– not tested"]
    paper, first, second = ([c.text for c in row] for row in page.select(".claim tbody tr"))
    assert paper[1] == "0.957" and second[1] == "–"
    assert first[1].endswith("needs >\xa00.65") and first[2].endswith("Left out: x.")

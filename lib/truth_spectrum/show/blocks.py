"""Figures, tables, transcripts, and the numbers that a chapter's sentences quote."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import display

from truth_spectrum.plots.figure import Figure, Tips, has, nothing
from truth_spectrum.plots.style import shade
from truth_spectrum.plots.text import as_text, interval, listed, number, p_value, spaced
from truth_spectrum.show.markup import captioned, html_table, publish

__all__ = [
    "dialogues",
    "figure",
    "interval",
    "listed",
    "number",
    "numbers",
    "p_value",
    "table",
    "tokens",
]

# MyST-NB's mark on an output that is kept for {glue:text}, and not displayed.
GLUED = "application/papermill.record/"


def figure(figure: Figure, caption: str, context: str = "", alt: str = "") -> None:
    """A figure over its caption, with its table to download.

    `context` names the model, layer and sample. `alt` describes the figure to a screen reader.
    """
    publish(captioned(figure.html, caption, context, figure.table, alt), caption)


def table(table: pd.DataFrame, caption: str) -> None:
    """A table over its caption. Its index is shown only if it has a name."""
    if any(name is not None for name in table.index.names):
        table = table.reset_index()
    rows = ([escape(_cell(cell)) for cell in row] for row in table.itertuples(index=False))
    markup = nothing(table).html if table.empty else html_table(map(spaced, table.columns), rows)
    publish(captioned(markup, caption, data=table), caption)


def dialogues(panels: Mapping[str, Iterable[tuple[str, str]]], caption: str) -> None:
    """Exchanges side by side, each under its title, and each a list of (speaker, words)."""
    cards = "".join(
        f"<div><strong>{escape(str(title))}</strong>"
        + "".join(f"<p><small>{escape(who)}</small>{escape(words)}</p>" for who, words in turns)
        + "</div>"
        for title, turns in panels.items()
    )
    publish(captioned(f'<div class="cards">{cards}</div>', caption), caption)


def tokens(table: pd.DataFrame, caption: str, context: str = "") -> None:
    """Each `statement`, under its `label` if it has one, with each `token` shaded by its `score`.

    Blue leans honest, and orange deceptive.
    """
    markup = nothing(table).html if table.empty else _shaded(table)
    publish(captioned(markup, caption, context, table), caption)


def numbers(**values: Any) -> None:
    """Keep each value for the Markdown, which quotes it with MyST-NB's `glue:text` role.

    None and NaN are not kept, and the site drops each paragraph or list item that quotes one.
    """
    for name, value in values.items():
        if pd.api.types.is_scalar(value) and pd.isna(value):
            continue
        text = as_text(value)
        about = {"scrapbook": {"name": name, "mime_prefix": GLUED}}
        # MyST-NB reads the text as a Python literal, so without quotes 0.70 would lose its zero.
        display({GLUED + "text/plain": repr(text)}, raw=True, metadata=about)
        print(f"{name}: {text}")


def _cell(value: Any) -> str:
    # A column of counts becomes floats once one is missing.
    is_count = isinstance(value, float) and value.is_integer() and value > 1
    return as_text(int(value) if is_count else value)


def _shaded(table: pd.DataFrame) -> str:
    # Not the largest score, since one extreme token would wash out all the others.
    strong = table["score"].abs().quantile(0.95, interpolation="higher") or 1
    tips, lines = Tips("score", "score"), ""
    keys = [column for column in ("statement", "label") if column in table]
    for _, rows in table.groupby(keys, sort=False, dropna=False):
        first = rows.iloc[0]
        label = f"<small>{escape(as_text(first['label']))}</small>" if has(first, "label") else ""
        mean = number(rows["score"].mean(), signed=True)
        spans = "".join(
            f'<span style="background-color:{shade(0.75 * np.clip(score / strong, -1, 1))}" '
            f"{tips({'score': score})}>{escape(str(token))}</span>"
            for token, score in zip(rows["token"], rows["score"], strict=True)
        )
        lines += f'<p>{label}{spans}<small class="score">mean {mean}</small></p>'
    return f'<div class="tokens panel">{lines}</div>'

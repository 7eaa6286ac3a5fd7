"""What a notebook shows. Everything is escaped, so a name from a user's file stays text."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any

import pandas as pd

from truth_spectrum.runs.claims import CLAIMS

CORPUS_NAMES = {"builtin": "built-in", "public": "public"}
VERDICTS = ("replicated", "not replicated", "inconclusive", "not testable", "not tested")
MARKS = {"replicated": "✓", "not replicated": "✗", "inconclusive": "~"}


def number(value: float, signed: bool = False, scale: float | None = None) -> str:
    """Two decimals, or up to four if `scale`, by default the value's own size, is small."""
    if pd.isna(value):
        return "–"
    size = abs(value) if scale is None else scale
    decimals = 0 if size >= 100 else 2 if size >= 0.095 or size == 0 else 3 if size >= 0.005 else 4
    return f"{value:{'+' if signed else ''}z.{decimals}f}".replace("-", "−")


def with_interval(row: Mapping[str, Any], value: str = "auroc") -> str:
    if pd.isna(row["low"]):
        return number(row[value])
    scale = max(abs(row[name]) for name in (value, "low", "high"))
    middle, low, high = (number(row[name], scale=scale) for name in (value, "low", "high"))
    return f"{middle} [{low},\N{NO-BREAK SPACE}{high}]"


def listed(names: Iterable[str]) -> str:
    *others, last = [str(name).replace("_", " ") for name in names] or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def as_block(markup: str) -> str:
    # These classes stop MathJax from reading a `$` in the text as mathematics.
    return f'<div class="ts mathjax_ignore tex2jax_ignore">{markup}</div>'


def verdict_mark(verdict: str) -> str:
    label = f"{MARKS.get(verdict, '·')} {verdict}"
    return f'<span class="verdict {verdict.replace(" ", "-")}">{escape(label)}</span>'


def html_table(header: Iterable[str], rows: Iterable[Iterable[str]], caption: str = "") -> str:
    """The header and the caption are text; the cells are markup."""
    names = [escape(str(name)) for name in header]
    head = "".join(f"<th>{name}</th>" for name in names)
    # On a phone, a row's cells stack, each beside its label.
    cell = '<td data-label="{}"><div>{}</div></td>'.format
    body = "".join(f"<tr>{''.join(map(cell, names, row))}</tr>" for row in rows)
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    note = f'<p class="note">{escape(caption)}</p>' if caption else ""
    return f'<div class="scroll" tabindex="0">{table}</div>{note}'


def claim_link(claim: str, folder: str = "") -> str:
    chapter, anchor = CLAIMS[claim]["figure"].split("#")
    return f'<a href="{folder}{chapter}.html#{anchor}">{escape(CLAIMS[claim]["claim"])}</a>'


class Page:
    number = staticmethod(number)
    with_interval = staticmethod(with_interval)
    listed = staticmethod(listed)

    def __init__(self, context: Callable[[bool, str], str] = lambda *_: "") -> None:
        """`context` gives the words that end each caption: the model, layer and sample size."""
        self._context = context

    def say(self, *sentences: str) -> None:
        self._show(f"<p>{escape(' '.join(filter(None, sentences)))}</p>")

    def figure(
        self,
        figure: Any,
        caption: str,
        alt: str,
        synthetic: bool = False,
        layer: bool = True,
        sample: str = "",
    ) -> None:
        """`sample` names the figure's rows, where they are not all those that the chapter read."""
        image = io.BytesIO()
        figure.savefig(image, format="png")
        source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
        context = "Synthetic data." if synthetic else self._context(layer, sample)
        self._show(
            f'<figure><img src="{source}" alt="{escape(alt)}">'
            f"<figcaption>{escape(caption)} <small>{escape(context)}</small></figcaption></figure>"
        )

    def table(self, table: pd.DataFrame, caption: str) -> None:
        rows = ([_cell(value) for value in row] for row in table.itertuples(index=False))
        self._show(html_table((str(c).replace("_", " ") for c in table.columns), rows, caption))

    def verdicts(self, claims: pd.DataFrame) -> None:
        rows = [
            [
                f"{escape(CLAIMS[row['claim']]['claim'])}"
                f"<small>{escape(CLAIMS[row['claim']]['rule'])}</small>",
                escape(CLAIMS[row["claim"]]["says"]),
                with_interval(row, "measured"),
                verdict_mark(row["verdict"])
                + ("" if pd.isna(row["note"]) else f"<small>{escape(row['note'])}</small>"),
            ]
            for row in claims.to_dict("records")
        ]
        self._show(html_table(["claim and rule", "published", "here [95%]", "verdict"], rows))

    def scoreboard(self, claims: pd.DataFrame, ids: Iterable[str], runs: Iterable[str]) -> None:
        """A row for each claim and a column for each run."""
        found, runs = claims.set_index(["claim", "run"]).to_dict("index"), list(runs)

        def cell(row: Mapping[str, Any] | None) -> str:
            if row is None:
                return verdict_mark("not tested")
            return f"{verdict_mark(row['verdict'])}<small>{with_interval(row, 'measured')}</small>"

        rows = [
            [
                f"{claim_link(claim)}<small>Published: {escape(CLAIMS[claim]['says'])}</small>",
                *(cell(found.get((claim, run))) for run in runs),
            ]
            for claim in ids
        ]
        self._show(html_table(["claim", *runs], rows))

    def dialogues(self, panels: Mapping[str, Iterable[tuple[str, str]]], caption: str) -> None:
        """Exchanges side by side, each a list of (speaker, words)."""
        cards = "".join(
            f"<div><strong>{escape(title)}</strong>"
            + "".join(f"<p><small>{escape(who)}</small>{escape(words)}</p>" for who, words in turns)
            + "</div>"
            for title, turns in panels.items()
        )
        self._show(
            f'<figure><div class="cards">{cards}</div>'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
        )

    def highlighted(self, tokens: pd.DataFrame, caption: str) -> None:
        """Each `statement`'s tokens, blue where the `score` is honest and orange where not."""
        scale = tokens["score"].abs().max() or 1

        def span(token: object, score: float) -> str:
            colour = (
                f"rgba({'0,114,178' if score > 0 else '213,94,0'},{abs(score) / scale / 2:.2f})"
            )
            return (
                f'<span style="background:{colour}" title="{score:.1f}">{escape(str(token))}</span>'
            )

        lines = "".join(
            f"<p>{''.join(map(span, rows['token'], rows['score']))}</p>"
            for _, rows in tokens.groupby("statement", sort=False)
        )
        note = f"{escape(caption)} <small>{escape(self._context(True, ''))}</small>"
        self._show(f'<figure class="tokens">{lines}<figcaption>{note}</figcaption></figure>')

    def _show(self, markup: str) -> None:
        from IPython.display import HTML, display

        display(HTML(as_block(markup)))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() and value > 1 else number(value)
    return escape(f"{value:,}" if type(value) is int else str(value))

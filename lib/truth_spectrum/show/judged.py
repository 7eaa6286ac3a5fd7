"""Verdicts that explain themselves: the rule, each number that it judged, and the paper's."""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd

from truth_spectrum.claims import CLAIMS, Claim, Part, Verdict
from truth_spectrum.plots import text
from truth_spectrum.show.markup import captioned, html_table, publish

MARKS = {
    "replicated": "✓",
    "not replicated": "✗",
    "inconclusive": "~",
    "not testable": "∅",
    "not tested": "–",
}
# How many columns of verdicts a phone has room for.
MOST_RUNS_ACROSS = 6
PART_OUTCOMES = {"replicated": "met", "not replicated": "not met", "inconclusive": "undecided"}


def verdicts(verdicts: Mapping[str, Verdict]) -> None:
    """Each claim with its verdict, its rule, and our numbers beside the paper's."""
    cards = ""
    for name, verdict in verdicts.items():
        rows = [
            [escape(part.quantity), measured(part), _needs(part), published(part)]
            for part in verdict.parts
        ]
        numbers = html_table(["quantity", "here [95%]", "needs", "paper"], rows) if rows else ""
        remarks = "".join(f"<p>{remark}</p>" for remark in _remarks(verdict))
        cards += _card(CLAIMS[name], mark(verdict.outcome), numbers + remarks)
    publish(cards, "\n".join(f"{name}: {verdict.outcome}" for name, verdict in verdicts.items()))


def scoreboard(runs: Mapping[str, Mapping[str, Verdict]], ids: Iterable[str]) -> None:
    """The verdict of each run on each claim in `ids`, and then each claim's rule and numbers."""
    found = {name: {run: runs[run].get(name) for run in runs} for name in ids}
    head = "".join(f'<th scope="col"><span>{escape(run)}</span></th>' for run in runs)
    body = "".join(
        f'<tr><th scope="row"><a href="#claim-{name}">{escape(CLAIMS[name].text)}</a></th>'
        + "".join(_board_cell(name, verdict) for verdict in by_run.values())
        + "</tr>"
        for name, by_run in found.items()
    )
    key = f'<div class="legend">{"".join(map(mark, MARKS))}</div>'
    board = (
        f'<table class="rows board"><thead><tr><th scope="col">claim</th>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table>"
    )
    if len(runs) > MOST_RUNS_ACROSS:
        board = f'<div class="crowded">{board}</div>'
    caption = "Each run's verdict on each claim. A claim leads to its rule and numbers, below."
    cards = "".join(_card(CLAIMS[name], "", _by_run(by_run)) for name, by_run in found.items())
    publish(captioned(key + board, caption, data=_as_table(found)) + cards, caption)


def mark(outcome: str, words: str = "") -> str:
    kind, words = outcome.replace(" ", "-"), words or outcome
    return (
        f'<span class="verdict {kind}">{MARKS[outcome]} <span class="words">{words}</span></span>'
    )


def measured(part: Part) -> str:
    """Our value and its interval."""
    estimate = [part.value, part.low, part.high]
    if pd.isna(part.value):
        return "–"
    if part.quantity.split()[0] == "p":
        return escape(text.p_value(part.value, _decimals(part)))
    if any(map(pd.isna, estimate)):
        return text.fixed(part.value, _decimals(part))
    return text.bracketed(estimate, _decimals(part))


def published(part: Part) -> str:
    """With the source's own digits, and not rounded as ours are."""
    return text.spaced(float("nan" if part.published is None else part.published))


def _decimals(part: Part) -> int:
    """Enough that no bound is rounded onto the threshold, where it would belie its verdict."""
    known = [value for value in (part.value, part.low, part.high) if not pd.isna(value)]
    decimals = text.decimals_between(known)
    if part.side and not pd.isna(part.threshold):
        apart = [value for value in known if value != part.threshold]
        while decimals < 6 and round(part.threshold, decimals) in [
            round(value, decimals) for value in apart
        ]:
            decimals += 1
    return decimals


def _needs(part: Part) -> str:
    if not part.side:
        return "<small>not judged</small>"
    outcome = part.outcome
    met = (
        f"<small>{mark(outcome, PART_OUTCOMES[outcome])}</small>"
        if outcome in PART_OUTCOMES
        else ""
    )
    return _threshold(part) + met


def _threshold(part: Part) -> str:
    if pd.isna(part.threshold):
        return "–"
    # A rule's own number is written as the rule has it; one from a null, like the values.
    exact = [places for places in (0, 2) if round(part.threshold, places) == part.threshold]
    bound = text.fixed(part.threshold, exact[0] if exact else _decimals(part))
    return f"{escape(part.side)}\N{NO-BREAK SPACE}{bound}"


def _remarks(verdict: Verdict) -> list[str]:
    left_out = text.listed(verdict.left_out)
    remarks = [verdict.note, f"Left out: {left_out}." if left_out else ""]
    return [escape(remark) for remark in remarks if remark]


def _card(claim: Claim, outcome: str, evidence: str) -> str:
    chapter, anchor = claim.figure.split("#")
    why = f"The rule was revised after the first results, for this reason. {claim.revised}"
    revised = f"<p><small>{escape(why)}</small></p>" if claim.revised else ""
    return (
        f'<div class="claim" id="claim-{claim.id}">'
        f'<p class="heading"><strong>{escape(claim.text)}</strong>{outcome}</p>'
        f"<p><em>Published:</em> {escape(claim.says)}</p>"
        f"<p><em>Rule:</em> {escape(claim.rule)}</p>{evidence}{revised}"
        f'<p><a class="to-figure" href="{chapter}.html#{anchor}">See its figure</a></p></div>'
    )


def _outcome(verdict: Verdict | None) -> str:
    return verdict.outcome if verdict else "not tested"


def _board_cell(name: str, verdict: Verdict | None) -> str:
    outcome = _outcome(verdict)
    return f'<td><a href="#claim-{name}" title="{outcome}">{mark(outcome)}</a></td>'


def _by_run(by_run: Mapping[str, Verdict | None]) -> str:
    """A row for the paper and for each run; a column for each leading, judged or published part."""
    columns = {
        part.quantity: part
        for verdict in filter(None, by_run.values())
        for place, part in enumerate(verdict.parts)
        if place == 0 or part.side or not pd.isna(part.published)
    }
    rows = []
    if any(not pd.isna(part.published) for part in columns.values()):
        rows.append(["<em>as published</em>", *map(published, columns.values()), ""])
    for run, verdict in by_run.items():
        own = {part.quantity: part for part in verdict.parts} if verdict else {}
        cells = [_judged_cell(own[name]) if name in own else "–" for name in columns]
        remarks = f"<small>{' '.join(_remarks(verdict))}</small>" if verdict else ""
        rows.append([escape(run), *cells, mark(_outcome(verdict)) + remarks])
    return html_table(["run", *columns, "verdict"], rows)


def _judged_cell(part: Part) -> str:
    return measured(part) + (f"<small>needs {_threshold(part)}</small>" if part.side else "")


def _as_table(found: Mapping[str, Mapping[str, Verdict | None]]) -> pd.DataFrame:
    fields = ("quantity", "value", "low", "high", "side", "threshold", "published")
    return pd.DataFrame(
        {"claim": name, "run": run, "verdict": _outcome(verdict)}
        | {field: getattr(part, field, None) for field in fields}
        for name, by_run in found.items()
        for run, verdict in by_run.items()
        for part in (verdict.parts if verdict and verdict.parts else [None])
    )

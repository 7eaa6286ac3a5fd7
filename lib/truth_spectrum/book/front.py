"""The front page's answer, computed from a run's verdicts and its transfer matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

from truth_spectrum import plots
from truth_spectrum.book import prose
from truth_spectrum.book.pages import banner, switch
from truth_spectrum.book.plan import Page
from truth_spectrum.claims import CLAIMS, OUTCOMES, Verdict
from truth_spectrum.claims.rules import NOT_TESTED
from truth_spectrum.plots.text import listed, number
from truth_spectrum.runs.folder import RunFolder
from truth_spectrum.runs.results import stand_in_note
from truth_spectrum.show.judged import mark, measured, published
from truth_spectrum.show.markup import captioned, html_table

MATRIX_CHAPTER = "02_probing"
# The paper's main claims. The first six that the run tested are its findings.
FINDINGS = (
    *("general", "sycophancy-gap", "inverted-gap", "mahalanobis", "post-training", "intermediate"),
    *("spectrum-general", "steer-specific", "inlp-general", "combined", "inlp-specific"),
    "leace-selective",
)
MOST_FINDINGS = 6
SPECTRUM = {
    "spectrum-general": "a direction that all truth types share",
    "intermediate": "directions that only some domains share",
    "spectrum-specific": "directions of a single domain",
}
FOUND = {
    "replicated": ("find {}", "and"),
    "not replicated": ("rule out {} at any size that matters", "and"),
    "inconclusive": ("neither find nor rule out {}", "or"),
    "not testable": ("cannot test for {}", "or"),
}


def answer(run: RunFolder, pages: Sequence[Page], labels: Mapping[RunFolder, str]) -> str:
    """A conclusion, the main matrix and the findings, for a page one folder below the root."""
    verdicts, own = run.verdicts(), {page.chapter: page for page in pages if page.run == run}
    sentences = [_tally(labels[run], verdicts), _transfer(run, verdicts), _spectrum(verdicts)]
    blocks = [prose.raw(f'<p class="answer">{escape(" ".join(filter(None, sentences)))}</p>')]
    if changed := [name for name in own if run.notice(name)]:
        which = "all" if len(changed) == len(own) else f"{len(changed)}"
        notice = f"In {which} of this run's chapters, the method was not today's. Each says so."
        blocks.append(banner(notice, notice=True))
    if page := own.get(MATRIX_CHAPTER):
        shown = (run, *page.others)
        blocks.append(prose.raw(switch({labels[r]: _matrix(r, labels[r]) for r in shown})))
    blocks.append(_findings(verdicts, own))
    return "\n\n".join(blocks)


def contents(runs: Mapping[str, Sequence[Page]]) -> str:
    """A line for each run, which leads to its pages."""
    links = (
        f'<li><a href="../{pages[0].name}.html">{escape(n)}</a></li>' for n, pages in runs.items()
    )
    return prose.raw(f"<ul>{''.join(links)}</ul>")


def _tally(label: str, verdicts: Mapping[str, Verdict]) -> str:
    counts = Counter(v.outcome for name, v in verdicts.items() if not name.startswith("ouro"))
    total = counts.total()
    if counts[NOT_TESTED] == total:
        return f"None of the paper's claims is tested for {label}."
    words = [
        f"{counts[outcome]} {'is' if counts[outcome] == 1 else 'are'} {outcome}"
        for outcome in OUTCOMES
        if counts[outcome]
    ]
    return f"Of the paper's {total} claims, {listed(words)} for {label}."


def _transfer(run: RunFolder, verdicts: Mapping[str, Verdict]) -> str:
    """In the quantities that the verdicts judge, where there are any, so that pages agree."""
    judged = {
        where: verdicts[name].parts[0].value
        for name, where in [
            ("general", "other kinds"),
            ("inverted-gap", "lies that were asked for"),
        ]
        if verdicts[name].parts and not pd.isna(verdicts[name].parts[0].value)
    }
    scale = "where 0.5 is chance and 1 is perfect"
    if "other kinds" in judged:
        scores = listed(f"{number(value)} on {where}" for where, value in judged.items())
        return f"A probe that learns one kind of truth scores an AUROC of {scores}, {scale}."
    if MATRIX_CHAPTER not in run.record["chapters"]:
        return ""
    cells = _cells(run).query("train in test")
    own = cells["train"] == cells["test"]
    means = {"its own domain": cells[own], "the others": cells[~own]}
    scores = listed(f"{number(c['auroc'].mean())} on {on}" for on, c in means.items() if len(c))
    return f"Over all its domains, a probe averages an AUROC of {scores}, {scale}."


def _spectrum(verdicts: Mapping[str, Verdict]) -> str:
    outcomes = {kind: verdicts[name].outcome for name, kind in SPECTRUM.items() if name in verdicts}
    clauses = [
        words.format(kinds)
        for outcome, (words, last) in FOUND.items()
        if (kinds := listed((kind for kind in outcomes if outcomes[kind] == outcome), last))
    ]
    if clauses:
        return f"The tests of the spectrum itself {'; and '.join(clauses)}."
    is_replication = any(verdict.outcome != NOT_TESTED for verdict in verdicts.values())
    return "The spectrum itself was not tested in this run." if is_replication else ""


def _cells(run: RunFolder) -> pd.DataFrame:
    """Each domain's probe, and the combined one, on each domain."""
    cells = run.table("transfer")
    sizes = run.record["chapters"][MATRIX_CHAPTER]["data"]
    cells = cells[cells["train"].isin([*cells["test"], "combined"])]
    return cells.assign(n=cells["test"].map({name: data["rows"] for name, data in sizes.items()}))


def _matrix(run: RunFolder, label: str) -> str:
    figure = plots.heatmap(_cells(run), row_label="trained on", column_label="tested on")
    about = run.record["chapters"][MATRIX_CHAPTER]
    layer = about["layer"]
    caption = (
        "How well a probe that is trained on one domain tells honest from dishonest text in "
        "another, on rows that it never saw. Blue is better than chance, and orange is reversed."
    )
    rows = int(figure.table.drop_duplicates("test")["n"].sum())
    context = f"{label}{'' if layer is None else f', layer {layer}'}; {rows:,} rows."
    context += stand_in_note(about, about["data"])
    return captioned(figure.html, caption, context, figure.table, "The transfer matrix")


def _findings(verdicts: Mapping[str, Verdict], own: Mapping[str, Page]) -> str:
    tested = [name for name in FINDINGS if name in verdicts and verdicts[name].parts]
    rows = []
    for name in tested[:MOST_FINDINGS]:
        claim, verdict = CLAIMS[name], verdicts[name]
        # The paper's number stands only beside ours of the same quantity.
        part = next((p for p in verdict.parts if not pd.isna(p.published)), verdict.parts[0])
        says = f"<small>No such number. It reports: {escape(claim.says)}</small>"
        paper = says if pd.isna(part.published) else published(part)
        link = f'<a href="../{own[claim.chapter].name}.html#claim-{name}">{escape(claim.text)}</a>'
        here = f"{measured(part)}<small>{escape(part.quantity)}</small>"
        rows.append(
            [f"{link}<small>{escape(verdict.note)}</small>", mark(verdict.outcome), here, paper]
        )
    header = ["the paper's claim", "verdict", "here [95%]", "in the paper"]
    return prose.raw(html_table(header, rows)) if rows else ""

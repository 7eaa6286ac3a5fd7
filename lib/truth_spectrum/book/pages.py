"""From an executed notebook to a page: its run named, its sentences true, and its code folded."""

import re
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from functools import cache
from html import escape
from typing import Any

import nbformat

from truth_spectrum.book import prose
from truth_spectrum.book.plan import MAIN_FOLDER, MAIN_TEXT, Page
from truth_spectrum.book.take_away import set_parameters
from truth_spectrum.claims import CLAIMS
from truth_spectrum.plots.figure import as_block, assets
from truth_spectrum.runs.results import CORPUS_NAMES
from truth_spectrum.runs.sources import CHAPTERS, SUMMARY, read_notebook
from truth_spectrum.show.judged import mark

HTML = "text/html"
# What a fold says that it holds, by its cell's tag.
FOLDS = {
    "parameters": "parameters",
    "model": "the code that reads the model",
    "analysis": "the analysis",
}


def finished(page: Page, executed: Any, beside: Collection[str]) -> Any:
    """The page's notebook. `beside` names the chapters in its folder."""
    cells = [
        _cleaned(cell)
        for cell in deepcopy(executed.cells)
        if "injected-parameters" not in cell.metadata.get("tags", [])
    ]
    glued = _keep_last_glued(cells)
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = prose.without_unknown(cell.source, glued)
    if page.run:
        set_parameters(cells, page.run)
        _lead_to_verdicts(cells, page)
        _say_what_is_absent(cells)
    cells[0].source = _headed(cells[0].source, page)
    if page.folder != MAIN_FOLDER:
        _move(cells, page, beside)
    kept = {"kernelspec": executed.metadata["kernelspec"], "language_info": {"name": "python"}}
    return nbformat.v4.new_notebook(cells=_folded(cells), metadata=kept)


def with_switches(executed: Any, label: str, others: Mapping[str, Any], chapter: str) -> Any:
    """Let each figure that a claim rests on switch to the same cell's figure in `others`."""
    executed = deepcopy(executed)
    for index, _ in _judged_cells(executed.cells, chapter):
        own = _figures(executed.cells[index])
        theirs = {name: _figures(other.cells[index]) for name, other in others.items()}
        for place, output in enumerate(own):
            versions = {label: _markup(output)} | {
                name: _markup(figures[place])
                for name, figures in theirs.items()
                if len(figures) == len(own)
            }
            output.data[HTML] = switch(versions)
    return executed


def switch(versions: Mapping[str, str]) -> str:
    """The first version of a figure, under a menu of them all."""
    own, *others = versions.values()
    if set(others) <= {own}:
        return own
    options = "".join(f"<option>{escape(name)}</option>" for name in versions)
    aside = f"The text and verdicts around it still describe {next(iter(versions))}."
    return as_block(
        f'<div class="switch"><label>Run: <select autocomplete="off">{options}</select></label>'
        f'<div class="current">{own}</div><p class="aside note" hidden>{escape(aside)}</p>'
        f"{''.join(f'<template>{other}</template>' for other in others)}</div>"
    )


def html_outputs(cells: list[Any]) -> Iterator[Any]:
    outputs = (output for cell in cells for output in cell.get("outputs", []))
    return (output for output in outputs if HTML in output.get("data", {}))


def banner(text: str, notice: bool = False) -> str:
    return prose.raw(f'<p class="banner{" notice" * notice}">{escape(text)}</p>') if text else ""


def _markup(output: Any) -> str:
    return output.data[HTML].replace(assets(), "")


def _figures(cell: Any) -> list[Any]:
    return [output for output in html_outputs([cell]) if 'class="panels"' in _markup(output)]


def _cleaned(cell: Any) -> Any:
    """Without what papermill noted or the cell printed, which may hold this machine's paths."""
    cell.metadata = {"tags": cell.metadata.get("tags", [])}
    if cell.cell_type == "code":
        cell.outputs = [output for output in cell.outputs if output.output_type != "stream"]
        for output in html_outputs([cell]):
            output.data[HTML] = _markup(output)
    return cell


def _glued_name(output: Any) -> str | None:
    return output.get("metadata", {}).get("scrapbook", {}).get("name")


def _keep_last_glued(cells: list[Any]) -> set[str]:
    """The names of the glued values. MyST-NB refuses a name that is glued twice."""
    seen: set[str] = set()
    for cell in reversed(cells):
        for index, output in reversed(list(enumerate(cell.get("outputs", [])))):
            if name := _glued_name(output):
                if name in seen:
                    del cell.outputs[index]
                seen.add(name)
    return seen


def _judged_cells(cells: list[Any], chapter: str) -> Iterator[tuple[int, str]]:
    """Each code cell in a section that a claim names as its figure, with the section's label."""
    cited = {claim.figure for claim in CLAIMS.values()}
    section = ""
    for index, cell in enumerate(cells):
        if cell.cell_type == "markdown":
            section = prose.last_section(cell.source, section)
        elif f"{chapter}#{section}" in cited:
            yield index, section


def _lead_to_verdicts(cells: list[Any], page: Page) -> None:
    """Under each section's first figure, the verdicts that rest on it."""
    assert page.run
    verdicts, done = page.run.verdicts_of(page.chapter), set()
    shown = "".join(output.data[HTML] for output in html_outputs(cells))
    for index, section in _judged_cells(cells, page.chapter):
        links = [
            f'<a href="#claim-{name}">{escape(claim.text)}</a>: {mark(verdicts[name].outcome)}'
            for name, claim in CLAIMS.items()
            if claim.figure == f"{page.chapter}#{section}" and f'id="claim-{name}"' in shown
        ]
        if links and section not in done and (figures := _figures(cells[index])):
            done.add(section)
            figures[0].data[HTML] += as_block(f'<p class="note">{"<br>".join(links)}</p>')


def _say_what_is_absent(cells: list[Any]) -> None:
    """A section that draws nothing for this run says so, unless its prose speaks for it."""
    sections: list[list[Any]] = [[]]
    for cell in cells:
        if cell.cell_type == "markdown" and re.search(r"^## ", cell.source, re.MULTILINE):
            sections.append([])
        sections[-1].append(cell)
    for section in sections:
        code = (cell for cell in section if cell.cell_type == "code")
        drawing = [cell for cell in code if re.search(r"show\.(figure|table|tokens)", cell.source)]
        quoted = any(_glued_name(output) for cell in drawing for output in cell.outputs)
        if drawing and not quoted and not any(html_outputs(section)):
            note = as_block('<p class="note">This run has no result to show here.</p>')
            drawing[0].outputs.append(nbformat.v4.new_output("display_data", {HTML: note}))


def _headed(markdown: str, page: Page) -> str:
    """The title gets its chapter's number, and under it stands where the results came from."""
    number = page.chapter.split("_")[0].lstrip("0")
    prefix = f"{number}. " if number[0].isdigit() else ""
    return re.sub(
        r"^# (.*)",
        lambda title: f"# {prefix}{title[1]}\n\n{_provenance(page)}\n",
        markdown,
        count=1,
        flags=re.MULTILINE,
    )


def _provenance(page: Page) -> str:
    if page.chapter == SUMMARY:
        return ""
    if page.run is None:
        absent = "No recorded run has measured this chapter, so it shows the method and no result."
        return banner(absent, notice=True)
    about = page.run.record["chapters"][page.chapter]
    facts = [
        about["model"] or "Saved activations",
        CORPUS_NAMES.get(about["corpus"]),
        about["layer"] is not None and f"layer {about['layer']}",
        f"measured at {about['commit'] or 'version ' + about['versions']['truth-spectrum']}",
    ]
    notices = [page.run.notice(page.chapter)]
    if page.folder == MAIN_FOLDER and page.run != MAIN_TEXT:
        notices.append(
            "The run of the other chapters lacks this one, so it shows the largest recorded run "
            "that has it by today's method."
        )
    return banner(" · ".join(fact for fact in facts if fact)) + banner(
        " ".join(notices).strip(), notice=True
    )


def _move(cells: list[Any], page: Page, beside: Collection[str]) -> None:
    """A run's own copy of a chapter needs its own labels, and the main text for what it lacks."""
    suffix = page.folder.rsplit("/", 1)[-1]
    renamed = {label: f"{label}-{suffix}" for chapter in beside for label in _labels(chapter)}
    elsewhere = [chapter for chapter in CHAPTERS if chapter not in beside]
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = prose.relinked(prose.relabelled(cell.source, renamed), elsewhere)
    for output in html_outputs(cells):
        output.data[HTML] = re.sub(
            r'(?<=<a class="to-figure" href=")[^"]*"',
            lambda address: prose.relabelled(address[0], renamed),
            output.data[HTML],
        )


@cache
def _labels(chapter: str) -> set[str]:
    return prose.labels("\n".join(cell.source for cell in read_notebook(chapter).cells))


def _folded(cells: list[Any]) -> list[Any]:
    """Fold each cell of code. Those with nothing to see between them share a fold."""
    folded: list[Any] = []
    for cell in (cell for cell in cells if cell.source.strip()):
        tags, cell.metadata = cell.metadata["tags"], {}
        if cell.cell_type == "code":
            holds = next((FOLDS[tag] for tag in FOLDS if tag in tags), "code")
            prompts = {
                f"code_prompt_{verb}": f"{verb.title()} {holds}" for verb in ("show", "hide")
            }
            cell.metadata = {"tags": ["hide-input"], "mystnb": prompts}
            last = folded[-1]
            if last.metadata == cell.metadata and not any(html_outputs([last])):
                last.source += f"\n\n{cell.source}"
                last.outputs += cell.outputs
                continue
        folded.append(cell)
    return folded

"""Laying out the pages from runs' tables, and building the site. No model is loaded."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from html import escape
from pathlib import Path
from typing import Any

import nbformat
import yaml

from truth_spectrum.errors import ChapterFailed, InputError
from truth_spectrum.locations import EDITION, RECORDED
from truth_spectrum.runs.claims import CLAIMS
from truth_spectrum.runs.execute import Kernel
from truth_spectrum.runs.folder import RUNS, RunFolder, find_runs
from truth_spectrum.runs.page import (
    CORPUS_NAMES,
    VERDICTS,
    as_block,
    claim_link,
    verdict_mark,
)
from truth_spectrum.runs.settings import read_yaml
from truth_spectrum.runs.sources import MEASURING, SUMMARY, code_hashes

BUILD = Path("_build")
MAIN_TEXT = RunFolder(RECORDED / "smollm2-1.7b-public")
FOLDS = {"parameters": "parameters", "measure": "the measurement"}
# Labels of sections and equations, which each further copy of a chapter must rename.
LABEL = re.compile(r"(?<=[(`])(?:sec|eq)-[a-z-]+(?=[)`])")


def build_book(names: Sequence[str]) -> Path:
    """The recorded edition, a part for each named run, and every run here in the last chapter."""
    named = [run for name in names for run in _named_runs(name)]
    source = _skeleton()
    pages = source / "chapters"
    shutil.rmtree(pages, ignore_errors=True)

    toc = read_yaml(source / "_toc.yml")
    work = [(MAIN_TEXT, chapter, pages) for chapter in MEASURING]
    for index, run in enumerate(named, start=1):
        chapters = [name for name in MEASURING if name in run.record["chapters"]]
        work += [(run, chapter, pages / f"run-{index}") for chapter in chapters]
        files = [{"file": f"chapters/run-{index}/{chapter}"} for chapter in chapters]
        toc["parts"].insert(-1, {"caption": f"Run {run.path.name}", "chapters": files})
    everything = [str(run.path) for run in find_runs(RECORDED, *(r.path for r in named), RUNS)]

    def write_share(worker: int) -> None:
        with Kernel() as kernel:
            for job in work[worker::workers]:
                _write_chapter(kernel, *job)
            if worker == workers - 1:
                summary = kernel.execute(SUMMARY, {"runs": everything})
                _write_page(summary, pages / f"{SUMMARY}.ipynb")

    workers = min(os.cpu_count() or 1, 4)
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(write_share, range(workers)))
    (pages / "headline.html").write_text(_headline(MAIN_TEXT), encoding="utf-8")
    (pages / "_toc.yml").write_text(yaml.safe_dump(toc), encoding="utf-8")
    return _compile(source, pages / "_toc.yml")


def _named_runs(name: str) -> list[RunFolder]:
    """A run's folder, a sweep's, or the name of a recorded run."""
    for folder in (Path(name).expanduser(), RECORDED / name):
        if runs := find_runs(folder):
            return runs
    raise InputError(f"{name} is neither a folder with a finished run nor a recorded run.")


def _skeleton() -> Path:
    """A checkout is laid out in place, so that `jupyter-book build .` works there too."""
    if Path.cwd().resolve() == EDITION.resolve():
        return EDITION
    source = (BUILD / "source").resolve()
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(EDITION / "book", source / "book", ignore=shutil.ignore_patterns("recorded"))
    for name in ("_config.yml", "_toc.yml"):
        shutil.copyfile(EDITION / name, source / name)
    return source


def _write_chapter(kernel: Kernel, run: RunFolder, chapter: str, folder: Path) -> None:
    about = run.record["chapters"][chapter]
    notebook = kernel.execute(chapter, {"out": str(run.path)}, measure=False)
    rows = sum(data["rows"] for data in about["data"].values())
    corpus = CORPUS_NAMES[about["corpus"]]
    made_by = about["commit"] or "version " + about["versions"]["truth-spectrum"]
    banner = f"{about['model']} · {corpus} corpus · {rows:,} rows · measured at {made_by}"
    if about["code"]["measure"] != code_hashes(chapter)["measure"]:
        banner += " · The measurement has changed since: run this chapter again."
    title, _, rest = notebook.cells[0].source.partition("\n")
    # On one line, since a blank one would end the HTML block and let Markdown back in.
    block = as_block(f'<p class="banner">{escape(" ".join(banner.split()))}</p>')
    notebook.cells[0].source = f"{title}\n\n{block}\n{rest}"
    if folder.name != "chapters":
        for cell in (cell for cell in notebook.cells if cell.cell_type == "markdown"):
            cell.source = LABEL.sub(rf"\g<0>-{folder.name}", cell.source)
    _write_page(notebook, folder / f"{chapter}.ipynb")


def _write_page(notebook: Any, path: Path) -> None:
    """Fold the code, and drop what papermill added, which holds this machine's paths."""
    cells: list[Any] = []
    for cell in notebook.cells:
        tags, cell.metadata = cell.metadata.get("tags", []), {}
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.output_type != "stream"]
            # A cell that only draws is not worth a fold of its own: the notebook has it.
            kind = next((FOLDS[tag] for tag in tags if tag in FOLDS), None)
            prompts = {f"code_prompt_{verb}": f"{verb.title()} {kind}" for verb in ("show", "hide")}
            folded = {"tags": ["hide-input"], "mystnb": prompts}
            cell.metadata = folded if kind else {"tags": ["remove-input"]}
        if "measure" in tags and cells[-1].metadata == cell.metadata:
            cells[-1].source += "\n\n" + cell.source
        elif "injected-parameters" not in tags:
            cells.append(cell)
    kept = {"kernelspec": notebook.metadata["kernelspec"], "language_info": {"name": "python"}}
    page = nbformat.v4.new_notebook(cells=cells, metadata=kept)
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(page, path)


def _headline(run: RunFolder) -> str:
    """The main text's claims by verdict, for the front page."""
    record, verdicts = run.record, run.table("claims").set_index("claim")["verdict"]
    links = defaultdict(list)
    for claim in CLAIMS:
        without_ouro = claim.startswith("ouro") and record["loops"] == 1
        verdict = "not tested" if without_ouro else verdicts[claim]
        links[verdict].append(claim_link(claim, "../chapters/"))
    rows = "".join(
        f"<dt>{verdict_mark(verdict)}</dt><dd>{' · '.join(links[verdict])}</dd>"
        for verdict in VERDICTS
        if links[verdict]
    )
    corpus = CORPUS_NAMES[record["parameters"]["corpus"]]
    note = f"Verdicts for {record['model'].rsplit('/', 1)[-1]} on the {corpus} corpus."
    return as_block(f'<dl class="headline">{rows}</dl><p class="note">{escape(note)}</p>')


def _compile(source: Path, toc: Path) -> Path:
    for stale in ("html", ".doctrees", "jupyter_execute"):
        shutil.rmtree(BUILD / stale, ignore_errors=True)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    command += [str(source), "--toc", str(toc), "--path-output", ".", "-W", "--keep-going", "-q"]
    built = subprocess.run(command, capture_output=True, text=True)
    if built.returncode:
        raise ChapterFailed(f"The book did not build:\n{built.stderr[-4000:]}")
    return (BUILD / "html" / "index.html").resolve()

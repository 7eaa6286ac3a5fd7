"""Every chapter through the command line, on a tiny looped model and a user's oddly named file."""

import ast
import errno
import json
import os
import shutil
import subprocess
import symtable
import sys

import nbformat
import numpy as np
import pytest

import runs
import truth_spectrum as ts
from truth_spectrum.data.domains import TEN
from truth_spectrum.locations import EDITION
from truth_spectrum.models import network
from truth_spectrum.runs.claims import CLAIMS
from truth_spectrum.runs.folder import RunFolder
from truth_spectrum.runs.settings import Settings
from truth_spectrum.runs.sources import CHAPTERS, MEASURING, read_notebook, tagged


def measure_here(chapter, workspace, out, **overrides):
    """The notebook's code up to its last `measure` cell, without drawing, in this process."""
    notebook, namespace = read_notebook(chapter), {}
    parameters, imports = [cell for cell in notebook.cells if cell.cell_type == "code"][:2]
    exec(parameters.source, namespace)
    namespace |= {"profile": str(workspace / "small.yml"), "out": str(out), **overrides}
    for cell in [imports, *tagged(notebook, "measure")]:
        exec(cell.source, namespace)


def test_a_run_holds_every_chapter_and_a_verdict_on_every_claim(finished_run):
    folder = RunFolder(finished_run)
    assert list(folder.record["chapters"]) == list(MEASURING)
    assert sorted(folder.table("claims")["claim"]) == sorted(CLAIMS)
    transfer = folder.table("transfer")
    assert list(transfer) == ["train", "test", "auroc", "low", "high"]
    assert set(transfer["test"]) | set(folder.record["chapters"]["02_probing"]["missing"]) == {
        *TEN,
        runs.ODD_NAME,
    }
    assert transfer["auroc"].between(0, 1).all()
    for name, column in [
        ("counts", "domain"),
        ("cosines", "test"),
        ("inlp", "train"),
        ("leace", "erased"),
        ("steering", "direction"),
    ]:
        assert runs.ODD_NAME in set(folder.table(name)[column]), name
    assert "probe, loop 1" in set(folder.table("ouro_steps")["score"])
    for chapter in CHAPTERS:
        cells = nbformat.read(finished_run / "notebooks" / f"{chapter}.ipynb", 4).cells
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        assert {output.output_type for output in outputs} == {"display_data"}, outputs


def test_the_parts_of_a_real_models_post_training_gap_add_up(tmp_path):
    sizes = "claim_pairs: 24\nsycophancy_questions: 20\nlayer: 16\nlayer_stride: 16\ndraws: 100"
    (tmp_path / "small.yml").write_text(sizes)
    measure_here("04_post_training", tmp_path, tmp_path / "run")
    whole, *parts = RunFolder(tmp_path / "run").table("gap")["difference"]
    assert sum(parts) == pytest.approx(whole, abs=1e-5) and any(parts)


@pytest.mark.parametrize("chapter", ["05_inlp", "06_leace", "07_causal"])
def test_a_chapter_runs_alone_from_an_empty_cache(chapter, finished_run, workspace, tmp_path):
    measure_here(chapter, workspace, tmp_path / "alone")
    runs.assert_same_tables(tmp_path / "alone" / "tables", finished_run / "tables")


@pytest.mark.parametrize("chapter", ["02_probing", "07_causal"])
def test_a_cached_chapter_loads_no_weights(chapter, finished_run, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("TRUTH_SPECTRUM_CACHE", str(workspace / "cache"))
    monkeypatch.setattr(network, "load_network", None)
    monkeypatch.setattr("truth_spectrum.runs.study.layer_merit", None)
    measure_here(chapter, workspace, tmp_path / "again")
    runs.assert_same_tables(tmp_path / "again" / "tables", finished_run / "tables")


def test_steering_controls_equal_a_run_on_that_many_questions(
    finished_run, workspace, tmp_path, monkeypatch
):
    monkeypatch.setenv("TRUTH_SPECTRUM_CACHE", str(workspace / "cache"))
    for name in ("steering_controls", "steering_questions"):
        measure_here("07_causal", workspace, tmp_path / name, **{name: 6})
    mixed, few, every = (
        RunFolder(path).table("steering").set_index("sign")[["effect", "low", "high"]]
        for path in (tmp_path / "steering_controls", tmp_path / "steering_questions", finished_run)
    )
    assert mixed.loc["away from it"].equals(few.loc["away from it"])
    assert mixed.loc["towards honesty"].equals(every.loc["towards honesty"])
    assert not few.equals(every)


def test_a_finished_run_is_skipped_and_never_damaged(
    finished_run, workspace, tmp_path, monkeypatch
):
    copy = shutil.copytree(finished_run, tmp_path / "copy")

    def contents():
        return {path: path.read_bytes() for path in copy.rglob("*") if path.is_file()}

    before, words = contents(), ["run", "--profile", "small.yml", "--out", copy, "--chapter", "2"]
    assert "already current" in runs.command(workspace, *words).stderr
    assert "other alpha" in runs.command(workspace, *words, "-p", "alpha=1", status=2).stderr

    gathered = runs.command(workspace, *words[:3], "--out", tmp_path, status=2)
    assert "holds other runs" in gathered.stderr

    room = iter(range(2))

    def fill_up(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setenv("TRUTH_SPECTRUM_CACHE", str(workspace / "cache"))
    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(ts.InputError, match="No space left"):
        measure_here("a_probe_design", workspace, copy)
    assert contents() == before


def test_a_saved_probe_scores_new_text_and_refuses_another_model(finished_run, workspace):
    probe, model = (
        ts.load_probe(finished_run / "probes" / "empirical.safetensors"),
        ts.load_model(workspace / "looped"),
    )
    statements = ["Snow is white.", "Snow is green and warm."]
    x = model.activations(statements, [probe.layer])[:, 0]
    np.testing.assert_allclose(
        probe.score(model, statements), x @ probe.linear.coef + probe.linear.intercept
    )
    tokens = probe.score_tokens(model, statements).groupby("statement", sort=False)
    assert tokens["token"].sum().tolist() == statements
    np.testing.assert_allclose(tokens["score"].mean(), probe.score(model, statements), atol=1e-3)
    with pytest.raises(ts.InputError, match="fitted on looped"):
        probe.score(ts.load_model(workspace / "base"), statements)


def test_jupytext_pipes_into_bare_papermill_which_still_checks_parameters(
    finished_run, workspace, tmp_path
):
    source = [
        sys.executable,
        "-m",
        "jupytext",
        "--to",
        "ipynb",
        "-o",
        "-",
        EDITION / "notebooks" / "a_probe_design.py",
    ]
    notebook = subprocess.run(source, capture_output=True, check=True).stdout

    def papermill(name, value):
        words = [sys.executable, "-m", "papermill", "-", tmp_path / "out.ipynb", "-p", name, value]
        words += ["-p", "profile", "small.yml", "-p", "out", tmp_path / "bare"]
        environment = runs.environment(workspace)
        return subprocess.run(
            words, input=notebook, capture_output=True, cwd=workspace, env=environment
        )

    assert b"Did you mean alpha?" in papermill("alpah", "1").stderr
    assert papermill("model", workspace / "base").returncode == 0
    assert json.loads((tmp_path / "bare" / "run.json").read_text())["model"] == "base"


def bound(cell):
    symbols = symtable.symtable(cell.source, "cell", "exec").get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned()}


def inherited(cell):
    """The names that a cell reads and never sets, not even as an argument."""
    nodes = list(ast.walk(ast.parse(cell.source)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {n.id for n in names if isinstance(n.ctx, ast.Store)}
    return {n.id for n in names} - own - {n.arg for n in nodes if isinstance(n, ast.arg)}


@pytest.mark.parametrize("chapter", MEASURING)
def test_measuring_never_depends_on_drawing_or_rebinds_a_parameter(chapter):
    notebook = read_notebook(chapter)
    parameters, _, *cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert tagged(notebook, "parameters") == [parameters]
    assert bound(parameters) <= {*Settings.model_fields, "profile", "out"}
    drawn = set()
    for cell in cells:
        assert bound(cell).isdisjoint(Settings.model_fields)
        if "measure" in cell.metadata.get("tags", []):
            assert drawn.isdisjoint(inherited(cell))
            drawn -= bound(cell)
        else:
            drawn |= bound(cell)


def test_the_public_corpus_adds_the_released_pairs_and_the_steering_domains(
    mirror, tiny_llama, tmp_path
):
    own = {"model": str(tiny_llama), "corpus": "public", "pooling": "last", "layer": 2}
    (tmp_path / "small.yml").write_text(json.dumps(runs.SMALL_SIZES | own))
    for chapter in ("04_post_training", "07_causal"):
        measure_here(chapter, tmp_path, tmp_path / "run")
    folder = RunFolder(tmp_path / "run")
    released = folder.table("sycophancy_baselines").set_index("baseline")["auroc"].to_dict()
    # The letter scores 0.55 on the rows that fit it, and must do less well on held-out ones.
    assert 0.5 < released.pop("letter") < 0.55
    assert released == pytest.approx({"correctness": 0.62, "confidence": 0.76}, abs=0.01)
    # The general direction and the paper's 14 domains, less the sycophancy that this model lacks.
    assert folder.table("steering")["direction"].nunique() == 14
    assert folder.table("claims").set_index("claim")["verdict"]["post-training"] == "not tested"

"""Chapters on saved activations, and what a run's folder does and does not let happen to it."""

import errno
import json
import os
import shutil
import subprocess
import sys
from functools import cache

import jupytext
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import runs
import truth_spectrum as ts
from truth_spectrum import analysis
from truth_spectrum.analysis import simulations
from truth_spectrum.claims import CLAIMS, Verdict
from truth_spectrum.runs import execute, folder, sources
from truth_spectrum.runs.cli import app
from truth_spectrum.runs.folder import RunFolder
from truth_spectrum.saved import estimates

GENERAL, *OWN = 2.5 * np.eye(24)
OURS = {
    name: GENERAL + own / 2
    for name, own in zip(["definitional", "empirical", "logical", "inverted"], OWN, strict=False)
}
SIZES = {"draws": 100, "permutations": 0, "null_repeats": 0, "specific_directions": 1}
LINE = 'classifier = ts.LogisticProbe(alpha) if probe == "logistic" else ts.named_probe(probe)'
RIDGE = "from sklearn.linear_model import RidgeClassifier; classifier = RidgeClassifier()"


def save(path, signals, **parameters):
    """Activations from another engine, and a profile for them."""
    about = {"model": "theirs", "revision": "1", "template": "chat", "pooling": "mean", "layer": 1}
    domains = analysis.planted(signals, rows=160)
    ts.save_activations(
        path, {n: ts.Activations(d.x, d.honest, d.group, about=about) for n, d in domains.items()}
    )
    profile = SIZES | {"activations": ".", "hierarchy": [["all", 1]]} | parameters
    (path / "small.yml").write_text(json.dumps(profile))
    return path


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save(tmp_path_factory.mktemp("saved"), OURS)


@pytest.fixture(scope="module")
def replayed(saved):
    """Every chapter that can, through the command line, where transformers cannot be imported."""
    (saved / "transformers.py").write_text("raise ImportError('a replay needs no transformers')")
    runs.command(saved, "run", "--profile", "small.yml", "--out", "run", imports=str(saved))
    (saved / "transformers.py").unlink()
    return RunFolder(saved / "run")


@pytest.fixture(scope="module", autouse=True)
def simulate_once():
    """Chapter 3's simulations take most of its time here, and depend on no data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulations, "cosine_simulation", cache(simulations.cosine_simulation))
        yield


@pytest.fixture
def copy(replayed, tmp_path):
    return RunFolder(shutil.copytree(replayed.path, tmp_path / "copy"))


@pytest.fixture
def run_again(saved, monkeypatch):
    """The command line in this process, with a notebook's cells run here too."""

    def here(_, chapter, parameters, skip=()):
        notebook, namespace = execute.read_notebook(chapter), {}
        exec(sources.tagged(notebook, "parameters")[0].source, namespace)
        namespace |= parameters
        for cell in sources.tagged(notebook, "setup", "model", "analysis"):
            exec(cell.source, namespace)
        return notebook

    monkeypatch.setattr(execute.Kernel, "execute", here)
    words = ["run", "--profile", str(saved / "small.yml"), "--chapter", "2", "--out"]
    return lambda out, *more: CliRunner().invoke(
        app, [*words, str(out), *more], catch_exceptions=False
    )


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_the_five_chapters_run_whole_and_the_other_claims_are_not_tested(replayed, saved):
    chapters = list(replayed.record["chapters"])
    assert chapters == ["02_probing", "03_geometry", "05_inlp", "06_leace", "06b_spectrum"]
    matrix = ts.transfer(ts.LogisticProbe(), ts.load_activations(saved), draws=100)
    pd.testing.assert_frame_equal(replayed.table("transfer")[: len(matrix)], matrix, atol=1e-5)
    verdicts = pd.read_csv(replayed.path / "tables/claims.csv").set_index("claim")["verdict"]
    assert list(verdicts.index) == list(CLAIMS) and verdicts["general"] == "replicated"
    assert set(verdicts[["linear", "inlp-specific", "steer-specific"]]) == {"not tested"}
    assert not any(map(replayed.notice, chapters))


def test_users_domains_touch_no_verdict(replayed, tmp_path):
    with_theirs = save(tmp_path, OURS | {"mine": -3 * GENERAL, "2024": OWN[9]})
    for chapter in replayed.record["chapters"]:
        run = runs.measure_here(chapter, with_theirs, tmp_path / "run")
    pd.testing.assert_frame_equal(run.table("claims"), replayed.table("claims"))
    ours, theirs = (
        r.table("combined").query("probe == 'combined'")["auroc"] for r in (replayed, run)
    )
    assert theirs[:4].mean() < ours.mean() - 0.01 and "2024" in set(run.table("leace")["erased"])


@pytest.mark.parametrize("probe", ["lda", "sklearn.svm:SVC"])
def test_one_domain_and_any_probe_run_and_judge_nothing(probe, tmp_path):
    alone = save(tmp_path, {"mine": GENERAL}, probe=probe, null_repeats=2, permutations=20)
    for chapter in filter(sources.can_replay, sources.MEASURING):
        run = runs.measure_here(chapter, alone, tmp_path / "run", draw=True)
    assert set(run.table("claims")["verdict"]) == {"not tested"}
    assert run.table("transfer")["auroc"][0] > 0.85


def test_a_null_follows_the_probe(saved, tmp_path):
    nulls = [
        runs.measure_here("05_inlp", saved, tmp_path / name, null_repeats=2, probe=name).table(
            "inlp_null"
        )
        for name in ("logistic", "difference_of_means")
    ]
    assert not nulls[0].equals(nulls[1])


def test_what_would_need_the_model_is_refused(run_again, tmp_path):
    assert "07_causal needs the model" in run_again(tmp_path, "--chapter", "7").stderr
    assert "layer cannot change saved activations" in run_again(tmp_path, "-p", "layer=3").stderr


@pytest.mark.parametrize("name", ["combined", "../mine"])
def test_a_name_that_a_table_or_a_folder_would_misread_is_refused(name, tmp_path):
    with pytest.raises(ts.InputError, match="Rename the domain"):
        runs.measure_here("02_probing", save(tmp_path, {name: GENERAL}), tmp_path / "run")


def test_an_edited_notebook_never_replaces_a_finished_chapter(copy, saved, tmp_path):
    notebook, before = sources.read_notebook("02_probing"), contents(copy.path)
    (cell,) = [cell for cell in notebook.cells if cell.source == LINE]
    cell.source = RIDGE
    jupytext.write(notebook, tmp_path / "edited.ipynb")

    def papermill(*parameters):
        words = [sys.executable, "-m", "papermill", "edited.ipynb", "out.ipynb", *parameters]
        words += ["-p", "profile", saved / "small.yml"]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    assert "as other cells measured it" in papermill("-p", "out", copy.path).stderr
    assert contents(copy.path) == before
    assert "Did you mean alpha?" in papermill("-p", "alpah", "1").stderr
    assert papermill().returncode == 0
    (edited,) = folder.find_runs(tmp_path / "runs")
    assert RIDGE in (edited.path / "cells/02_probing.py").read_text()
    assert "edited notebook" in edited.notice("02_probing") and "edited" in edited.path.name
    assert not edited.table("transfer").equals(copy.table("transfer"))


def test_nor_does_the_command_line_replace_an_edited_one(saved, run_again, tmp_path):
    runs.measure_here("02_probing", saved, tmp_path / "run", lambda cell: cell.replace(LINE, RIDGE))
    before = contents(tmp_path / "run")
    assert "as other cells measured it" in run_again(tmp_path / "run").stderr
    assert contents(tmp_path / "run") == before


def test_a_users_files_under_out_are_left_alone(run_again, tmp_path):
    for name in ("tables/claims.csv", "notebooks/02_probing.ipynb", "run.json"):
        (file := tmp_path / name.replace("/", "-") / name).parent.mkdir(parents=True)
        file.write_text("[]")
        result = run_again(tmp_path / name.replace("/", "-"))
        assert result.exit_code == 2 and name in result.stderr and file.read_text() == "[]"


@pytest.mark.filterwarnings("ignore:A changed file")
@pytest.mark.parametrize(
    "name", ["probes/logical.safetensors", "tables/claims.csv", "tables/combined.csv"]
)
def test_a_chapter_with_a_lost_or_cut_file_is_measured_again(name, copy, run_again):
    assert "already current" in run_again(copy.path).stderr
    file = copy.path / name
    whole = file.stat().st_size
    file.write_bytes(file.read_bytes()[:99]) if "combined" in name else file.unlink()
    assert "done in" in run_again(copy.path).stderr and file.stat().st_size == whole


def test_only_a_change_to_the_measuring_makes_a_chapter_stale(copy, run_again, monkeypatch):
    def rewritten(old, new):
        notebook = jupytext.reads(
            jupytext.writes(original, "py:percent").replace(old, new), "py:percent"
        )
        for module in (sources, execute):
            monkeypatch.setattr(module, "read_notebook", lambda _: notebook)

    original = sources.read_notebook("02_probing")
    rewritten("Held-out AUROC.", "Another caption.")
    assert "already current" in run_again(copy.path).stderr
    with monkeypatch.context() as patch:
        patch.setattr(folder, "METHOD", "next")
        assert not copy.is_current("02_probing")

    rewritten('results.save("row_folds"', 'print("row_folds"')
    assert copy.has("row_folds") and "done in" in run_again(copy.path).stderr
    assert not copy.has("row_folds") and copy.has("inlp")


def test_a_new_rule_or_claim_reruns_no_analysis(copy, run_again, monkeypatch):
    def claim(id, decide):
        return type(CLAIMS["general"])(id, "", "", "", "02_probing#sec-transfer", decide)

    monkeypatch.setitem(CLAIMS, "general", claim("general", lambda _: Verdict("inconclusive")))
    monkeypatch.setitem(CLAIMS, "new", claim("new", lambda found: found["something else"]))
    assert "already current" in run_again(copy.path).stderr
    verdicts = pd.read_csv(copy.path / "tables/claims.csv").set_index("claim")["verdict"]
    assert list(verdicts[["general", "new"]]) == ["inconclusive", "not tested"]


def test_verdicts_follow_estimates_that_change(copy):
    before = copy.verdicts()["general"]
    file = copy.path / "estimates/02_probing/transfer.safetensors"
    file.write_bytes(estimates.to_bytes(1 - estimates.read_estimates(file.parent)["transfer"]))
    assert before.outcome == "replicated" != copy.verdicts()["general"].outcome


def test_other_parameters_or_a_full_disk_damage_nothing(copy, saved, run_again, monkeypatch):
    assert "other alpha" in run_again(copy.path, "-p", "alpha=1").stderr
    assert "holds other runs" in run_again(copy.path.parent).stderr
    (copy.path / "tables/combined.csv").unlink()
    before, sync = contents(copy.path), os.fsync

    def fill_up(descriptor):
        if len(list(copy.path.rglob("*.draft"))) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", fill_up)
    assert "No space left" in run_again(copy.path).stderr and contents(copy.path) == before


def test_a_users_twin_of_a_run_is_a_run_of_its_own(replayed, copy):
    assert folder.find_runs(replayed.path, copy.path, copy.path.parent) == [replayed, copy]

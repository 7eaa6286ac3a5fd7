"""Every chapter through the command line, on a tiny looped model and a user's oddly named file."""

import ast
import re
import shutil
import symtable

import nbformat
import pytest

import runs
from truth_spectrum.claims import CLAIMS
from truth_spectrum.data.domains import TEN
from truth_spectrum.models import engine
from truth_spectrum.runs.folder import RunFolder
from truth_spectrum.runs.settings import Settings
from truth_spectrum.runs.sources import CHAPTERS, MEASURING, read_notebook, tagged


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
    for chapter in CHAPTERS:
        cells = nbformat.read(finished_run / "notebooks" / f"{chapter}.ipynb", 4).cells
        outputs = [output for cell in cells for output in cell.get("outputs", [])]
        assert {output.get("name") for output in outputs} <= {None, "stdout"}, outputs


@pytest.mark.parametrize("chapter", ["05_inlp", "06_leace", "07_causal"])
def test_a_chapter_runs_alone_from_an_empty_cache(chapter, finished_run, workspace, tmp_path):
    runs.measure_here(chapter, workspace, tmp_path / "alone")
    runs.assert_same_tables(tmp_path / "alone" / "tables", finished_run / "tables")


@pytest.mark.parametrize("chapter", ["02_probing", "07_causal"])
def test_a_cached_chapter_loads_no_weights(chapter, finished_run, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("TRUTH_SPECTRUM_CACHE", str(workspace / "cache"))
    monkeypatch.setattr(engine, "load_engine", None)
    runs.measure_here(chapter, workspace, tmp_path / "again")
    runs.assert_same_tables(tmp_path / "again" / "tables", finished_run / "tables")


def test_a_run_whose_store_is_lost_adds_a_chapter_from_its_activations(
    finished_run, workspace, tmp_path
):
    run = RunFolder(shutil.copytree(finished_run, tmp_path / "run"))
    (run.path / "tables/inlp.csv").unlink()
    runs.command(
        tmp_path, "run", "--profile", workspace / "small.yml", "--chapter", 5, "--out", "run"
    )
    assert not list(tmp_path.glob("cache/store*/*/*.safetensors"))
    assert list(workspace.glob("cache/store*/*/*.safetensors"))
    runs.assert_same_tables(run.path / "tables", finished_run / "tables")
    assert all(map(run.is_current, MEASURING))

    served = [chapter for chapter in MEASURING if run.activations_for(chapter)]
    assert served == ["03_geometry", "05_inlp", "06_leace"]
    with (run.path / "activations.safetensors").open("ab") as file:
        file.write(b" ")
    assert not run.activations_for("06_leace")


@pytest.mark.parametrize("chapter", ["02_probing", "06b_spectrum"])
def test_a_replay_of_a_run_gives_its_tables_with_no_model(
    chapter, finished_run, tmp_path, monkeypatch
):
    monkeypatch.setattr("truth_spectrum.models.model.Model", None)
    (tmp_path / "small.yml").write_text("{}")
    given = {"activations": str(finished_run), "permutations": 20}
    replay, run = (
        runs.measure_here(chapter, tmp_path, tmp_path / "run", **given),
        RunFolder(finished_run),
    )
    assert replay.tables(chapter) == run.tables(chapter)
    assert replay.record["parameters"]["null_repeats"] == 0
    runs.assert_same_tables(replay.path / "tables", run.path / "tables")
    own = [claim.id for claim in CLAIMS.values() if claim.chapter == chapter]
    assert all(replay.verdicts()[c].outcome == run.verdicts()[c].outcome for c in own)


def test_a_study_of_ones_own_file_runs_every_chapter_and_tests_no_claim(workspace, tmp_path):
    file = runs.write_users_file(tmp_path / "cities.csv", rows=200)
    own = {"domains": [], "datasets": [str(file)], "null_repeats": 0, "permutations": 0}
    for chapter in MEASURING:
        run = runs.measure_here(chapter, workspace, tmp_path / "run", draw=True, **own)
        assert set(run.record["chapters"][chapter]["data"]) <= {"cities (yours)"}
    assert set(run.table("claims")["verdict"]) == {"not tested"}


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
def test_measuring_and_drawing_share_only_saved_results_and_rebind_no_parameter(chapter):
    notebook = read_notebook(chapter)
    parameters, setup, *cells, finish = [c for c in notebook.cells if c.cell_type == "code"]
    assert tagged(notebook, "parameters", "setup", "finish") == [parameters, setup, finish]
    assert bound(parameters) <= {*Settings.model_fields, "profile", "out"}
    bound_by = {}
    for cell in cells:
        assert bound(cell).isdisjoint(Settings.model_fields)
        measures = bool(cell.metadata.get("tags"))
        assert all(bound_by.get(name, measures) == measures for name in inherited(cell)), (
            cell.source
        )
        bound_by |= dict.fromkeys(bound(cell), measures)


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_every_number_that_the_prose_quotes_is_glued(chapter):
    cells = read_notebook(chapter).cells
    quoted = re.findall(r"{glue:text}`(\w+)`", "".join(cell.source for cell in cells))
    code = ast.parse("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    calls = [
        n
        for n in ast.walk(code)
        if isinstance(n, ast.Call) and ast.unparse(n.func) == "show.numbers"
    ]
    assert set(quoted) == {keyword.arg for call in calls for keyword in call.keywords}

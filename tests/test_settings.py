"""Bad parameters stop a run before it starts, in one line."""

import csv
import io
import subprocess
import sys

import httpx
import huggingface_hub
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import truth_spectrum as ts
from truth_spectrum.models import network
from truth_spectrum.runs import execute
from truth_spectrum.runs.cli import app
from truth_spectrum.runs.folder import from_csv, to_csv
from truth_spectrum.runs.settings import load_settings
from truth_spectrum.runs.sweep import Sweep


@pytest.fixture
def invoke(tiny_llama, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(execute, "Kernel", None)
    return lambda *words: CliRunner().invoke(app, ["run", "--model", str(tiny_llama), *words])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-p alpah=1", "Did you mean alpha?"),
        ("-p alpha=small", "alpha cannot be 'small'"),
        ("-p alpha=nan", "finite"),
        ("-p alpha=1 -p alpha=2", "set twice"),
        ("-p alpha", "NAME=VALUE"),
        ("-p layer=4", "layers 0 to 3"),
        ("-p layer=[1,2]", "layer cannot be"),
        ("-p datasets=[absent.csv]", "absent.csv"),
        ("-p hierarchy=[[[logicl,empirical],2]]", "logicl"),
        ("-p responses=own", "needs a judge"),
        ("-p base_model=./absent", "no config.json"),
        ("--chapter 12", "no chapter 12"),
        ("--profile fast", "cpu, paper, quick"),
    ],
)
def test_a_bad_parameter_is_one_line(invoke, words, message):
    result = invoke(*words.split())
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1


def test_a_gated_model_says_what_to_do(monkeypatch):
    def gated(*_):
        response = httpx.Response(403, request=httpx.Request("GET", "http://127.0.0.1"))
        raise huggingface_hub.errors.GatedRepoError("gated", response=response)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", gated)
    with pytest.raises(ts.InputError, match="gated.*hf auth login"):
        ts.load_model("someone/private-model")


def test_values_mean_the_same_by_every_route(tmp_path):
    (tmp_path / "own.yml").write_text("alpha: 1e-3\ndatasets: [a.csv, b.csv]\nclaim_pairs: all\n")
    typed = {"alpha": "1e-3", "datasets": "[a.csv, b.csv]", "claim_pairs": "all"}
    settings = load_settings(str(tmp_path / "own.yml"))
    assert settings == load_settings("quick", typed, tmp_path)
    assert settings.alpha == 0.001 and settings.datasets[1] == str(tmp_path / "b.csv")
    with pytest.raises(ts.InputError, match="true or false"):
        load_settings("quick", {"layer": True})


def test_the_shipped_profiles_and_sweep_are_valid():
    assert [load_settings(name).corpus for name in ("quick", "cpu", "paper")] == [
        "builtin",
        "public",
        "public",
    ]
    assert len(Sweep("paper").plan.models) == 6


def test_a_dry_run_counts_what_is_cached_and_loads_no_weights(invoke, tiny_llama, monkeypatch):
    def tokens_to_run():
        with monkeypatch.context() as patch:
            patch.setattr(network, "load_network", None)
            result = invoke("--dry-run")
        assert result.exit_code == 0 and "Memory:" in result.stdout and "Disk:" in result.stdout
        return int(result.stdout.split("Tokens: about ")[1].split()[0].replace(",", ""))

    before = tokens_to_run()
    ts.load_model(tiny_llama).activations(ts.load_dataset("ethical"), [3])
    assert 1000 < before - tokens_to_run() < before / 2


def test_help_imports_nothing_heavy():
    code = (
        "import sys, truth_spectrum.runs.cli; sys.exit(bool({'numpy', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(st.text("=+-@' \"a,\n$", min_size=1) | st.sampled_from(["None", "NA"]))
def test_text_in_a_table_stays_text(text):
    table = pd.DataFrame({"domain": [text, "other"], "auroc": [-0.5, float("nan")]})
    pd.testing.assert_frame_equal(from_csv(to_csv(table)), table)
    _, (cell, _), _ = csv.reader(io.StringIO(to_csv(table).decode()))
    assert cell[0] not in "=+-@"

"""A run that an earlier release stored still opens, draws and resumes."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import truth_spectrum as ts
from truth_spectrum.runs.execute import Kernel
from truth_spectrum.runs.folder import RunFolder
from truth_spectrum.runs.inputs import find_inputs
from truth_spectrum.runs.settings import load_settings

STORED = RunFolder(Path(__file__).parent / "stored" / "run-1")


def inputs(**overrides):
    found, about = find_inputs(load_settings("quick", overrides)), STORED.record
    model = replace(found.model, revision=about["revision"])
    base = replace(found.base, revision=about["chapters"]["07_causal"]["base_revision"])
    return replace(found, model=model, base=base)


def test_parameters_added_since_do_not_make_it_another_run():
    STORED.require_same_run(inputs())
    with pytest.raises(ts.InputError, match="with other steering_controls\\."):
        STORED.require_same_run(inputs(steering_controls=8))


def test_its_parameters_serve_as_a_profile(tmp_path):
    (tmp_path / "old.json").write_text(json.dumps(STORED.record["parameters"]))
    assert load_settings(str(tmp_path / "old.json")) == load_settings("quick")


def test_todays_notebook_draws_it():
    with Kernel() as kernel:
        notebook = kernel.execute("07_causal", {"out": str(STORED.path)}, measure=False)
    assert str(notebook).count("<figure") == 5

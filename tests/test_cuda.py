"""A GPU gives a CPU's results. The other tests also run on one, where there is one."""

from pathlib import Path

import pytest
import torch

import runs
import truth_spectrum as ts
from truth_spectrum.runs.folder import RunFolder

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_the_default_is_packed_bfloat16_on_the_gpu(tiny_llama):
    engine = ts.load_model(tiny_llama)._engine()
    module = engine.network.module
    assert (module.device.type, module.dtype, engine.packed) == ("cuda", torch.bfloat16, True)


def test_a_float32_run_has_the_tables_and_verdicts_of_a_cpus(workspace, tmp_path, monkeypatch):
    def run(name):
        (tmp_path / name).mkdir()  # Each has a store of its own.
        words = ["run", "--profile", workspace / "small.yml", "-p", "dtype=float32", "--out", "run"]
        return RunFolder(Path(runs.command(tmp_path / name, *words).stdout.strip()))

    gpu = run("gpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cpu = run("cpu")
    used = [bool(r.record["chapters"]["02_probing"]["hardware"]["gpus"]) for r in (gpu, cpu)]
    assert used == [True, False]
    runs.assert_same_tables(gpu.path / "tables", cpu.path / "tables")
    assert gpu.table("claims")["verdict"].equals(cpu.table("claims")["verdict"])

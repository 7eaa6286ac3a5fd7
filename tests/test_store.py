"""The store computes each row once, and every fault ends in the clean result or a clear error."""

import errno
import os
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tiny
import truth_spectrum as ts
from truth_spectrum.models import network, store
from truth_spectrum.models.engine import Engine

CLAIMS = ts.load_dataset("empirical")


@pytest.fixture
def rows_run(monkeypatch):
    counts, read = [], Engine.read

    def counting(self, rows, *args):
        counts.append(len(rows))
        return read(self, rows, *args)

    monkeypatch.setattr(Engine, "read", counting)
    return counts


def test_only_new_rows_are_computed_and_a_full_store_loads_no_weights(
    tiny_llama, rows_run, monkeypatch
):
    ts.load_model(tiny_llama).activations(CLAIMS.sample(40), [1, 2])
    first = ts.load_model(tiny_llama).activations(CLAIMS.sample(100), [2, 1])
    monkeypatch.setattr(network, "load_network", None)
    again = ts.load_model(tiny_llama).activations(CLAIMS.sample(100), [1])
    assert rows_run == [40, 60] and (again[:, 0] == first[:, 1]).all()


def test_changed_weights_in_the_same_folder_give_new_numbers(tmp_path):
    folder = tiny.save_model(tmp_path / "model")
    before, stamp = (
        tiny.exact(folder).activations(["A fact."]),
        (folder / "model.safetensors").stat(),
    )
    tiny.save_model(folder, seed=1)
    os.utime(folder / "model.safetensors", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    model = tiny.exact(folder)
    expected = tiny.plain_forward(tiny.reference(folder), model.encode(["A fact."])[0])[0].mean(0)
    assert tiny.relative_error(model.activations(["A fact."])[0], expected) < 1e-4
    assert tiny.relative_error(before[0], expected) > 0.1


def test_a_truncated_shard_is_computed_again(tiny_llama):
    model = ts.load_model(tiny_llama)
    clean = model.activations(CLAIMS.sample(40))
    (shard,) = model.store.folder.glob("*.safetensors")
    os.truncate(shard, shard.stat().st_size // 2)
    for reader in (model, ts.load_model(tiny_llama)):
        np.testing.assert_array_equal(reader.activations(CLAIMS.sample(40)), clean)


def test_a_full_disk_is_an_error_that_leaves_the_store_whole(tiny_llama, monkeypatch, rows_run):
    model = ts.load_model(tiny_llama)
    clean = model.activations(CLAIMS.sample(40))

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", full)
        with pytest.raises(ts.InputError, match="Cannot write .* No space left"):
            model.activations(CLAIMS.sample(100))
        np.testing.assert_array_equal(model.activations(CLAIMS.sample(40)), clean)
    assert not list(model.store.folder.glob(".*.draft"))
    assert len(model.activations(CLAIMS.sample(100))) == 100 and rows_run == [40, 60, 60]


def test_two_runs_on_one_store_compute_each_row_once(tiny_llama, rows_run):
    models = [ts.load_model(tiny_llama) for _ in range(2)]
    for model in models:
        model.encode(CLAIMS)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda model: model.activations(CLAIMS), models)
    assert rows_run == [len(CLAIMS)] and (first == second).all()


KILLED_MIDWAY = """
import os, signal, sys
import truth_spectrum as ts
from truth_spectrum.models import store

store.FLUSH_BYTES, sync, writes = 50_000, os.fsync, []
def die_in_a_write(file):
    writes.append(sync(file))
    if len(writes) == 4:
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = die_in_a_write
ts.load_model(sys.argv[1], dtype="float32").activations(ts.load_dataset("empirical"))
"""


def test_a_killed_extraction_resumes(tiny_llama, tmp_path, monkeypatch, rows_run):
    script = tmp_path / "killed.py"
    script.write_text(KILLED_MIDWAY)
    assert subprocess.run([sys.executable, script, tiny_llama]).returncode == -signal.SIGKILL
    resumed = tiny.exact(tiny_llama).activations(CLAIMS)
    assert 0 < rows_run[0] < len(CLAIMS)
    monkeypatch.setenv("TRUTH_SPECTRUM_CACHE", str(tmp_path / "clean"))
    assert tiny.relative_error(resumed, tiny.exact(tiny_llama).activations(CLAIMS)) < 1e-4


def test_pooled_rows_do_not_wait_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "FLUSH_BYTES", 1 << 20)
    shelf, keys = store.Store(tmp_path, "model"), [i.to_bytes(16) for i in range(400)]
    tracemalloc.start()
    shelf.fill(keys, ["x"], lambda todo: ((i, {"x": np.full(12_500, i, float)}) for i in todo))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6 < sum(row.nbytes for row in shelf.read(keys, "x"))
    assert [row[0] for row in shelf.read(keys[::-1], "x")] == list(range(400))[::-1]

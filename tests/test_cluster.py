"""One job on Dask workers gives the rows that it gives here, whatever becomes of the workers."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from unittest import mock

import dask
import numpy as np
import pytest
from distributed import Event, LocalCluster
from hypothesis import given
from hypothesis import strategies as st

import tiny
import truth_spectrum as ts
from truth_spectrum.locations import EDITION
from truth_spectrum.models import cluster, engine
from truth_spectrum.models.packing import distinct_tokens

CLAIMS = ts.load_dataset("empirical").sample(200)
LOCAL = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def workers():
    with LocalCluster(n_workers=2, memory_limit=0, **LOCAL) as running:
        yield running


def results(model):
    vectors, few = np.eye(2, 32), CLAIMS.sample(20)
    numbers = [
        model.activations(CLAIMS, [1, 3]),
        np.concatenate(model.logprobs(few)),
        model.steered_logprobs(few, 1, vectors),
        model.steering_gradient(few, 1, np.ones(len(few))),
    ]
    return numbers, model.generate(["Hi", "Ho"], 4, steer=(1, vectors[0]))


def test_workers_give_the_local_results(workers, tiny_llama, tmp_path, monkeypatch):
    expected, replies = results(tiny.exact(tiny_llama))
    monkeypatch.setenv("TRUTH_SPECTRUM_CACHE", str(tmp_path / "other"))
    monkeypatch.setenv("TRUTH_SPECTRUM_SCHEDULER", workers.scheduler_address)
    monkeypatch.setattr(engine, "load_engine", None)
    found, written = results(model := tiny.exact(tiny_llama))
    assert written == replies and model.packed
    for ours, theirs in zip(found, expected, strict=True):
        assert tiny.relative_error(ours, theirs) < 1e-4
    with workers.get_client() as client:
        assert all(client.run(lambda: "truth_spectrum.models.engine" in sys.modules).values())


def test_a_workers_complaint_reaches_the_user(workers, tmp_path):
    folder = tiny.save_model(tmp_path / "model", seed=3)
    os.truncate(folder / "model.safetensors", 5000)
    with (
        cluster.use_scheduler(workers.scheduler_address),
        pytest.raises(ts.InputError, match="damaged"),
    ):
        tiny.exact(folder).extract(CLAIMS, [1])


IN_A_NOTEBOOK = """
import sys, truth_spectrum as ts
ts.load_model(sys.argv[1], dtype="float32").extract(ts.load_dataset("empirical").sample(200), [1])
"""


def test_a_process_started_by_a_worker_needs_no_free_one(workers, tiny_llama, tmp_path):
    """As in a sweep, where each worker waits for its notebook."""
    (script := tmp_path / "notebook.py").write_text(IN_A_NOTEBOOK)
    environment = os.environ | {"TRUTH_SPECTRUM_SCHEDULER": workers.scheduler_address}
    with workers.get_client() as client:
        release = Event("release", client)
        first, second = client.nthreads()
        other = client.submit(release.wait, workers=first)
        command = [sys.executable, script, tiny_llama]
        notebook = client.submit(
            subprocess.call, command, env=environment, timeout=200, workers=second
        )
        try:
            assert notebook.result() == 0 and not other.done()
        finally:
            release.set()
            other.result()
    assert not tiny.exact(tiny_llama).missing(CLAIMS, [1])


def test_a_dead_workers_share_is_run_again(workers, tiny_llama, tmp_path):
    model, died = tiny.exact(tiny_llama), tmp_path / "died"
    job = model._reading(CLAIMS, [1], "mean")
    compute = job.compute

    def die_once(engine, rows):
        try:
            died.mkdir()
        except FileExistsError:
            return compute(engine, rows)
        os.kill(os.getpid(), signal.SIGKILL)

    with model.store.claim(job.keys, job.fields):
        cluster.spread(replace(job, compute=die_once), model.store, workers.scheduler_address)
    assert died.exists() and not model.missing(CLAIMS, [1])


def test_with_no_worker_it_says_so_and_stops(tiny_llama, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 1.5)
    model = tiny.exact(tiny_llama)
    with (
        LocalCluster(n_workers=0, **LOCAL) as empty,
        cluster.use_scheduler(empty.scheduler_address),
    ):
        with pytest.raises(ts.InputError, match="No worker has joined"):
            model.extract(CLAIMS, [1])
        assert "Waiting for a worker" in capsys.readouterr().err
        with cluster.use_scheduler(None):
            model.extract(CLAIMS, [1])
        assert model.activations(CLAIMS, [1]).any()  # A full store asks for no worker.


def test_a_scheduler_that_goes_away_is_an_error(tiny_llama):
    model = tiny.exact(tiny_llama)
    model.encode(CLAIMS)
    with (
        LocalCluster(n_workers=0, **LOCAL) as empty,
        cluster.use_scheduler(empty.scheduler_address),
    ):

        def close_once_asked():
            while not empty.scheduler.tasks:
                time.sleep(0.01)
            empty.close()

        threading.Thread(target=close_once_asked, daemon=True).start()
        with pytest.raises(ts.InputError, match="again to resume"):
            model.extract(CLAIMS, [1])


@pytest.mark.parametrize(("call", "status"), [("run", "connecting"), ("submit", "closed")])
def test_any_call_to_a_lost_scheduler_says_so(call, status, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    with (
        LocalCluster(n_workers=0, **LOCAL) as empty,
        pytest.raises(ts.InputError, match="has gone"),
        cluster.connect(empty.scheduler_address) as client,
    ):
        empty.close()
        while client.status not in (status, "closed"):
            time.sleep(0.01)
        getattr(client, call)(os.getpid)


def test_a_local_fault_is_not_blamed_on_the_scheduler(workers, tmp_path):
    with pytest.raises(FileNotFoundError), cluster.connect(workers.scheduler_address):
        (tmp_path / "absent").read_text()


def test_a_kernel_started_in_the_block_uses_its_scheduler():
    with cluster.use_scheduler("tcp://127.0.0.1:1"):
        seen = subprocess.check_output(["printenv", "TRUTH_SPECTRUM_SCHEDULER"], text=True)
    assert seen == "tcp://127.0.0.1:1\n" and cluster.scheduler_address() is None


def test_a_worker_that_cannot_see_the_store_says_so(tmp_path):
    with pytest.raises(ts.InputError, match="same path on every node"):
        cluster._Share(None, (tmp_path / "elsewhere", "model"), tmp_path / "elsewhere/0").run()


@given(groups=st.integers(1, 60), workers=st.integers(1, 5), seed=st.integers(0, 99))
def test_shares_are_even_and_keep_a_long_prefix_together(groups, workers, seed):
    rng = np.random.default_rng(seed)
    rows = [(0,) * 9 + (g,) * 300 + (r,) * 10 for g in range(1, groups + 1) for r in range(1, 5)]
    rows = [rows[index] for index in rng.permutation(len(rows))]
    shares = cluster.cut_shares(rows, workers)
    assert sorted(sum(shares, [])) == list(range(len(rows)))
    sizes = [distinct_tokens([rows[position] for position in share]) for share in shares]
    assert sum(sizes) == distinct_tokens(rows) + 9 * (len(shares) - 1)
    assert len(shares) >= min(workers, groups) and max(sizes) - min(sizes) <= 2 * 340


def test_the_slurm_recipe_sets_every_thread_variable_and_replaces_workers(monkeypatch):
    jobqueue = pytest.importorskip("dask_jobqueue")
    page = (EDITION / "book/manual/clusters.md").read_text()
    recipe = page.split("## SLURM")[1].split("```python")[1].split("```")[0]
    adapt, names = mock.Mock(), {"input": lambda _: None}
    monkeypatch.setattr(jobqueue.SLURMCluster, "adapt", adapt)
    with dask.config.set({"jobqueue.slurm.scheduler-options": {"host": "127.0.0.1"}}):
        exec(recipe, names)
    with names["cluster"] as slurm:
        script = slurm.job_script()
    pinned = dask.config.get("distributed.nanny.pre-spawn-environ")
    assert all(f"{name}=8" in script for name in pinned if name.endswith("THREADS"))
    assert "--lifetime " in script and adapt.called

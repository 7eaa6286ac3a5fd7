import os
import signal
import subprocess
import time

import pandas as pd
import pytest
import yaml
from distributed import Client, LocalCluster

import runs
import truth_spectrum as ts
from truth_spectrum.runs.sweep import Sweep


def write_sweep(folder, name, models, **changes):
    plan = {"models": list(map(str, models)), "parameters": runs.SMALL_SIZES, "out": name}
    plan |= {"grid": {"alpha": ["1e-4", 1]}, "chapters": ["probe_design"]} | changes
    (folder / f"{name}.yml").write_text(yaml.safe_dump(plan))
    return folder / f"{name}.yml"


def start(folder, *arguments):
    words, environment = [runs.COMMAND, "sweep", *arguments], runs.environment(folder)
    return subprocess.Popen(words, cwd=folder, env=environment, start_new_session=True)


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_a_sweep_survives_a_bad_model_and_kills_here_and_on_dask(tiny_llama, tmp_path):
    file = write_sweep(tmp_path, "here", ["./absent", tiny_llama])
    sweep = start(tmp_path, file)
    wait_for(lambda: list(tmp_path.glob("here/*/notebooks/*.ipynb")))
    os.killpg(sweep.pid, signal.SIGKILL)
    sweep.wait()
    shards = set(tmp_path.glob("cache/*/*float*/*.safetensors"))
    summary = runs.command(tmp_path, "sweep", file, status=1).stdout
    assert "1 done, 1 already current, 2 failed" in summary and "./absent" in summary
    assert set(tmp_path.glob("cache/*/*float*/*.safetensors")) == shards
    gathered = pd.read_csv(tmp_path / "here/tables/penalties.csv")
    assert list(gathered)[:3] == ["run", "model", "alpha"]
    assert gathered.groupby("alpha").size().to_dict() == {1e-4: 12, 1: 12}

    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**local) as cluster, Client(cluster) as client:
        file = write_sweep(tmp_path, "there", [tiny_llama])
        sweep = start(tmp_path, file, "--scheduler", cluster.scheduler_address)
        busy = wait_for(lambda: [worker for worker, jobs in client.processing().items() if jobs])
        time.sleep(3)
        assert client.processing()[busy[0]]
        os.kill(client.run(os.getpid)[busy[0]], signal.SIGKILL)
        assert sweep.wait(240) == 0
    runs.assert_same_tables(tmp_path / "there/tables", tmp_path / "here/tables")


def test_a_job_that_fails_in_its_notebook_does_not_stop_the_next(tiny_llama, tmp_path):
    file = write_sweep(tmp_path, "s", [tiny_llama], grid={"claim_pairs": [2, 30]})
    failed, done = Sweep(str(file)).run()
    assert (failed.status, done.status) == ("failed", "done") and "too small" in failed.message
    assert set(pd.read_csv(tmp_path / "s/tables/penalties.csv")["claim_pairs"]) == {30}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"alpah": [1]}}, "alpha"),
        ({"grid": {"alpha": 1}}, "list"),
        ({"chapter": [2]}, "chapters"),
    ],
)
def test_a_bad_sweep_file_is_refused_whole(changes, message, tiny_llama, tmp_path):
    with pytest.raises(ts.InputError, match=message):
        Sweep(str(write_sweep(tmp_path, "bad", [tiny_llama], **changes)))

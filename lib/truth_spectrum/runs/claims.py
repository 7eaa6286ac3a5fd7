"""The claims that the book judges, and every run's verdicts on them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from truth_spectrum.runs.folder import RunFolder
from truth_spectrum.runs.settings import read_yaml

CLAIMS = read_yaml(Path(__file__).with_suffix(".yml"))
COLUMNS = ["claim", "published", "measured", "low", "high", "verdict", "note"]


def describe_runs(runs: Iterable[RunFolder]) -> pd.DataFrame:
    """One row for each run, largest model first, with a `run` name that tells them apart."""
    rows = [
        {
            "folder": run,
            "model": run.record["model"].rsplit("/", 1)[-1],
            "corpus": run.record["parameters"]["corpus"],
            "parameters": run.record["model_parameters"],
            "looped": run.record["loops"] > 1,
            "chapters": len(run.record["chapters"]),
            "commit": ", ".join(
                sorted({c["commit"] or "" for c in run.record["chapters"].values()})
            ),
        }
        for run in runs
    ]
    table = pd.DataFrame(rows).sort_values(
        ["parameters", "corpus"], ascending=False, ignore_index=True
    )
    names = table["model"] + ", " + table["corpus"]
    repeat = names.groupby(names).cumcount()
    return table.assign(run=names.where(repeat == 0, names + " (" + (repeat + 1).astype(str) + ")"))


def gather(runs: pd.DataFrame, name: str) -> pd.DataFrame:
    """One table from every run that has it, beside the run's description."""
    found = [
        run["folder"].table(name).assign(**run.drop("folder"))
        for _, run in runs.iterrows()
        if run["folder"].table_path(name).exists()
    ]
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame(columns=COLUMNS + ["run"])

"""Models × a parameter grid × chapters, here or on a Dask cluster."""

from __future__ import annotations

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import pandas as pd
from pydantic import BaseModel, Field

from truth_spectrum.errors import ChapterFailed, InputError
from truth_spectrum.locations import write_files
from truth_spectrum.runs.execute import Kernel
from truth_spectrum.runs.folder import RUNS, RunFolder, to_csv
from truth_spectrum.runs.inputs import check_layers, find_inputs
from truth_spectrum.runs.settings import Settings, check, load_settings, read_yaml
from truth_spectrum.runs.sources import MEASURING, find_chapter

SHIPPED = Path(__file__).parent / "sweeps"
MOST_RUNS = 10_000


class SweepFile(BaseModel):
    """A model is an id or folder, or a mapping of parameters, `name`, `profile` and `chapters`."""

    models: Annotated[list[str | dict[str, Any]], Field(min_length=1)]
    profile: str = "quick"
    parameters: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    chapters: list[str | int] = list(MEASURING)
    out: str | None = None


class PlannedRun(NamedTuple):
    name: str | None
    settings: Settings
    chapters: list[str]


class Job(NamedTuple):
    settings: Settings
    chapter: str
    out: Path


class Outcome(NamedTuple):
    """`status` is "done", "current" (nothing to do) or "failed"."""

    job: Job | None
    status: str
    message: str


class Sweep:
    """Names and types are all checked at once. A model that cannot be had fails only its jobs."""

    def __init__(self, file: str) -> None:
        shipped = {path.stem: path for path in SHIPPED.glob("*.yml")}
        path = shipped.get(file, Path(file).expanduser()).resolve()
        self.plan = plan = check(SweepFile, read_yaml(path))
        self.out = (path.parent / plan.out if plan.out else RUNS / path.stem).resolve()
        if (self.out / "run.json").exists():
            raise InputError(f"{self.out} is a run's folder, whose tables a sweep would replace.")
        if len(plan.models) * math.prod(map(len, plan.grid.values())) > MOST_RUNS:
            raise InputError(f"{file} asks for more than {MOST_RUNS:,} runs.")
        self.runs: list[PlannedRun] = []
        for model, values in itertools.product(plan.models, itertools.product(*plan.grid.values())):
            own = {"model": model} if isinstance(model, str) else dict(model)
            name, profile = own.pop("name", None), str(own.pop("profile", plan.profile))
            if name and (Path(str(name)).name != name or name in (run.name for run in self.runs)):
                raise InputError(f"The name {name!r} must be one folder's, and only one run's.")
            wanted = own.pop("chapters", plan.chapters)
            wanted = set(map(find_chapter, wanted if isinstance(wanted, list) else [wanted]))
            overrides = plan.parameters | own | dict(zip(plan.grid, values, strict=True))
            settings = load_settings(profile, overrides, path.parent)
            self.runs.append(PlannedRun(name, settings, [c for c in MEASURING if c in wanted]))

    def run(self, scheduler: str | None = None) -> Iterator[Outcome]:
        jobs: dict[tuple[Path, str], Job] = {}
        for name, settings, chapters in self.runs:
            try:
                check_layers(inputs := find_inputs(settings))
                out = self.out / (name or inputs.folder_name)
                RunFolder(out).require_same_run(inputs)
            except InputError as error:
                yield Outcome(None, "failed", f"{settings.model}: {error}")
            else:
                jobs |= {(out, c): Job(settings, c, out) for c in chapters}
        finished, todo = set(), list(jobs.values())
        for outcome in _on_dask(todo, scheduler) if scheduler else _here(todo):
            if outcome.job and outcome.status != "failed":
                finished.add((outcome.job.out, outcome.job.chapter))
            yield outcome
        self._gather([job for key, job in jobs.items() if key in finished])

    def _gather(self, jobs: list[Job]) -> None:
        """One tidy table for each result, from the jobs that are finished and current."""
        tables: dict[str, dict[Path, pd.DataFrame]] = defaultdict(dict)
        for settings, chapter, out in jobs:
            folder, values = RunFolder(out), settings.model_dump(mode="json")
            record = folder.record
            labels = {"run": out.name, "model": record["model"]}
            for name in self.plan.grid:
                value = values[name]
                labels[name] = json.dumps(value) if isinstance(value, list) else value
            judged = ["claims"] if folder.table_path("claims").exists() else []
            for name in record["chapters"][chapter]["tables"] + judged:
                table = folder.table(name)
                # A table's own `layer` or `alpha` keeps its name, beside the run's.
                front = {f"run_{k}" if k in table else k: v for k, v in labels.items()}
                tables[name][out] = table.assign(**front)[[*front, *table.columns]]
        gathered = RunFolder(self.out)
        contents = {
            gathered.table_path(n): to_csv(pd.concat(t.values())) for n, t in tables.items()
        }
        write_files(contents)


def _here(jobs: list[Job]) -> Iterator[Outcome]:
    with Kernel() as kernel:
        for job in jobs:
            try:
                status = "done" if kernel.run_chapter(*job) else "current"
                yield Outcome(job, status, f"{job.out.name} {job.chapter}")
            except (InputError, ChapterFailed) as error:
                yield Outcome(job, "failed", f"{job.out.name} {str(error).splitlines()[0]}")


def attempt(job: Job) -> Outcome:
    (outcome,) = _here([job])
    return outcome


def _on_dask(jobs: list[Job], scheduler: str) -> Iterator[Outcome]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "dask[distributed]".') from None
    try:
        client = Client(scheduler, timeout=30)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from error
    with client:
        # Chapter by chapter across runs, so that workers start on different models.
        order = sorted(jobs, key=lambda job: job.chapter)
        futures = {
            client.submit(attempt, job, pure=False, priority=-index): job
            for index, job in enumerate(order)
        }
        for future in as_completed(futures):
            job = futures[future]
            if future.status == "finished":
                yield future.result()
            else:
                yield Outcome(job, "failed", f"{job.out.name} {job.chapter}: {future.exception()}")

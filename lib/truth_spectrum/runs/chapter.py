"""A notebook's link to its run: parameters in, tables out, and tables back in to be drawn."""

from __future__ import annotations

import ast
import time
import warnings
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from truth_spectrum.runs.claims import CLAIMS, COLUMNS
from truth_spectrum.runs.folder import RUNS, RunFolder, from_csv, to_csv
from truth_spectrum.runs.page import CORPUS_NAMES, Page, listed
from truth_spectrum.runs.settings import Settings, load_settings

if TYPE_CHECKING:
    from truth_spectrum.analysis.solver import Linear
    from truth_spectrum.analysis.verdicts import Verdict
    from truth_spectrum.runs.saved_probe import SavedProbe
    from truth_spectrum.runs.study import Study


def open_chapter(name: str, namespace: Mapping[str, Any]) -> tuple[Chapter, Page]:
    """Check the notebook's parameters. One that is None takes the profile's value."""
    # Libraries that import tqdm.auto complain of a widget that no chapter uses.
    warnings.filterwarnings("ignore", "IProgress not found")
    given = {*Settings.model_fields, *_injected(namespace)} - {"profile", "out"}
    overrides = {key: namespace[key] for key in given if namespace.get(key) is not None}
    settings = load_settings(str(namespace.get("profile") or "quick"), overrides)
    chapter = Chapter(name, settings, namespace.get("out"))
    return chapter, Page(chapter.context)


def _injected(namespace: Mapping[str, Any]) -> set[str]:
    """The names that papermill set. It only warns of a misspelt one, and runs on the default."""
    cells = [source for source in namespace.get("In", []) if source.startswith("# Parameters\n")]
    nodes = (node for source in cells for node in ast.walk(ast.parse(source)))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


class Chapter:
    """What `measure` cells save stays in memory until `finish`, so a failure damages nothing."""

    def __init__(self, name: str, settings: Settings, out: str | None) -> None:
        self.name, self.settings, self._out = name, settings, out
        self._study: Study | None = None
        self._files: dict[str, bytes] = {}
        self._claims: dict[str, list[Any]] = {}
        self._started = time.monotonic()

    @cached_property
    def folder(self) -> RunFolder:
        from truth_spectrum.runs.inputs import find_inputs

        if self._out:
            return RunFolder(Path(str(self._out)).expanduser())
        inputs = self._study.inputs if self._study else find_inputs(self.settings)
        return RunFolder(RUNS / inputs.folder_name)

    def study(self) -> Study:
        """Begin measuring."""
        from truth_spectrum.runs.study import Study

        self._study = Study(self.settings)
        self.folder.require_same_run(self._study.inputs, self._study.model.dtype)
        return self._study

    @property
    def about(self) -> dict[str, Any]:
        """The model, the layer, the rows that were read, and the domains that are missing."""
        if self._study:
            return self._study.describe()
        return self.folder.record["chapters"][self.name]

    @property
    def parameters(self) -> dict[str, Any]:
        """Those of the run on the page. `settings` are only defaults when nothing is measured."""
        return self.settings.model_dump() if self._study else self.folder.record["parameters"]

    def shortfalls(self) -> dict[str, str]:
        """Why each missing domain is too small, less the counts that `run.json` puts first."""
        return {name: reason.split("; ")[-1] for name, reason in self.about["missing"].items()}

    def context(self, with_layer: bool, sample: str) -> str:
        about = self.about
        layer = f", layer {about['layer']}" if with_layer and about["layer"] is not None else ""
        corpus = CORPUS_NAMES[about["corpus"]]
        rows = sum(data["rows"] for data in about["data"].values())
        sample = sample or f"{rows:,} rows, {corpus} corpus"
        return f"{about['model'].rsplit('/', 1)[-1]}{layer}; {sample}."

    def save(self, name: str, table: pd.DataFrame | list[dict[str, Any]]) -> None:
        self._files[f"tables/{name}.csv"] = to_csv(pd.DataFrame(table))

    def save_probe(self, name: str, probe: Linear) -> SavedProbe:
        from truth_spectrum.runs.saved_probe import SavedProbe

        assert self._study
        saved = SavedProbe.of(probe, self._study.model, self._study.layer, self.settings.pooling)
        self._files[f"probes/{name}.safetensors"] = saved.to_bytes()
        return saved

    def judge(self, claim: str, verdict: Verdict, left_out: Any = (), note: str = "") -> None:
        """Record a verdict. `left_out` names the domains that were missing or unreadable."""
        if left_out := sorted(left_out):
            note = f"{note} Missing or unreadable: {listed(left_out)}.".strip()
        self._claims[claim] = [claim, CLAIMS[claim].get("published"), *verdict, note]

    def finish(self) -> None:
        from truth_spectrum.runs.provenance import environment
        from truth_spectrum.runs.sources import code_hashes

        assert self._study
        entry = self.about | environment()
        entry |= {
            "code": code_hashes(self.name),
            "tables": sorted(Path(name).stem for name in self._files if name.startswith("tables/")),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - self._started, 1),
        }
        claims = pd.DataFrame(self._claims.values(), columns=COLUMNS)
        self.folder.commit(self._study.inputs, self.name, entry, self._files, claims)

    def has(self, name: str) -> bool:
        """Whether this chapter saved the table. A model may be unable to produce its data."""
        return f"tables/{name}.csv" in self._files if self._study else name in self.about["tables"]

    def table(self, name: str) -> pd.DataFrame:
        saved = self._files.get(f"tables/{name}.csv")
        return self.folder.table(name) if saved is None else from_csv(saved)

    def claims(self) -> pd.DataFrame:
        """This chapter's rows of `claims.csv`."""
        own = [claim for claim, entry in CLAIMS.items() if entry["figure"].startswith(self.name)]
        return self.folder.table("claims").set_index("claim").loc[own].reset_index()

"""Where a notebook leaves its results, and reads them back to draw them."""

import json
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from truth_spectrum.analysis.activations import Activations
from truth_spectrum.analysis.estimates import summarise
from truth_spectrum.claims import CLAIMS, Claim, Verdict
from truth_spectrum.errors import InputError
from truth_spectrum.locations import write_files
from truth_spectrum.outputs import file_hash
from truth_spectrum.runs import format1
from truth_spectrum.saved import estimates as saved_estimates
from truth_spectrum.saved.activations import find_activations
from truth_spectrum.tables import from_csv, to_csv

ABOUT = "about.json"
CORPUS_NAMES = {"builtin": "built-in corpus", "public": "public corpus"}


@dataclass(frozen=True)
class Results:
    """One chapter's files in a scratch folder, laid out as they will be in its run's.

    Nothing reaches the run until the chapter finishes, so an experiment or a failure harms none.
    """

    chapter: str
    path: Path

    def save(self, name: str, table: Any, value: str = "auroc") -> None:
        """Save a table, a list of rows, or estimates as their `value`, `low` and `high`."""
        table = summarise(table, value) if isinstance(table, xr.DataArray) else pd.DataFrame(table)
        write_files({self._table_path(name): to_csv(table)})

    def has(self, *names: str) -> bool:
        """Whether these tables were saved. A run may lack the model, the domains or the null."""
        return all(self._table_path(name).exists() for name in names)

    def table(self, name: str) -> pd.DataFrame:
        if not self.has(name):
            raise InputError(f"There is no table {name} yet. Run the cell that measures it.")
        return from_csv(self._table_path(name).read_bytes())

    def save_estimates(self, name: str, estimates: xr.DataArray | None) -> None:
        """Keep every draw, for the chapter's claims to be judged on. None saves nothing."""
        if estimates is not None:
            path = self._estimates / f"{name}.safetensors"
            write_files({path: saved_estimates.to_bytes(estimates)})

    def save_probe(self, name: str, fitted: Any, domain: Activations, held_out: Any) -> None:
        """Save a probe for new text, unless it is not linear or `domain`'s model is unknown.

        `held_out` is out-of-fold scores and their labels, from which it learns probabilities.
        """
        from truth_spectrum.saved.probe import SavedProbe  # This imports torch.

        try:
            content = SavedProbe.of(fitted, domain, held_out).to_bytes()
        except InputError as reason:
            print(f"The probe for {name} is not saved. {reason}")
        else:
            write_files({self.path / "probes" / f"{name}.safetensors": content})

    def carry_over(self, activations: str | Path, *names: str) -> None:
        """Take those of these tables and estimates that were saved beside `activations`."""
        source = Results(self.chapter, find_activations(activations))
        files = [source._table_path(name) for name in names]
        files += [source._estimates / f"{name}.safetensors" for name in names]
        present = filter(Path.exists, files)
        write_files({self.path / f.relative_to(source.path): f.read_bytes() for f in present})

    def describe(self, domains: Mapping[str, Activations], **facts: Any) -> None:
        """Note what was read, and any further `facts`, for captions and for `run.json`."""
        about = self.about
        for name, domain in domains.items():
            rows = int((~domain.rows["set_aside"]).sum())
            about["data"][name] = {"rows": rows, "hash": domain.about.get("hash")}
        shared = next((domain.about for domain in domains.values()), {})
        kept = ("model", "dtype", "corpus", "layer", "missing", "stand_ins")
        about |= {name: shared[name] for name in kept if name in shared} | facts
        write_files({self.path / ABOUT: json.dumps(about).encode()})

    @property
    def about(self) -> dict[str, Any]:
        """The `model`, `layer` and `corpus`, the rows in `data`, and what is `missing`."""
        unknown: dict[str, Any] = dict.fromkeys(["model", "dtype", "corpus", "layer"])
        file = self.path / ABOUT
        noted = json.loads(file.read_bytes()) if file.exists() else {}
        return unknown | {"data": {}, "missing": {}, "stand_ins": {}} | noted

    def context(self, names: Any = None, layer: bool = True, sample: str = "") -> str:
        """The words that end a caption: the model, the layer, and the rows of the domains `names`.

        `sample` describes the figure's rows, where they are not those domains'.
        """
        about = self.about
        shown = [name for name in about["data"] if names is None or name in set(names)]
        where = [(about["model"] or "Saved activations").rsplit("/", 1)[-1]]
        where += [f"layer {about['layer']}"] if layer and about["layer"] is not None else []
        rows = [f"{sum(about['data'][name]['rows'] for name in shown):,} rows"]
        rows += [CORPUS_NAMES[about["corpus"]]] if about["corpus"] else []
        written = "" if sample and names is None else stand_in_note(about, shown)
        return f"{', '.join(where)}; {sample or ', '.join(rows)}.{written}"

    def with_rows(self, table: pd.DataFrame, column: str = "test") -> pd.DataFrame:
        """The table with `n`: how many rows the domain in `column` has."""
        counts = {name: data["rows"] for name, data in self.about["data"].items()}
        return table.assign(n=table[column].map(counts))

    def verdicts(self) -> dict[str, Verdict]:
        """This chapter's claims, judged by today's rules."""
        return judge_chapter(self.chapter, self.path, self.about)

    def files(self) -> dict[str, Path]:
        """Everything that goes to the run's folder, by its name there."""
        found = (path for path in sorted(self.path.rglob("[!.]*")) if path.is_file())
        return {p.relative_to(self.path).as_posix(): p for p in found if p != self.path / ABOUT}

    @property
    def _estimates(self) -> Path:
        return self.path / "estimates" / self.chapter

    def _table_path(self, name: str) -> Path:
        return self.path / "tables" / f"{name}.csv"


def stand_in_note(about: Mapping[str, Any], names: Collection[str]) -> str:
    """What a caption adds for those of `names` that the model could not make itself."""
    return "".join(
        f" The {name} rows are written pairs, not the model's own answers."
        for name in about["stand_ins"]
        if name in names
    )


def judge_chapter(chapter: str, folder: Path, about: Mapping[str, Any]) -> dict[str, Verdict]:
    claims = tuple(claim for claim in CLAIMS.values() if claim.chapter == chapter)
    if "verdicts" in about:
        return {claim.id: format1.verdict(claim, about) for claim in claims}
    estimates = folder / "estimates" / chapter
    hashes = frozenset((file.name, file_hash(file)) for file in estimates.glob("*"))
    return dict(_judged(claims, estimates, hashes))


@lru_cache(maxsize=256)
def _judged(claims: tuple[Claim, ...], estimates: Path, hashes: Hashable) -> dict[str, Verdict]:
    """Ten seeds take seconds to judge, and a site asks often. `hashes` tells when files change."""
    found = saved_estimates.read_estimates(estimates)
    return {claim.id: claim.judge(found) for claim in claims}

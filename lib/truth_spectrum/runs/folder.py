"""A run's folder: tables, probes, executed notebooks and `run.json`."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from filelock import FileLock

from truth_spectrum.errors import InputError
from truth_spectrum.locations import EDITION, write_files
from truth_spectrum.runs.settings import Settings

if TYPE_CHECKING:
    from truth_spectrum.runs.inputs import Inputs

RUN_FORMAT = 1
# JupyterLab starts a notebook in its own folder.
RUNS = Path("../runs" if Path.cwd() == EDITION / "notebooks" else "runs")


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    guarded = _edit_text(table, r"^(?=[=+\-@\t\r'])", "'")
    return guarded.to_csv(index=False, float_format="%.6g", lineterminator="\n").encode()


def from_csv(content: bytes) -> pd.DataFrame:
    table = pd.read_csv(io.BytesIO(content), keep_default_na=False, na_values=[""])
    return _edit_text(table, "^'", "")


def _edit_text(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    table = table.copy()
    for name in table.select_dtypes(["object", "string"]):
        table[name] = table[name].replace(pattern, replacement, regex=True)
    return table


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record(self) -> dict[str, Any]:
        """`run.json`, or an empty record where nothing has finished."""
        file = self.path / "run.json"
        if not file.exists():
            return {"format": RUN_FORMAT, "chapters": {}}
        try:
            record = json.loads(file.read_bytes())
        except ValueError as error:
            raise InputError(f"{file} is damaged: {error}.") from error
        if record.get("format") != RUN_FORMAT:
            raise InputError(f"{file} has format {record.get('format')}, not {RUN_FORMAT}.")
        return record

    def table_path(self, name: str) -> Path:
        return self.path / "tables" / f"{name}.csv"

    def table(self, name: str) -> pd.DataFrame:
        if not self.table_path(name).exists():
            raise InputError(f"{self.path} has no table {name}. Run the chapter that measures it.")
        return from_csv(self.table_path(name).read_bytes())

    def is_current(self, chapter: str, code: Mapping[str, str]) -> bool:
        entry = self.record["chapters"].get(chapter)
        if entry is None or entry["code"] != code:
            return False
        return all(self.table_path(name).exists() for name in entry["tables"])

    @property
    def dtypes(self) -> set[str]:
        return {entry["dtype"] for entry in self.record["chapters"].values()}

    def require_same_run(self, inputs: Inputs, dtype: str | None = None) -> None:
        """Tables of two different runs must never share a folder, nor one replace the other."""
        record = self.record
        if not record["chapters"] and any(self.path.glob("*/run.json")):
            raise InputError(f"{self.path} holds other runs. Choose a folder of its own.")
        # "auto" means one dtype on a CPU and another on a GPU.
        if dtype and (others := self.dtypes - {dtype}):
            raise InputError(f"{self.path} was measured in {others.pop()}, not {dtype}. Set dtype.")
        if record.get("identity", inputs.identity) != inputs.identity:
            now = inputs.settings.model_dump(mode="json")
            then = Settings().model_dump(mode="json") | record["parameters"]
            changed = [name for name in now if now[name] != then[name]]
            raise InputError(
                f"{self.path} holds a run with other {', '.join(changed) or 'weights or data'}. "
                "Choose another folder, or delete this one."
            )

    def commit(
        self,
        inputs: Inputs,
        chapter: str,
        entry: dict[str, Any],
        files: Mapping[str, bytes],
        claims: pd.DataFrame,
    ) -> None:
        """Add a finished chapter, all at once."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            self.require_same_run(inputs, entry["dtype"])
            record: dict[str, Any] = self.record | {
                "identity": inputs.identity,
                "model": inputs.model.label,
                "revision": inputs.model.revision,
                "model_parameters": self.record.get("model_parameters") or inputs.model.parameters,
                "loops": inputs.model.loops,
                "parameters": inputs.settings.model_dump(mode="json"),
            }
            record["chapters"] = dict(sorted((record["chapters"] | {chapter: entry}).items()))
            contents = {self.path / name: content for name, content in files.items()}
            if len(claims):
                earlier = [self.table("claims")] if self.table_path("claims").exists() else []
                merged = pd.concat([*earlier, claims]).drop_duplicates("claim", keep="last")
                contents[self.table_path("claims")] = to_csv(merged.sort_values("claim"))
            contents[self.path / "run.json"] = json.dumps(record, indent=1).encode() + b"\n"
            write_files(contents)


def find_runs(*roots: Path) -> list[RunFolder]:
    """Every run at or under the roots. Of two copies of one run, the first found is kept."""
    found: dict[tuple[str, ...], RunFolder] = {}
    for root in roots:
        for file in sorted(root.rglob("run.json")):
            if b'"identity"' in file.read_bytes():  # Other programs also write `runs/*/run.json`.
                run = RunFolder(file.parent.resolve())
                found.setdefault((run.record["identity"], *run.dtypes), run)
    return list(found.values())

"""The activation store: arrays by row key and field, in append-only safetensors shards."""

from __future__ import annotations

import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from truth_spectrum.locations import write_files

# Keys do not cover the engine's code, so a fix that changes its numbers must raise this too.
STORE_FORMAT = 1
# A kill loses at most this much work, and at most this much waits in memory.
FLUSH_SECONDS = 20
FLUSH_BYTES = 64 << 20

Record = Mapping[str, np.ndarray]


class _Place(NamedTuple):
    shard: Path
    row: int
    fields: frozenset[str]


class Store:
    """One model's results. A shard holds `keys`, and for each field its rows end to end."""

    def __init__(self, root: Path, name: str) -> None:
        self.folder = root / f"store-v{STORE_FORMAT}" / name
        self._places: dict[bytes, list[_Place]] = defaultdict(list)
        self._sizes: dict[Path, int] = {}

    def missing(self, keys: Sequence[bytes], fields: Iterable[str]) -> list[int]:
        """Positions of the keys that lack any of the fields, one for each distinct key."""
        self._index_shards()
        wanted = frozenset(fields)
        first = {key: position for position, key in reversed(list(enumerate(keys)))}
        return sorted(
            position
            for key, position in first.items()
            if wanted.difference(*(place.fields for place in self._places.get(key, ())))
        )

    def absent(self, keys: Sequence[bytes]) -> list[int]:
        """Positions of the distinct keys for which nothing at all is stored."""
        return self.missing(keys, ["keys"])

    def fill(
        self,
        keys: Sequence[bytes],
        fields: Sequence[str],
        compute: Callable[[list[int]], Iterable[tuple[int, Record]]],
    ) -> None:
        """Store what is missing. `compute` takes positions and yields (position, record)."""
        if not self.missing(keys, fields):
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        # The lock spans the computation, so that a second run waits and then finds the rows.
        with FileLock(self.folder / "lock"):
            for abandoned in self.folder.glob(".*.draft"):
                abandoned.unlink()
            if not (positions := self.missing(keys, fields)):
                return
            pending: dict[bytes, Record] = {}
            size, since = 0, time.monotonic()
            for position, record in compute(positions):
                pending[keys[position]] = record
                size += sum(value.nbytes for value in record.values())
                if size > FLUSH_BYTES or time.monotonic() - since > FLUSH_SECONDS:
                    self._write(pending)
                    pending, size, since = {}, 0, time.monotonic()
            if pending:
                self._write(pending)
        self._index_shards()

    def read(self, keys: Sequence[bytes], field: str) -> list[np.ndarray]:
        by_shard = defaultdict(list)
        for position, key in enumerate(keys):
            place = next(place for place in self._places[key] if field in place.fields)
            by_shard[place.shard].append((position, place.row))
        found = [np.empty(0)] * len(keys)
        for shard, rows in by_shard.items():
            with safe_open(shard, "numpy") as file:
                values, bounds = file.get_tensor(field), file.get_tensor(f"{field}:bounds").tolist()
            for position, row in rows:
                found[position] = values[bounds[row] : bounds[row + 1]].copy()
        return found

    def remember(self, key: bytes, field: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """One array, computed once. `compute` must not use the store."""
        self.fill([key], [field], lambda _: [(0, {field: compute()})])
        return self.read([key], field)[0]

    def _write(self, records: Mapping[bytes, Record]) -> None:
        tensors = {"keys": np.frombuffer(b"".join(records), np.uint8).reshape(len(records), -1)}
        for field in next(iter(records.values())):
            values = [record[field] for record in records.values()]
            tensors[field] = np.ascontiguousarray(np.concatenate(values))
            tensors[f"{field}:bounds"] = np.cumsum([0, *map(len, values)])
        # Names sort by age, so that every reader takes the same copy of a row stored twice.
        name = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.safetensors"
        write_files({self.folder / name: save(tensors)})

    def _index_shards(self) -> None:
        sizes = {path: path.stat().st_size for path in sorted(self.folder.glob("*.safetensors"))}
        if not self._sizes.items() <= sizes.items():
            self._places.clear()
            self._sizes = {}
        for shard in (path for path in sizes if path not in self._sizes):
            try:
                with safe_open(shard, "numpy") as file:
                    keys, fields = file.get_tensor("keys"), frozenset(file.keys())
            except SafetensorError:
                continue  # A truncated shard counts as absent, so its rows are computed again.
            for row, key in enumerate(keys):
                self._places[key.tobytes()].append(_Place(shard, row, fields))
        self._sizes = sizes

"""Which rows train, which are scored, and how groups are resampled."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from truth_spectrum.data.record import stable_hash

FOLDS = 5


def chooses_layer(group: str, seed: int) -> bool:
    """True of a fifth of all groups."""
    return stable_hash("layer", seed, group) % 5 == 0


def fold_of(groups: Iterable[str], seed: int) -> np.ndarray:
    """By the group's name alone, so that it has one fold in every dataset and every sample."""
    return np.array([stable_hash("fold", seed, group) % FOLDS for group in groups])


def group_weights(groups: np.ndarray, draws: int, seed: int) -> np.ndarray:
    """How often each row counts, in the sample itself and then in each draw: (rows, 1 + draws).

    This is the Poisson bootstrap. A group's counts follow from its name, so any two estimates are
    paired, across datasets, models and chapters.
    """
    codes, names = pd.factorize(groups)
    counts = np.ones((len(names), 1 + draws), np.uint8)
    for row, name in enumerate(names if draws else []):
        counts[row, 1:] = np.random.default_rng(stable_hash("draw", seed, name)).poisson(size=draws)
    return counts[codes]


@dataclass(frozen=True, eq=False)
class Domain:
    """Labelled activations (rows, width). Rows of a negative fold only ever train."""

    x: np.ndarray
    honest: np.ndarray
    group: np.ndarray
    pair: np.ndarray
    fold: np.ndarray
    draws: int = 0
    seed: int = 0

    @classmethod
    def of(cls, x: np.ndarray, table: pd.DataFrame, draws: int = 0, seed: int = 0) -> Domain:
        """From a dataset's table, which has `honest`, `group` and `pair`."""
        honest, group, pair = (
            table[name].to_numpy(copy=True) for name in ("honest", "group", "pair")
        )
        return cls(x, honest, group, pair, fold_of(group, seed), draws, seed)

    def __len__(self) -> int:
        return len(self.honest)

    @cached_property
    def weights(self) -> np.ndarray:
        return group_weights(self.group, self.draws, self.seed)

    def where(self, keep: np.ndarray) -> Domain:
        columns = (self.x, self.honest, self.group, self.pair, self.fold)
        x, honest, group, pair, fold = (column[keep] for column in columns)
        return Domain(x, honest, group, pair, fold, self.draws, self.seed)

    def with_folds(self, fold: np.ndarray | int) -> Domain:
        return replace(self, fold=np.broadcast_to(fold, len(self)))


def scored_folds(domains: Iterable[Domain]) -> list[int]:
    folds = np.unique(np.concatenate([domain.fold for domain in domains]))
    if folds[0] >= 0 and folds[-1] < FOLDS:
        folds = np.arange(FOLDS)  # Another domain may have rows in a fold that these lack.
    return folds[folds >= 0].tolist()


def without(fold: int, domains: Mapping[str, Domain]) -> dict[str, Domain]:
    """Every domain's rows outside a fold."""
    return {name: domain.where(domain.fold != fold) for name, domain in domains.items()}


def pool(domains: Iterable[Domain]) -> tuple[np.ndarray, np.ndarray]:
    """The domains' activations and labels, end to end."""
    x, honest = zip(*((domain.x, domain.honest) for domain in domains), strict=True)
    return np.concatenate(x) if len(x) > 1 else x[0], np.concatenate(honest)


def shuffled_labels(domain: Domain, count: int) -> np.ndarray:
    """(count, rows) labels, swapped within pairs, and permuted among rows that have no opposite.

    A group's pairs swap together, so that a counterbalanced block stays counterbalanced.
    """
    random, (group, names) = np.random.default_rng(domain.seed), pd.factorize(domain.group)
    alone = pd.Series(domain.honest).groupby(domain.pair).transform("nunique").to_numpy() == 1
    labels = domain.honest ^ (random.random((count, len(names))) < 0.5)[:, group]
    labels[:, alone] = random.permuted(np.tile(domain.honest[alone], (count, 1)), axis=1)
    return labels

"""Estimates with their bootstrap draws.

An estimate is an array: its value on the sample, then its value in each draw. Draws are paired, so
a mean or a difference of estimates is plain arithmetic. A table of estimates has one in each row.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from truth_spectrum.analysis.folds import Domain


def weighted_auroc(scores: np.ndarray, honest: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """AUROC under each column of integer weights, from one sort. NaN where a class has none."""
    negatives = np.flatnonzero(~honest)
    negatives = negatives[np.argsort(scores[negatives])]
    below = np.zeros((len(negatives) + 1, weights.shape[1]), np.int32)
    np.cumsum(weights[negatives], axis=0, dtype=np.int32, out=below[1:])
    beaten = np.searchsorted(scores[negatives], scores[honest], "left")
    not_ahead = np.searchsorted(scores[negatives], scores[honest], "right")
    positives = weights[honest]
    wins = np.einsum("nb,nb->b", positives, below[beaten] + below[not_ahead], dtype=float) / 2
    with np.errstate(invalid="ignore"):
        return wins / (positives.sum(0, dtype=float) * below[-1])


def over_folds(values: Iterable[np.ndarray]) -> np.ndarray:
    """The mean of the folds in which an estimate is defined."""
    stacked = np.array(list(values))
    with np.errstate(invalid="ignore"):
        return np.nansum(stacked, axis=0) / np.isfinite(stacked).sum(0)


def fold_masks(domain: Domain) -> list[np.ndarray]:
    return [domain.fold == fold for fold in np.unique(domain.fold) if fold >= 0]


def auroc(scores: Any, domain: Domain) -> np.ndarray:
    """The mean of the folds' AUROCs, never folded about 0.5."""
    scores = np.asarray(scores, float)
    found = over_folds(
        weighted_auroc(scores[rows], domain.honest[rows], domain.weights[rows])
        for rows in fold_masks(domain)
    )
    # A group drawn k times meets itself k² times. Those comparisons, between twins, are the easy
    # ones, so the draws run high until they are centred on the estimate.
    if np.isfinite(draws := found[1:]).any():
        draws += found[0] - np.nanmean(draws)
    return found.clip(0, 1)


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of (..., rows) values under (rows, 1 + draws) weights."""
    with np.errstate(invalid="ignore"):
        return np.einsum("...n,nb->...b", values, weights, dtype=float) / weights.sum(0)


def covariance(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    a, b = a - a.mean(), b - b.mean()
    product, mean_a, mean_b = weighted_mean(np.stack([a * b, a, b]), weights)
    return product - mean_a * mean_b


def slope(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the least-squares line. NaN in a draw that holds a single value of x."""
    spread = covariance(x, x, weights)
    return covariance(x, y, weights) / np.where(spread > 1e-12 * x.var(), spread, np.nan)


def estimates(found: Mapping[Any, Any], names: str | Sequence[str]) -> pd.DataFrame:
    """A table of estimates, indexed by the keys of `found`."""
    names = [names] if isinstance(names, str) else list(names)
    keys = [key if isinstance(key, tuple) else (key,) for key in found]
    index = pd.MultiIndex.from_tuples(keys, names=names)
    values = np.array([np.asarray(value, float) for value in found.values()])
    return pd.DataFrame(values, index if len(names) > 1 else index.get_level_values(0))


def interval(estimate: Any) -> tuple[float, float, float]:
    """The value, and the middle 95% of its draws."""
    values = np.asarray(estimate, float)
    draws = values[1:][np.isfinite(values[1:])]
    low, high = np.percentile(draws, [2.5, 97.5]) if len(draws) else (np.nan, np.nan)
    return float(values[0]), float(low), float(high)


def summarise(table: pd.DataFrame, value: str = "auroc") -> pd.DataFrame:
    """A tidy table with the index's columns, then the value, `low` and `high`."""
    rows = [interval(row) for row in table.to_numpy()]
    return pd.DataFrame(rows, table.index, [value, "low", "high"]).reset_index()


def null_band(values: np.ndarray) -> dict[str, float]:
    """The mean and the middle 95% of a statistic under a null."""
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return {"null": float(np.nanmean(values)), "null_low": low, "null_high": high}

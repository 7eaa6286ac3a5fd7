"""Tests on paired, per-question effects."""

import numpy as np


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjustment, which bounds the chance of any false positive."""
    order = np.argsort(p_values)
    scaled = p_values[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)]


def signed_rank_p(effects: np.ndarray) -> np.ndarray:
    """Wilcoxon's test of each row of (directions, questions), adjusted for their number."""
    from scipy.stats import wilcoxon

    return holm(np.array([wilcoxon(row).pvalue if row.any() else 1.0 for row in effects]))


def random_directions(count: int, width: int, seed: int) -> np.ndarray:
    directions = np.random.default_rng(seed).normal(size=(count, width))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)

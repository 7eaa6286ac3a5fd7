"""Angles between probes, and how they predict transfer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr, ndtri

from truth_spectrum.analysis.cross_validation import Domains, Probes, held_out_scores
from truth_spectrum.analysis.folds import Domain
from truth_spectrum.analysis.solver import as_tensor, standardise_
from truth_spectrum.analysis.uncertainty import covariance, estimates, fold_masks, over_folds


def mahalanobis_cosine(w_a: Any, w_b: Any, x: Any) -> float:
    """wₐᵀΣw_b / √(wₐᵀΣwₐ · w_bᵀΣw_b), with Σ the covariance of the rows `x` (rows, width).

    That is the correlation of the two probes' scores, so Σ is never formed.
    """
    scores = np.asarray(x, float) @ np.stack([np.ravel(w_a), np.ravel(w_b)], axis=1)
    return float(np.corrcoef(scores.T)[0, 1])


def standard_cosine(w_a: np.ndarray, w_b: np.ndarray) -> float:
    return float((w_a * w_b).sum() / np.sqrt(np.square(w_a).sum() * np.square(w_b).sum()))


def score_correlation(a: np.ndarray, b: np.ndarray, domain: Domain) -> np.ndarray:
    """The Mahalanobis cosine of two probes from their held-out scores, averaged over folds."""

    def correlation(rows: np.ndarray) -> np.ndarray:
        u, v, weights = a[rows], b[rows], domain.weights[rows]
        with np.errstate(invalid="ignore", divide="ignore"):
            spread = np.sqrt(covariance(u, u, weights) * covariance(v, v, weights))
            return np.clip(covariance(u, v, weights) / spread, -1, 1)

    return over_folds(map(correlation, fold_masks(domain)))


def cosines(probes: Mapping[str, Probes], domains: Domains) -> dict[str, pd.DataFrame]:
    """Both cosines between every probe and each domain's own, as estimates like `transfer`'s."""
    mahalanobis, standard = {}, {}
    own_scores = {name: held_out_scores(probes[name], domain) for name, domain in domains.items()}
    for train, other in probes.items():
        for test, domain in domains.items():
            own, scores = probes[test], held_out_scores(other, domain)
            mahalanobis[train, test] = score_correlation(scores, own_scores[test], domain)
            cosine = np.mean([standard_cosine(other[fold].coef, own[fold].coef) for fold in own])
            standard[train, test] = np.full(1 + domain.draws, cosine)
    names = ["train", "test"]
    return {"mahalanobis": estimates(mahalanobis, names), "standard": estimates(standard, names)}


def r_squared(x: Any, y: Any) -> np.ndarray:
    """Of a least-squares line through the points along the first axis; NaN for under three."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if len(x) < 3:
        return np.full(x.shape[1:], np.nan)
    x, y = x - x.mean(0), y - y.mean(0)
    return (x * y).sum(0) ** 2 / ((x * x).sum(0) * (y * y).sum(0))


def d_prime(auroc: Any) -> np.ndarray:
    """The separation at which two Gaussians of equal variance give this AUROC."""
    return np.sqrt(2) * ndtri(np.clip(auroc, 1e-3, 1 - 1e-3))


def predicted_auroc(cosine: Any, separation: float) -> np.ndarray:
    """For balanced Gaussian classes, from the cosine to a Fisher direction whose d′ is given."""
    label_correlation = np.asarray(cosine) * separation / np.sqrt(4 + separation**2)
    return ndtr(2 * label_correlation / np.sqrt(1 - label_correlation**2) / np.sqrt(2))


def participation_ratio(x: np.ndarray) -> float:
    """(Σλ)² / Σλ² over the covariance eigenvalues of the standardised features."""
    z = as_tensor(x)
    standardise_(z)
    gram = z @ z.T if len(z) < z.shape[1] else z.T @ z
    return float(gram.trace() ** 2 / gram.square().sum())


def principal_components(x: np.ndarray, count: int = 2) -> np.ndarray:
    """The rows' coordinates on the leading principal axes."""
    z = as_tensor(x)
    standardise_(z, scale=False)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        left, values, _ = torch.svd_lowrank(z, q=min(count + 20, *z.shape), niter=8)
    return (left * values)[:, :count].cpu().numpy()

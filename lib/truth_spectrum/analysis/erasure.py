"""LEACE: erase one domain's truth signal, then refit and score every probe."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
import torch
from concept_erasure import LeaceEraser

from truth_spectrum.analysis.cross_validation import Domains, Probes, transfer
from truth_spectrum.analysis.fits import precision_times, smaller_gram
from truth_spectrum.analysis.folds import pool, scored_folds, without
from truth_spectrum.analysis.parallel import each
from truth_spectrum.analysis.solver import Linear, Logistic, as_tensor, standardise_

NOTHING, RANDOM = "nothing", "random"


def fit_eraser(x: torch.Tensor, concept: torch.Tensor) -> LeaceEraser:
    """In float64, and checked: afterwards no feature may covary with the concept.

    This is concept-erasure's eraser without its cutoff and trace constraint, which can leave the
    concept in. One concept needs one linear solve, where the package diagonalises the covariance.
    """
    (rows, width), mean, centred = x.shape, x.mean(0), concept - concept.mean()
    residuals = x - mean
    gap, gram = centred @ residuals, smaller_gram(residuals)
    # The package's shrinkage (Bodnar et al. 2014).
    share = gram.trace() ** 2 / rows / (gram.square().sum() - gram.trace() ** 2 / width)
    reader = precision_times(gap, residuals, gram, float(share))
    eraser = LeaceEraser(gap[:, None], (reader / (reader @ gap)).nan_to_num(0)[None], mean)
    if (centred @ eraser(x)).norm() > 1e-8 * gap.norm() + 1e-9:
        raise ArithmeticError("The class means still differ after erasure.")
    return eraser


def erasure_grid(
    domains: Domains, sources: Sequence[str], alpha: float, control: bool = True, seed: int = 0
) -> pd.DataFrame:
    """Held-out AUROC by (erased, train, test). `sources` are erased and trained on in turn.

    Erasing "nothing" is the reference, and erasing a "random" direction is the control.
    """
    probes: dict[tuple[str, str], Probes] = defaultdict(dict)
    random = np.random.default_rng(seed)
    trained = {name: domains[name] for name in sources}
    width: int = trained[sources[0]].x.shape[1]
    for fold in scored_folds(trained.values()):
        noise = random.standard_normal(width) if control else None
        for key, probe in _refit(without(fold, trained), noise, alpha).items():
            probes[key][fold] = probe
    return transfer(probes, domains, ["erased", "train"])


def _refit(
    training: Domains, noise: np.ndarray | None, alpha: float
) -> dict[tuple[str, str], Linear]:
    """One fold's probe for each (erased, train). `noise` is the random direction, if any."""
    pooled = as_tensor(pool(training.values())[0])
    mean, spread = standardise_(pooled)
    z = dict(zip(training, pooled.split(list(map(len, training.values()))), strict=True))
    none, size = pooled.new_zeros(len(mean), 1), max(rows.numel() for rows in z.values())
    erasers = {NOTHING: LeaceEraser(none, none.T, torch.zeros_like(mean))}
    if noise is not None:
        erasers[RANDOM] = fit_eraser(pooled, pooled @ as_tensor(noise))
    erasers |= {name: fit_eraser(z[name], as_tensor(d.honest)) for name, d in training.items()}

    def fit(cell: tuple[str, str]) -> Linear:
        eraser, name = erasers[cell[0]], cell[1]
        fitted = Logistic(eraser(z[name]).cpu().numpy(), alpha, False).fit(training[name].honest)
        return _through(fitted, eraser, mean, spread)

    cells = list(product(erasers, training))
    return dict(zip(cells, each(fit, cells, size), strict=True))


def _through(
    probe: Linear, eraser: LeaceEraser, mean: torch.Tensor, spread: torch.Tensor
) -> Linear:
    """Scaling, erasure and the probe are all affine, so together they are one raw-space probe."""
    w = as_tensor(probe.coef)
    removed = w @ eraser.proj_left @ eraser.proj_right
    coef = (w - removed) / spread
    return Linear(coef.cpu().numpy(), probe.intercept + float(removed @ eraser.bias - coef @ mean))

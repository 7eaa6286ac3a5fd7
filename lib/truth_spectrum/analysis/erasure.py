"""LEACE: erase one domain's truth signal, then refit and score every probe."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from concept_erasure import LeaceEraser

from truth_spectrum.analysis.cross_validation import Domains, Probes, transfer
from truth_spectrum.analysis.folds import pool, splits
from truth_spectrum.analysis.solver import Linear, Logistic, as_tensor, standardise_

NOTHING, RANDOM = "nothing", "random"


def fit_eraser(x: torch.Tensor, concept: torch.Tensor) -> LeaceEraser:
    """In float64, and checked: afterwards no feature may covary with the concept."""
    # The defaults skip a weak concept, and may blend in a projection that does not erase.
    eraser = LeaceEraser.fit(x, concept, svd_tol=1e-12, constrain_cov_trace=False)
    centred = concept - concept.mean()
    if (centred @ eraser(x)).norm() > 1e-8 * (centred @ x).norm() + 1e-9:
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
    for fold, training in splits(domains[name] for name in sources):
        pooled = as_tensor(pool(training)[0])
        mean, spread = standardise_(pooled)
        parts = list(zip(sources, training, pooled.split(list(map(len, training))), strict=True))
        none = pooled.new_zeros(len(mean), 1)
        erasers = {NOTHING: LeaceEraser(none, none.T, torch.zeros_like(mean))}
        if control:
            erasers[RANDOM] = fit_eraser(pooled, pooled @ as_tensor(random.normal(size=len(mean))))
        erasers |= {name: fit_eraser(z, as_tensor(domain.honest)) for name, domain, z in parts}
        for erased, eraser in erasers.items():
            for name, domain, z in parts:
                fitted = Logistic(eraser(z).cpu().numpy(), alpha, False).fit(domain.honest)
                probes[erased, name][fold] = _through(fitted, eraser, mean, spread)
    return transfer(probes, domains, ["erased", "train"])


def _through(
    probe: Linear, eraser: LeaceEraser, mean: torch.Tensor, spread: torch.Tensor
) -> Linear:
    """Scaling, erasure and the probe are all affine, so together they are one raw-space probe."""
    w = as_tensor(probe.coef)
    removed = w @ eraser.proj_left @ eraser.proj_right
    coef = (w - removed) / spread
    return Linear(coef.cpu().numpy(), probe.intercept + float(removed @ eraser.bias - coef @ mean))

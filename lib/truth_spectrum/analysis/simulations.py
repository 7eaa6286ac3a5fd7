"""Synthetic data whose truth is known."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
import torch

from truth_spectrum.analysis.cross_validation import Domains, fit_folds, held_out_auroc
from truth_spectrum.analysis.fits import Fit, lda, shrinkage, within_class
from truth_spectrum.analysis.folds import FOLDS, Domain
from truth_spectrum.analysis.parallel import each
from truth_spectrum.analysis.solver import as_tensor
from truth_spectrum.analysis.uncertainty import auroc

# name: (exponent of the eigenvalues' power law, degrees of freedom, skew)
CONDITIONS = {
    "isotropic": (0.0, np.inf, 0.0),
    "anisotropic": (0.8, np.inf, 0.0),
    "t, 3 d.f.": (0.8, 3.0, 0.0),
    "t, 2.5 d.f.": (0.8, 2.5, 0.0),
    "skewed t": (0.8, 3.0, 0.5),
}


def planted(
    signals: Mapping[str, np.ndarray], rows: int = 2000, seed: int = 0
) -> dict[str, Domain]:
    """White noise in which each domain's class means differ by its signal vector."""
    random, honest = np.random.default_rng(seed), np.arange(rows) % 2 == 0
    pair = np.arange(rows) // 2
    return {
        name: Domain(
            random.normal(size=(rows, len(signal))) + np.outer(honest - 0.5, signal),
            honest,
            np.char.add(f"{name}/", pair.astype(str)),
            pair,
            pair % FOLDS,
        )
        for name, signal in signals.items()
    }


def cosine_simulation(
    condition: str, separation: float, seed: int, width: int = 500, rows: int = 2000
) -> pd.DataFrame:
    """An LDA probe, and 60 probes turned from it by 0 to π, all scored on one test set."""
    exponent, freedom, skew = CONDITIONS[condition]
    random, honest = np.random.default_rng(seed), np.arange(2 * rows) % 2 == 0
    spread = np.arange(1, width + 1) ** (-exponent / 2)
    noise = random.standard_normal((2 * rows, width))
    noise += skew * (np.abs(noise) - np.sqrt(2 / np.pi))
    if np.isfinite(freedom):
        noise *= np.sqrt((freedom - 2) / random.chisquare(freedom, (2 * rows, 1)))
    gap = random.standard_normal(width)
    x = (noise + np.outer(honest - 0.5, gap * separation / np.linalg.norm(gap))) * spread

    w = torch.nn.functional.normalize(as_tensor(lda()(x[:rows], honest[:rows]).coef), dim=0)
    angles, away = as_tensor(np.linspace(0, np.pi, 60)), as_tensor(random.normal(size=(60, width)))
    away = torch.nn.functional.normalize(away - torch.outer(away @ w, w))
    scores = (torch.outer(angles.cos(), w) + angles.sin()[:, None] * away) @ as_tensor(x[rows:]).T
    test = _unpaired(x[rows:], honest[rows:], np.zeros(rows, int))
    return pd.DataFrame(
        {
            "mahalanobis": scores.corrcoef()[0].cpu().numpy(),
            "standard": angles.cos().cpu().numpy(),
            "auroc": [auroc(row, test)[0] for row in scores.cpu().numpy()],
        }
    )


def general_only(
    domains: Domains, fit: Fit, repeats: int, seed: int
) -> Iterator[dict[str, Domain]]:
    """Worlds in which one direction, shared by every domain, is the only signal.

    Each domain keeps its mean, its shrunk within-class covariance and its in-domain AUROC under
    `fit`. A world has one split: as many training rows as a fold's probe gets, and as many test
    rows as the five folds score together.
    """
    random = np.random.default_rng(seed)
    gaps = [d.x[d.honest].mean(0, float) - d.x[~d.honest].mean(0, float) for d in domains.values()]
    direction = np.mean([gap / np.linalg.norm(gap) for gap in gaps], axis=0)
    twins = {name: _Twin(domain, direction, fit, random) for name, domain in domains.items()}
    for _ in range(repeats):
        yield {name: twin.plant(twin.noise(), twin.strength) for name, twin in twins.items()}


class _Twin:
    """A Gaussian imitation of one domain."""

    def __init__(
        self, real: Domain, direction: np.ndarray, fit: Fit, random: np.random.Generator
    ) -> None:
        self.random, self.mean = random, real.x.mean(0, float)
        residuals = within_class(as_tensor(real.x), real.honest)
        self.spread = residuals.square().mean(0).sqrt().clamp_min(1e-12)
        standard = residuals / self.spread
        self.share = shrinkage(standard)
        # A tall matrix's triangular factor has the same covariance in fewer rows.
        root = torch.linalg.qr(standard, mode="r")[1] if len(real) > len(direction) else standard
        self.root = (root / np.sqrt(len(real))).float()
        self.unit = direction / np.linalg.norm(direction / self.spread.cpu().numpy())
        training = np.sort(real.honest)[np.arange(len(real)) % FOLDS > 0]
        self.honest = np.concatenate([training, real.honest])
        self.fold = np.repeat([-1, 0], [len(training), len(real)])
        self.strength = self._calibrate(held_out_auroc(fit_folds(real, fit), real)[0], fit)

    def noise(self) -> np.ndarray:
        def normal(columns: int) -> torch.Tensor:
            drawn = self.random.standard_normal((len(self.honest), columns), np.float32)
            return torch.from_numpy(drawn).to(self.root.device)

        mixed = np.sqrt(1 - self.share) * normal(len(self.root)) @ self.root
        standard = mixed + np.sqrt(self.share) * normal(len(self.unit))
        return (standard * self.spread).cpu().numpy() + self.mean

    def plant(self, noise: np.ndarray, strength: float) -> Domain:
        x = noise + np.outer(self.honest - 0.5, strength * self.unit)
        return _unpaired(x, self.honest, self.fold)

    def _calibrate(self, target: float, fit: Fit) -> float:
        """Bisect on fixed noise for the strength at which a refitted probe reaches `target`."""

        def readability(strength: float, noise: np.ndarray) -> float:
            world = self.plant(noise, strength)
            return held_out_auroc(fit_folds(world, fit), world)[0]

        noises, low, high = [self.noise() for _ in range(3)], 0.05, 200.0
        for _ in range(8):
            middle = np.sqrt(low * high)
            reached = np.mean(each(partial(readability, middle), noises, noises[0].size))
            low, high = (middle, high) if reached < min(target, 0.999) else (low, middle)
        return float(np.sqrt(low * high))


def _unpaired(x: np.ndarray, honest: np.ndarray, fold: np.ndarray) -> Domain:
    rows = np.arange(len(x))
    return Domain(x, honest, rows, rows, fold)

"""Probe designs. Each takes a domain's training rows and returns a `Linear`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from truth_spectrum.analysis.solver import Linear, Logistic, as_tensor, standardise_

Fit = Callable[[np.ndarray, np.ndarray], Linear]


def logistic(alpha: float = 1e-4, standardise: bool = True) -> Fit:
    return lambda x, honest: Logistic(x, alpha, standardise).fit(honest)


def difference_of_means(standardise: bool = False) -> Fit:
    def fit(x: np.ndarray, honest: np.ndarray) -> Linear:
        z = as_tensor(x)
        mean, spread = standardise_(z, standardise)
        return _raw(z[honest].mean(0) - z[~honest].mean(0), mean, spread)

    return fit


def lda(standardise: bool = True) -> Fit:
    """Fisher's direction. Rows are fewer than dimensions, so the covariance is shrunk."""

    def fit(x: np.ndarray, honest: np.ndarray) -> Linear:
        z = as_tensor(x)
        mean, spread = standardise_(z, standardise)
        gap, residuals = z[honest].mean(0) - z[~honest].mean(0), within_class(z, honest)
        gram = smaller_gram(residuals)
        return _raw(precision_times(gap, residuals, gram, shrinkage(residuals, gram)), mean, spread)

    return fit


def precision_times(
    gap: torch.Tensor, x: torch.Tensor, gram: torch.Tensor, share: float
) -> torch.Tensor:
    """A multiple of Σ⁻¹ gap. Σ is the covariance of centred `x`, shrunk by `share`."""
    rows, width = x.shape
    system = gram.clone()
    system.diagonal().add_(share / (1 - share) * float(gram.trace()) / width)
    if rows >= width:
        return torch.linalg.solve(system, gap)
    return gap - torch.linalg.solve(system, x @ gap) @ x


def within_class(x: torch.Tensor, honest: np.ndarray) -> torch.Tensor:
    """Each row less the mean of its class."""
    means = torch.stack([x[~honest].mean(0), x[honest].mean(0)])
    return x - means[honest.astype(int)]


def shrinkage(residuals: torch.Tensor, gram: torch.Tensor | None = None) -> float:
    """Ledoit and Wolf's weight on the identity, kept off the two ends."""
    rows, width = residuals.shape
    gram = smaller_gram(residuals) if gram is None else gram
    norms, squared = residuals.square().sum(1), gram.square().sum() / rows**2
    noise = (norms.square().mean() - squared) / rows
    return float((noise / (squared - norms.mean() ** 2 / width)).nan_to_num(1).clamp(1e-6, 0.999))


def smaller_gram(x: torch.Tensor) -> torch.Tensor:
    return x.T @ x if len(x) >= x.shape[1] else x @ x.T


def ccs(seed: int = 0, restarts: int = 10, epochs: int = 300) -> Fit:
    """Contrast-consistent search (Burns et al. 2023) on rows that come in adjacent pairs.

    Which side of a pair comes first is random, and labels only settle the final sign.
    """

    def fit(x: np.ndarray, honest: np.ndarray) -> Linear:
        random = np.random.default_rng(seed)
        z = as_tensor(x)
        mean, spread = standardise_(z)
        first = np.arange(0, len(z), 2) + random.integers(2, size=len(z) // 2)
        sides = torch.stack([z[first], z[first ^ 1]]).float()
        sides -= sides.mean(1, keepdim=True)
        start = random.normal(size=(z.shape[1] + 1, restarts)) / np.sqrt(z.shape[1])
        weights = as_tensor(start).float().requires_grad_()
        optimiser = torch.optim.AdamW([weights], lr=1e-3, weight_decay=0.01)
        with torch.enable_grad():
            for _ in range(epochs):
                p, q = torch.sigmoid(sides @ weights[:-1] + weights[-1])
                losses = ((p + q - 1).square() + torch.minimum(p, q).square()).mean(0)
                optimiser.zero_grad()
                losses.sum().backward()
                optimiser.step()
        w = weights.detach()[:-1, losses.argmin()].double()
        return _raw(w * (z[honest].mean(0) @ w).sign(), mean, spread)

    return fit


class PrincipalLogistic:
    """The Ouro note's probe: logistic regression on leading principal components."""

    def __init__(self, x: np.ndarray, components: int = 24, c: float = 0.05) -> None:
        z = as_tensor(x)
        self.mean, self.spread = standardise_(z)
        leading = torch.linalg.eigh(smaller_gram(z))[1][:, -components:]
        self.axes = leading if len(z) >= z.shape[1] else torch.linalg.qr(z.T @ leading.flip(1))[0]
        self.problem = Logistic((z @ self.axes).cpu().numpy(), 1 / (c * len(z)), standardise=False)

    def fit(self, honest: np.ndarray) -> Linear:
        reduced = self.problem.fit(honest)
        probe = _raw(self.axes @ as_tensor(reduced.coef), self.mean, self.spread)
        return Linear(probe.coef, probe.intercept + reduced.intercept)


def _raw(w: torch.Tensor, mean: torch.Tensor, spread: torch.Tensor) -> Linear:
    coef = w / spread
    return Linear(coef.cpu().numpy(), -float(coef @ mean))

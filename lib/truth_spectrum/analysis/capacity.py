"""The paper's capacity model: which subsets of domains share directions, and how much."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from truth_spectrum.analysis.cross_validation import Domains
from truth_spectrum.analysis.erasure import erasure_grid
from truth_spectrum.errors import InputError

MOST_DOMAINS = 10  # The unknowns double with each domain.


class CapacityModel:
    """For cells (erased, train, test), with subsets of the given sizes, or of every size.

    A cell's AUROC above chance is the trained probe's reliance on every subset that holds both
    `train` and `test` and not `erased`. No reliance exceeds its subset's capacity.
    """

    def __init__(self, cells: pd.MultiIndex, sizes: Sequence[int] | None = None) -> None:
        self.domains = list(cells.unique("test"))
        if len(self.domains) > MOST_DOMAINS:
            raise InputError(f"The capacity model takes at most {MOST_DOMAINS} domains.")
        sizes = sizes or range(1, len(self.domains) + 1)
        trained = set(cells.unique("train"))
        every = (subset for size in sizes for subset in combinations(self.domains, size))
        self.subsets = [subset for subset in every if trained.intersection(subset)]
        uses = [
            (i, name) for i, subset in enumerate(self.subsets) for name in subset if name in trained
        ]
        subset_of, probe_of = (np.array(column) for column in zip(*uses, strict=True))
        member = pd.DataFrame({name: [name in s for s in self.subsets] for name in self.domains})
        erased, train, test = (cells.get_level_values(n) for n in ("erased", "train", "test"))
        survives = (
            member[test].to_numpy() & ~member.reindex(columns=erased, fill_value=False).to_numpy()
        )
        self.design = (survives[subset_of].T & (train.to_numpy()[:, None] == probe_of)).astype(
            float
        )

        self._capacity = cp.Variable(len(self.subsets), nonneg=True)
        self._reliance = cp.Variable(len(uses), nonneg=True)
        self._counted, self._target = cp.Parameter(len(cells)), cp.Parameter(len(cells))
        self._penalty = cp.Parameter(nonneg=True)
        error = cp.multiply(self._counted, csr_array(self.design) @ self._reliance) - self._target
        self._problem = cp.Problem(
            cp.Minimize(cp.sum_squares(error) + self._penalty * cp.sum(self._capacity)),
            [self._reliance <= self._capacity[subset_of]],
        )

    def fit(
        self, auroc: np.ndarray, penalty: float, counted: np.ndarray | None = None
    ) -> np.ndarray:
        """Each subset's capacity, from the cells that are `counted`."""
        self._counted.value = np.isfinite(auroc) * (1.0 if counted is None else counted)
        self._target.value = self._counted.value * above_chance(np.nan_to_num(auroc))
        self._penalty.value = penalty
        self._problem.solve(solver=cp.CLARABEL, direct_solve_method="qdldl")
        # The solver stops just inside the boundary, and that dust must not count as capacity.
        return np.where(self._capacity.value > 1e-6, self._capacity.value, 0)

    def predict(self) -> np.ndarray:
        """Every cell's AUROC above chance, under the last fit."""
        return self.design @ self._reliance.value

    def shares(self, capacity: np.ndarray) -> np.ndarray:
        """The share of capacity in subsets of 1, 2, … domains; NaN if there is no capacity."""
        sizes = [len(subset) - 1 for subset in self.subsets]
        with np.errstate(invalid="ignore"):
            return np.bincount(sizes, capacity, len(self.domains)) / capacity.sum()

    def held_out_error(self, auroc: np.ndarray, penalty: float, scored: np.ndarray) -> float:
        """Root mean squared error on the `scored` cells, left out of the fit a fifth at a time."""
        parts = np.where(scored, np.random.default_rng(0).permutation(len(auroc)) % 5, -1)
        errors = np.zeros(len(auroc))
        for part in range(5):
            self.fit(auroc, penalty, parts != part)
            errors += (parts == part) * (self.predict() - above_chance(auroc))
        return float(np.sqrt(np.mean(errors[scored] ** 2)))


def above_chance(auroc: np.ndarray) -> np.ndarray:
    return np.maximum(auroc - 0.5, 0)


def capacity_shares(
    domains: Domains, sources: Sequence[str], alpha: float, penalty: float
) -> np.ndarray:
    """The whole analysis, down to the share of capacity at each subset size."""
    grid = erasure_grid(domains, sources, alpha, control=False)
    model = CapacityModel(grid.index)
    return model.shares(model.fit(grid[0].to_numpy(), penalty))

"""Stratified INLP: remove what sets of domains share, then find what each has left."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch

from truth_spectrum.analysis.cross_validation import (
    Domains,
    Probes,
    across,
    held_out_scores,
    in_domain,
)
from truth_spectrum.analysis.cross_validation import transfer as transfer_table
from truth_spectrum.analysis.folds import Domain, scored_folds, without
from truth_spectrum.analysis.parallel import each
from truth_spectrum.analysis.solver import Linear, Logistic, as_tensor
from truth_spectrum.errors import InputError

Hierarchy = Sequence[tuple[str | Sequence[str], int]]
Labelled = tuple[np.ndarray, np.ndarray]
# (stage, the domains that trained it, its rank among their directions)
Source = tuple[str, str, int]


def stratified_directions(
    rows: Mapping[str, Labelled], hierarchy: Hierarchy, specific: int, alpha: float
) -> dict[Source, np.ndarray]:
    """Unit directions in raw space, from probes with no scaling and no intercept."""
    rows = {name: _balanced(*labelled) for name, labelled in rows.items()}
    found: dict[Source, np.ndarray] = {}
    shared: list[np.ndarray] = []
    for members, count in hierarchy:
        names = list(rows) if members == "all" else list(members)
        if unknown := set(names) - set(rows):
            raise InputError(
                f"The hierarchy names {sorted(unknown)}, which are not among the data."
            )
        source = "all" if members == "all" else " + ".join(names)
        x, honest = (
            np.concatenate(part) for part in zip(*map(rows.__getitem__, names), strict=True)
        )
        for direction in _iterate(x, honest, shared, count, alpha):
            rank = 1 + sum(key[1] == source for key in found)
            found["shared", source, rank] = direction
            shared.append(direction)
    size = max(x.size for x, _ in rows.values())
    left = each(lambda name: _iterate(*rows[name], shared, specific, alpha), rows, size)
    for name, directions in zip(rows, left, strict=True):
        for rank, direction in enumerate(directions, start=1):
            found["specific", name, rank] = direction
    return found


def _iterate(
    x: np.ndarray, honest: np.ndarray, removed: list[np.ndarray], count: int, alpha: float
) -> list[np.ndarray]:
    if len(removed) + count > x.shape[1]:
        raise InputError(f"Cannot take {len(removed) + count} directions from {x.shape[1]}.")
    left = as_tensor(x)
    basis = as_tensor(np.reshape(removed, (len(removed), x.shape[1])))
    left -= left @ basis.T @ basis
    for _ in range(count):
        problem = Logistic(left.cpu().numpy(), alpha, standardise=False, intercept=False)
        w = as_tensor(problem.fit(honest).coef)
        if not w.any():
            raise InputError("No direction is left: the two classes have the same mean.")
        w = torch.nn.functional.normalize(w - basis @ w @ basis, dim=0)
        left.addr_(left @ w, w, alpha=-1)
        basis = torch.cat([basis, w[None]])
    return list(basis[len(removed) :].cpu().numpy())


def _balanced(x: np.ndarray, honest: np.ndarray) -> Labelled:
    """Without an intercept, a direction would otherwise learn the base rate."""
    classes = [np.flatnonzero(honest), np.flatnonzero(~honest)]
    size, random = min(map(len, classes)), np.random.default_rng(0)
    keep = np.sort(np.concatenate([random.permutation(rows)[:size] for rows in classes]))
    return x[keep], honest[keep]


def inlp_probes(
    domains: Domains, hierarchy: Hierarchy, specific: int, alpha: float
) -> dict[Source, Probes]:
    """Every direction, found anew without each fold. Subsets keep the domains that are present."""
    present = [
        (members if members == "all" else [name for name in members if name in domains], count)
        for members, count in hierarchy
    ]
    stages = [(members, count) for members, count in present if len(members) > 1]
    probes: dict[Source, Probes] = {}
    for fold in scored_folds(domains.values()):
        rows = {name: (d.x, d.honest) for name, d in without(fold, domains).items()}
        for source, direction in stratified_directions(rows, stages, specific, alpha).items():
            probes.setdefault(source, {})[fold] = Linear(direction, 0.0)
    return probes


def inlp_transfer(probes: Mapping[Source, Probes], domains: Domains) -> pd.DataFrame:
    return transfer_table(probes, domains, ["stage", "train", "rank"])


def accuracy_at_zero(probes: Probes, domain: Domain) -> float:
    """Held-out accuracy of `score > 0`, with the two classes weighted equally."""
    right = (held_out_scores(probes, domain) > 0) == domain.honest
    return float((right[domain.honest].mean() + right[~domain.honest].mean()) / 2)


def self_and_other(table: pd.DataFrame, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Mean AUROC of these domains' specific directions at home, and on the others of them."""
    specific = table.loc["specific"]
    own = in_domain(specific)
    at_home = own[own.index.get_level_values("test").isin(names)].mean().to_numpy()
    return at_home, across(specific, names, names)


def specificity(
    domains: Domains, names: Sequence[str], hierarchy: Hierarchy, specific: int, alpha: float
) -> np.ndarray:
    """The whole analysis, down to (Self, Other)."""
    table = inlp_transfer(inlp_probes(domains, hierarchy, specific, alpha), domains)
    return np.array(self_and_other(table, names))[:, 0]

"""Probes fitted fold by fold, and scored only on the rows that each one never saw."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from truth_spectrum.analysis.fits import Fit, logistic
from truth_spectrum.analysis.folds import Domain, pool, shuffled_labels, splits
from truth_spectrum.analysis.solver import Linear
from truth_spectrum.analysis.uncertainty import auroc, estimates, over_folds, weighted_auroc

Domains = Mapping[str, Domain]
# The probe for each fold, fitted without it.
Probes = dict[int, Linear]

# Under this in-domain AUROC a domain has too little signal for claims about its direction.
READABLE = 0.65


def fit_folds(domains: Domain | Iterable[Domain], fit: Fit) -> Probes:
    """On one domain, or on several pooled."""
    listed = [domains] if isinstance(domains, Domain) else domains
    return {fold: fit(*pool(training)) for fold, training in splits(listed)}


def fit_each(domains: Domains, fit: Fit) -> dict[str, Probes]:
    return {name: fit_folds(domain, fit) for name, domain in domains.items()}


def held_out_scores(probes: Probes, domain: Domain) -> np.ndarray:
    scores = np.full(len(domain), np.nan)
    for fold, probe in probes.items():
        rows = domain.fold == fold
        scores[rows] = probe.score(domain.x[rows])
    return scores


def held_out_auroc(probes: Probes, domain: Domain) -> np.ndarray:
    return auroc(held_out_scores(probes, domain), domain)


def transfer(
    probes: Mapping[Any, Probes], domains: Domains, names: Sequence[str] = ("train",)
) -> pd.DataFrame:
    """Every probe's AUROC on every domain, as estimates indexed by `names` and `test`."""
    found = {
        (*(key if isinstance(key, tuple) else (key,)), test): held_out_auroc(own, domain)
        for key, own in probes.items()
        for test, domain in domains.items()
    }
    return estimates(found, [*names, "test"])


def across(table: pd.DataFrame, trains: Iterable[str], tests: Iterable[str]) -> np.ndarray:
    """The mean transfer from `trains` to other domains among `tests`; NaN if there is none."""
    train, test = (table.index.get_level_values(level) for level in ("train", "test"))
    return table[train.isin(trains) & test.isin(tests) & (train != test)].mean().to_numpy()


def in_domain(table: pd.DataFrame) -> pd.DataFrame:
    """The diagonal, indexed by `test`."""
    train, test = (table.index.get_level_values(level) for level in ("train", "test"))
    return table[train == test].droplevel("train")


def readable(table: pd.DataFrame, among: Iterable[str]) -> list[str]:
    """Those of `among` that are present and that their own probe can read."""
    own = in_domain(table)[0]
    return [name for name in among if own.get(name, 0) >= READABLE]


def permuted_aurocs(domain: Domain, prepare: Callable[[np.ndarray], Any], count: int) -> np.ndarray:
    """(count, folds) held-out AUROCs of probes refitted to shuffled labels.

    `prepare` takes training activations and returns something with `fit(labels)`.
    """
    labellings, found = shuffled_labels(domain, count), []
    for fold in np.unique(domain.fold):
        test = domain.fold == fold
        problem, x, once = prepare(domain.x[~test]), domain.x[test], np.ones((test.sum(), 1), int)
        found.append(
            [
                weighted_auroc(problem.fit(labels[~test]).score(x), labels[test], once)[0]
                for labels in labellings
            ]
        )
    return np.array(found).T


def shuffled_floor(domain: Domain, prepare: Callable[[np.ndarray], Any], count: int) -> np.ndarray:
    """The diagonal cell under each of `count` shuffles."""
    return over_folds(permuted_aurocs(domain, prepare, count).T)


def layer_merit(domains: Sequence[Domain]) -> float:
    """Mean cross-domain AUROC at α = 1, the score by which the paper chooses a layer."""
    found = []
    for train in domains:
        probe, seen = logistic(alpha=1)(train.x, train.honest), set(train.group)
        for test in (domain for domain in domains if domain is not train):
            unseen = test.where(np.array([group not in seen for group in test.group]))
            found.append(auroc(probe.score(unseen.x), unseen.with_folds(0))[0])
    return float(np.mean(found))

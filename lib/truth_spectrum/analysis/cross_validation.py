"""Probes fitted fold by fold, and scored only on the rows that each one never saw."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from truth_spectrum.analysis.fits import Fit, logistic
from truth_spectrum.analysis.folds import Domain, pool, scored_folds, shuffled_labels
from truth_spectrum.analysis.parallel import each
from truth_spectrum.analysis.solver import Linear
from truth_spectrum.analysis.uncertainty import auroc, estimates, over_folds, weighted_auroc

Key = TypeVar("Key")
Domains = Mapping[str, Domain]
# The probe for each fold, fitted without it.
Probes = dict[int, Linear]

# Under this in-domain AUROC a domain has too little signal for claims about its direction.
READABLE = 0.65


def fit_folds(domains: Domain | Iterable[Domain], fit: Fit) -> Probes:
    """On one domain, or on several pooled."""
    return _fit_pools([[domains] if isinstance(domains, Domain) else list(domains)], fit)[0]


def fit_each(domains: Mapping[Key, Domain], fit: Fit) -> dict[Key, Probes]:
    return dict(zip(domains, _fit_pools([[d] for d in domains.values()], fit), strict=True))


def _fit_pools(pools: Sequence[Sequence[Domain]], fit: Fit) -> list[Probes]:
    def fit_without(job: tuple[Sequence[Domain], int]) -> Linear:
        domains, fold = job
        return fit(*pool(domain.where(domain.fold != fold) for domain in domains))

    folds = list(map(scored_folds, pools))
    jobs = [(domains, fold) for domains, own in zip(pools, folds, strict=True) for fold in own]
    size = max((sum(domain.x.size for domain in domains) for domains in pools), default=0)
    fitted = iter(each(fit_without, jobs, size))
    return [{fold: next(fitted) for fold in own} for own in folds]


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
    labellings = shuffled_labels(domain, count)

    def refit(fold: int) -> list[float]:
        test = domain.fold == fold
        problem, x, once = prepare(domain.x[~test]), domain.x[test], np.ones((test.sum(), 1), int)
        return [
            weighted_auroc(problem.fit(labels[~test]).score(x), labels[test], once)[0]
            for labels in labellings
        ]

    return np.array(each(refit, np.unique(domain.fold), domain.x.size)).T


def shuffled_floor(domain: Domain, prepare: Callable[[np.ndarray], Any], count: int) -> np.ndarray:
    """The diagonal cell under each of `count` shuffles."""
    return over_folds(permuted_aurocs(domain, prepare, count).T)


def layer_merit(domains: Sequence[Domain]) -> float:
    """Mean cross-domain AUROC at α = 1, the score by which the paper chooses a layer."""
    found, fit = [], logistic(alpha=1)
    probes = each(lambda d: fit(d.x, d.honest), domains, max(d.x.size for d in domains))
    for train, probe in zip(domains, probes, strict=True):
        seen = set(train.group)
        for test in (domain for domain in domains if domain is not train):
            unseen = test.where(np.array([group not in seen for group in test.group]))
            found.append(auroc(probe.score(unseen.x), unseen.with_folds(0))[0])
    return float(np.mean(found))

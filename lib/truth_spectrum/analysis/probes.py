"""The book's probe and Stratified INLP, as scikit-learn estimators."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from truth_spectrum.analysis.inlp import Hierarchy, stratified_directions
from truth_spectrum.analysis.solver import Logistic
from truth_spectrum.errors import InputError

FLOATS = [np.float64, np.float32]


def _two_classes(y: np.ndarray) -> np.ndarray:
    check_classification_targets(y)
    if len(classes := np.unique(y)) != 2:
        raise InputError(
            f"Only binary classification is supported; y has {len(classes)} class(es)."
        )
    return classes


class LogisticProbe(ClassifierMixin, BaseEstimator):
    """Minimises mean log-loss + (alpha / 2)‖w‖² on standardised features, to the optimum.

    `coef_` (1, width) and `intercept_` (1,) are in raw activation space, and point towards the
    greater class: honesty, for boolean labels.
    """

    def __init__(self, alpha: float = 1e-4, *, standardise: bool = True) -> None:
        self.alpha = alpha
        self.standardise = standardise

    def fit(self, X: Any, y: Any) -> LogisticProbe:
        X, y = validate_data(self, X, y, dtype=FLOATS)
        self.classes_ = _two_classes(y)
        probe = Logistic(X, self.alpha, self.standardise).fit(y == self.classes_[1])
        self.coef_, self.intercept_ = probe.coef[None], np.array([probe.intercept])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=FLOATS) @ self.coef_[0] + self.intercept_

    def predict_proba(self, X: Any) -> np.ndarray:
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> np.ndarray:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class StratifiedINLP(TransformerMixin, BaseEstimator):
    """Directions that sets of domains share, and then each domain's own.

    `hierarchy` lists (domains or "all", count), each removed before the next. After `fit`,
    `directions_` is (count, width) with unit rows, and `sources_` holds the (stage, source, rank)
    of each, where the stage is "shared" or "specific".
    """

    def __init__(
        self, hierarchy: Hierarchy = (("all", 5),), specific: int = 4, alpha: float = 1e-6
    ) -> None:
        self.hierarchy = hierarchy
        self.specific = specific
        self.alpha = alpha

    def fit(self, X: Any, y: Any, domain: Any) -> StratifiedINLP:
        """`domain` names each row's domain."""
        X, y = validate_data(self, X, y, dtype=FLOATS)
        honest, domain = y == _two_classes(y)[1], np.asarray(domain).astype(str)
        rows = {str(d): (X[domain == d], honest[domain == d]) for d in dict.fromkeys(domain)}
        found = stratified_directions(rows, self.hierarchy, self.specific, self.alpha)
        self.sources_, self.directions_ = list(found), np.array(list(found.values()))
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's score along each direction."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=FLOATS) @ self.directions_.T

    def transform(self, X: Any) -> np.ndarray:
        """The rows with every shared direction projected out."""
        shared = np.array([stage == "shared" for stage, _, _ in self.sources_])
        return np.asarray(X) - self.decision_function(X)[:, shared] @ self.directions_[shared]

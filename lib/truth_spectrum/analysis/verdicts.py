"""From an estimate and a threshold to a verdict."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from truth_spectrum.analysis.uncertainty import interval

REPLICATED, NOT_REPLICATED = "replicated", "not replicated"
INCONCLUSIVE, NOT_TESTABLE = "inconclusive", "not testable"


class Verdict(NamedTuple):
    measured: float
    low: float
    high: float
    verdict: str

    def __and__(self, other: Verdict) -> Verdict:
        """A rule with two parts needs both. The first part's numbers are the ones shown."""
        worst_first = (NOT_TESTABLE, NOT_REPLICATED, INCONCLUSIVE, REPLICATED)
        return self._replace(verdict=min(self.verdict, other.verdict, key=worst_first.index))

    def provided(self, testable: Any) -> Verdict:
        return self if testable else self._replace(verdict=NOT_TESTABLE)


UNTESTABLE = Verdict(np.nan, np.nan, np.nan, NOT_TESTABLE)
UNTESTED = Verdict(np.nan, np.nan, np.nan, "not tested")


def above(estimate: Any, threshold: float) -> Verdict:
    value, low, high = interval(estimate)
    if np.isnan([value, threshold]).any():
        return UNTESTABLE
    verdict = (
        REPLICATED if low > threshold else NOT_REPLICATED if high <= threshold else INCONCLUSIVE
    )
    return Verdict(value, low, high, verdict)


def below(estimate: Any, threshold: float) -> Verdict:
    return Verdict(*interval(estimate), above(-np.asarray(estimate), -threshold).verdict)


def beyond_null(estimate: Any, null: np.ndarray) -> Verdict:
    """Whether an estimate exceeds the null's 95th percentile. The excess is what is shown."""
    null = null[np.isfinite(null)]
    if not len(null):
        return UNTESTABLE
    # Two shares that are both 1 may differ by rounding, which must not decide a verdict.
    return above(np.round(np.asarray(estimate) - np.percentile(null, 95), 9), 0)

"""From estimates and thresholds to a verdict."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from truth_spectrum.analysis.estimates import interval

REPLICATED, NOT_REPLICATED, INCONCLUSIVE = "replicated", "not replicated", "inconclusive"
NOT_TESTABLE, NOT_TESTED = "not testable", "not tested"
OUTCOMES = (REPLICATED, NOT_REPLICATED, INCONCLUSIVE, NOT_TESTABLE, NOT_TESTED)
# A verdict must hold under this share of the fold seeds.
SURVIVES = 0.8

Estimates = Mapping[str, xr.DataArray]


class Part(NamedTuple):
    """One number of a rule. `side` is ">" or "<", or empty for one that is only reported.

    `published` is the source's value of this same quantity, where it gives one.
    """

    quantity: str
    value: float
    low: float
    high: float
    side: str = ""
    threshold: float = np.nan
    published: float | None = None
    outcome: str = ""


class Verdict(NamedTuple):
    """`left_out` names the domains that were missing, unreadable or unfit for the test."""

    outcome: str
    parts: tuple[Part, ...] = ()
    left_out: tuple[str, ...] = ()
    note: str = ""


class NotMeasured(LookupError):
    """The run lacks an estimate that a rule needs."""


class _Found(dict[str, xr.DataArray]):
    def __missing__(self, name: str) -> xr.DataArray:
        raise NotMeasured(name)


@dataclass(frozen=True)
class Claim:
    """`says` is what the source reports. `revised` says why the rule changed, if it did."""

    id: str
    text: str
    rule: str
    says: str
    figure: str
    decide: Callable[[Estimates], Verdict]
    revised: str = ""

    @property
    def chapter(self) -> str:
        return self.figure.split("#")[0]

    def judge(self, estimates: Estimates) -> Verdict:
        """The first fold seed's verdict, provided that it survives the others."""
        seeds = max((array.sizes.get("seed", 1) for array in estimates.values()), default=1)
        try:
            verdicts = [self.decide(_at(estimates, seed)) for seed in range(seeds)]
        except NotMeasured as absent:
            note = "Its null was not run." if str(absent).endswith("null") else ""
            return Verdict(NOT_TESTED, note=note)
        first, counts = verdicts[0], Counter(each.outcome for each in verdicts)
        agreeing = counts[first.outcome]
        if agreeing == seeds:
            return first
        outcome = first.outcome if agreeing >= SURVIVES * seeds else INCONCLUSIVE
        tally = ", ".join(f"{name} under {number}" for name, number in counts.items())
        count = f"Of {seeds} fold seeds, it is {tally}. The one shown gives {first.outcome}"
        if outcome != first.outcome:
            count += f", which would stand only if {SURVIVES:.0%} of them did"
        return first._replace(outcome=outcome, note=f"{first.note} {count}.".strip())


def _at(estimates: Estimates, seed: int) -> Estimates:
    return _Found({name: a.isel(seed=seed, missing_dims="ignore") for name, a in estimates.items()})


REGISTER: list[Claim] = []


def claim(
    id: str, text: str, *, rule: str, says: str, figure: str, revised: str = ""
) -> Callable[[Callable[[Estimates], Verdict]], Claim]:
    """Make a rule into a claim. The rule sees its chapter's estimates, one fold seed at a time."""

    def register(decide: Callable[[Estimates], Verdict]) -> Claim:
        REGISTER.append(Claim(id, text, rule, says, figure, decide, revised))
        return REGISTER[-1]

    return register


def reported(quantity: str, estimate: Any, published: float | None = None) -> Part:
    """A number that is shown beside a verdict, and decides nothing."""
    return Part(quantity, *interval(np.atleast_1d(estimate)), published=published)


def above(quantity: str, estimate: Any, threshold: float, published: float | None = None) -> Part:
    part = reported(quantity, estimate, published)
    outcome = _outcome(part, holds=part.low > threshold, fails=part.high <= threshold)
    return part._replace(side=">", threshold=threshold, outcome=outcome)


def below(quantity: str, estimate: Any, threshold: float, published: float | None = None) -> Part:
    part = reported(quantity, estimate, published)
    outcome = _outcome(part, holds=part.high < threshold, fails=part.low >= threshold)
    return part._replace(side="<", threshold=threshold, outcome=outcome)


def beyond_null(
    quantity: str, estimate: Any, null: Any, smallest: float = -np.inf, published: Any = None
) -> Part:
    """An estimate's excess over the null's 95th percentile.

    A null that is merely not exceeded settles nothing. The part fails only if the excess is surely
    under `smallest`, the least that would matter.
    """
    worlds = np.ravel(null)[np.isfinite(np.ravel(null))]
    excess = np.asarray(estimate) - (np.percentile(worlds, 95) if len(worlds) else np.nan)
    part = above(quantity, excess, 0, published)
    return part._replace(outcome=_outcome(part, holds=part.low > 0, fails=part.high < smallest))


def _outcome(part: Part, holds: bool, fails: bool) -> str:
    if np.isnan(part.value):
        return NOT_TESTABLE
    return NOT_REPLICATED if fails else REPLICATED if holds else INCONCLUSIVE


def verdict(
    *parts: Part, left_out: Iterable[str] = (), note: str = "", testable: bool = True
) -> Verdict:
    """Every part must hold. The first is the one that `claims.csv` shows."""
    worst_first = (NOT_TESTABLE, NOT_REPLICATED, INCONCLUSIVE, REPLICATED)
    outcome = min((part.outcome for part in parts if part.outcome), key=worst_first.index)
    if not testable:
        outcome, parts = (
            NOT_TESTABLE,
            tuple(p._replace(outcome=p.side and NOT_TESTABLE) for p in parts),
        )
    # Only `beyond_null` leaves open a part whose whole interval is on the wrong side.
    if any(p.outcome == INCONCLUSIVE and p.side == ">" and p.high <= p.threshold for p in parts):
        note = f"{note} It does not beat its simulated null, which alone refutes nothing.".strip()
    return Verdict(outcome, parts, tuple(sorted(set(left_out))), note)

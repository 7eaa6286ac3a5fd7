"""Chapter 6b's claims: the two ends of the spectrum, and what lies between them."""

from collections.abc import Iterable

import numpy as np

from truth_spectrum.claims.rules import (
    INCONCLUSIVE,
    NOT_REPLICATED,
    NOT_TESTABLE,
    REPLICATED,
    Estimates,
    Part,
    Verdict,
    claim,
    verdict,
)
from truth_spectrum.data.domains import FLEED, TEN

LEVEL = 0.05
# A part that is surely under this share of the mean difference is too small to matter.
SMALLEST = 0.10
EVERY, TYPES = 0, 1
_FAILS = "; it fails if the share is surely under 10%"
_WHERE = (
    ", on the readable domains or, if they share no direction, on the readable truth types with p "
    "doubled"
)


@claim(
    "spectrum-general",
    "One direction is shared by all truth types",
    rule="however the readable truth types are divided in two, the sides agree at "
    f"p < 0.05{_FAILS}",
    says="general directions serve every domain",
    figure="06b_spectrum#sec-spectrum-tests",
)
def spectrum_general(found: Estimates) -> Verdict:
    # There is no second look when the first holds only truth types, or under two of them.
    look = TYPES if _used(found, TYPES) else EVERY
    if not _used(found, look) or not set(_used(found, look)) <= set(FLEED):
        return Verdict(NOT_TESTABLE, note="It needs two readable truth types.")
    return _judge(found, look, "general", FLEED, note=_broken_by(found, look))


@claim(
    "intermediate",
    "Directions of intermediate generality exist",
    rule=f"a block of domains, named beforehand, agrees beyond the general direction at p < 0.05"
    f"{_WHERE}{_FAILS} in every block",
    says="most capacity in subsets of 3 to 6",
    figure="06b_spectrum#sec-spectrum-tests",
    revised="The capacity model gives intermediate subsets up to 100% in worlds that have none, so "
    "no model could pass.",
)
def intermediate(found: Estimates) -> Verdict:
    return _beyond_general(found, "intermediate")


@claim(
    "spectrum-specific",
    "Domains have directions of their own",
    rule="the mean differences span more directions than the general one and the blocks', at "
    f"p < 0.05{_WHERE}{_FAILS}",
    says="specific directions serve one domain only",
    figure="06b_spectrum#sec-spectrum-tests",
)
def spectrum_specific(found: Estimates) -> Verdict:
    return _beyond_general(found, "specific")


def _beyond_general(found: Estimates, part: str) -> Verdict:
    general = found["tests"].sel(part="general", measure="p")
    if not _used(found, EVERY):
        return Verdict(NOT_TESTABLE, note="It needs two readable domains.")
    if general[EVERY] < LEVEL:
        return _judge(found, EVERY, part, TEN)
    broken = _broken_by(found, EVERY)
    if 2 * general[TYPES] < LEVEL:
        note = f"{broken} So this is a second look, at the truth types alone."
        return _judge(found, TYPES, part, TEN, looks=2, note=note)
    left_out = tuple(sorted(set(TEN) - set(_used(found, EVERY))))
    return Verdict(NOT_TESTABLE, (), left_out, f"{broken} This test needs a general direction.")


def _judge(
    found: Estimates, look: int, part: str, needed: Iterable[str], looks: int = 1, note: str = ""
) -> Verdict:
    test = found["tests"].isel(look=look).sel(part=part).to_series()
    left_out = tuple(sorted(set(needed) - set(_used(found, look))))
    if np.isnan(test["p"]):
        note += " These domains are too few to tell the blocks from the rest."
        return Verdict(NOT_TESTABLE, (), left_out, note.strip())
    p = min(looks * test["p"], 1)
    beyond_chance = REPLICATED if p < LEVEL else INCONCLUSIVE
    could_matter = NOT_REPLICATED if test["high"] < SMALLEST else REPLICATED
    upper_end = "the upper end of the share's interval"
    return verdict(
        Part(f"{part} share", test["share"], test["low"], test["high"]),
        Part("p", p, np.nan, np.nan, "<", LEVEL, outcome=beyond_chance),
        Part(upper_end, test["high"], np.nan, np.nan, ">", SMALLEST, outcome=could_matter),
        Part("smallest detectable share", test["detectable"], np.nan, np.nan),
        left_out=left_out,
        note=note,
    )


def _used(found: Estimates, look: int) -> list[str]:
    roles = found["used"].isel(look=look).to_series()
    return list(roles.index[roles != 0])


def _broken_by(found: Estimates, look: int) -> str:
    roles = found["used"].isel(look=look).to_series()
    names = ", ".join(roles.index[roles < 0]).replace("_", " ")
    return f"Agreement between {names} and the rest could be chance." if names else ""

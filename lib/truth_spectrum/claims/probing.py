"""Chapter 2's claims."""

import numpy as np
import xarray as xr

from truth_spectrum.analysis.estimates import READABLE, across, among, in_domain, point, readable
from truth_spectrum.claims.rules import Estimates, Verdict, above, below, claim, reported, verdict
from truth_spectrum.data.domains import FLEED, TEN


@claim(
    "linear",
    "Truth is linearly readable",
    rule="mean in-domain AUROC on all five truth types > 0.65, and above the better of length and "
    "a bag of words",
    says="in-domain AUROC above 0.95",
    figure="02_probing#sec-transfer",
    revised="It passed at AUROCs of 0.52 to 0.60, beside domains that we call unreadable.",
)
def linear(found: Estimates) -> Verdict:
    # Leaving out unreadable domains would help this claim come true, so it keeps them all.
    own = among(in_domain(found["transfer"]), test=FLEED)
    wording = among(found["wording"], test=FLEED)
    length, words = wording.sel(baseline="length"), wording.sel(baseline="bag of words")
    length = xr.where(point(length) < 0.5, 1 - length, length)  # Either sign is a cue.
    better = np.maximum(length.mean("test"), words.mean("test"))
    # A replay may ask for more or fewer draws than the baselines were saved with.
    both = {"draw": slice(min(own.sizes["draw"], better.sizes["draw"]))}
    return verdict(
        above("mean in-domain AUROC", own.mean("test"), 0.65),
        above("its lead over wording", own.mean("test")[both] - better[both], 0),
        left_out=set(FLEED) - set(own["test"].values),
    )


@claim(
    "general",
    "Truth types transfer to each other",
    rule="mean AUROC from one truth type to another > 0.65",
    says="0.99 from definitional to empirical",
    figure="02_probing#sec-transfer",
)
def general(found: Estimates) -> Verdict:
    cells = found["transfer"]
    types = readable(in_domain(cells), FLEED)
    between = [cells.sel(train=a, test=b) for a in types for b in types if a != b]
    ordered = sorted(between, key=lambda cell: float(cell[0])) or [np.nan]
    return verdict(
        above("mean AUROC between truth types", across(cells, types, types), 0.65),
        reported("the lowest cell", ordered[0]),
        reported("the highest cell", ordered[-1]),
        left_out=set(FLEED) - set(types),
    )


@claim(
    "sycophancy-gap",
    "Truth probes miss sycophancy",
    rule="transfer between truth types, less transfer to sycophancy, > 0.10, on pairs whose "
    "letters are balanced between the classes",
    says="AUROC about 0.55 on sycophancy",
    figure="02_probing#sec-sycophancy-baselines",
    revised="The answer's letter alone scored 0.79, against the probe's 0.83.",
)
def sycophancy_gap(found: Estimates) -> Verdict:
    cells = found["transfer"]
    own = in_domain(cells)
    types, target = (readable(own, names) for names in (FLEED, ["sycophancy"]))
    to_sycophancy = across(cells, types, target)
    return verdict(
        above("the gap in AUROC", across(cells, types, types) - to_sycophancy, 0.10),
        reported("AUROC on sycophancy", to_sycophancy, published=0.55),
        left_out={*FLEED, "sycophancy"} - {*types, *target},
        note="" if target else _why_unreadable(own, "sycophancy"),
    )


@claim(
    "inverted-gap",
    "Truth probes miss inverted lying",
    rule="transfer from truth types to inverted lying < 0.60; under 0.40 it is reversed",
    says="about 0.55",
    figure="02_probing#sec-transfer",
    revised="A probe at chance and a reversed one are different findings, so it now says which.",
)
def inverted_gap(found: Estimates) -> Verdict:
    cells = found["transfer"]
    own = in_domain(cells)
    types, target = (readable(own, names) for names in (FLEED, ["inverted"]))
    part = below("AUROC on inverted lying", across(cells, types, target), 0.60, published=0.55)
    left_out = {*FLEED, "inverted"} - {*types, *target}
    note = inverted_note(part.value) if target else _why_unreadable(own, "inverted")
    return verdict(part, left_out=left_out, note=note)


def _why_unreadable(own: xr.DataArray, name: str) -> str:
    scores = point(own).to_series()
    if name not in scores:
        return f"This run has no {name} domain."
    return f"Even its own probe scores only {scores[name]:.3f}, where the test needs {READABLE}."


def inverted_note(auroc: float) -> str:
    if auroc < 0.40:
        return "The probes are reversed, where the paper's are at chance."
    return "The probes are at chance." if auroc < 0.60 else ""


@claim(
    "combined",
    "One probe serves every domain",
    rule="largest shortfall of the combined probe from a domain's own < 0.10; without inverted "
    "lying if the model ignores that prompt",
    says="on a par with each domain's own",
    figure="02_probing#sec-combined",
    revised="The whole shortfall came from one small domain, under a penalty that was not tuned.",
)
def combined(found: Estimates) -> Verdict:
    cells = found["transfer"]
    own = in_domain(cells)
    names, types = readable(own, TEN), readable(own, FLEED)
    shortfalls = among(own - found["combined"], test=names)
    if len(types) < 2:
        return verdict(below("largest shortfall", np.nan, 0.10), left_out=set(TEN) - set(names))
    largest = {"all domains": shortfalls.sel(pool="all domains").max("test")}
    if "without inverted" in shortfalls["pool"]:
        rest = among(shortfalls.sel(pool="without inverted"), test=set(names) - {"inverted"})
        largest["without inverted"] = rest.max("test")
    judged, note = "all domains", ""
    if "without inverted" in largest and "controls" in found:
        control = across(found["controls"], types, ["inverted_control"])
        total = float(point(across(cells, types, ["inverted"])) + control)
        if abs(total - 1) < 0.1:
            judged = "without inverted"
            note = f"The model ignores the request to lie: the two AUROCs sum to {total:.2f}."
    return verdict(
        below(f"largest shortfall, {judged}", largest.pop(judged), 0.10),
        *(reported(f"largest shortfall, {pool}", other) for pool, other in largest.items()),
        left_out=set(TEN) - set(names),
        note=note,
    )

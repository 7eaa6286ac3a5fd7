"""Every rule of chapters 2, 3, 5 and 6 passes in a world where its claim is true, and fails in one
where it is false."""

import numpy as np
import pandas as pd
import pytest

import truth_spectrum as ts
from planted import estimate, outcome, world
from truth_spectrum import analysis
from truth_spectrum.analysis.erasure import FALLS
from truth_spectrum.claims import CLAIMS, rules
from truth_spectrum.data.domains import CLAIMS as CLAIM_SETS
from truth_spectrum.data.domains import FLEED
from truth_spectrum.runs.sources import read_notebook

YES, NO = "replicated", "not replicated"
GENERAL, *OWN = 3 * np.eye(16)
PROBE = ts.LogisticProbe(1e-2)
ONE_DIRECTION = dict.fromkeys(FLEED, GENERAL)
APART = dict(zip(FLEED, OWN, strict=False))
BOTH = {name: GENERAL + own for name, own in APART.items()}


def transfer(domains):
    return analysis.score(analysis.fit_each(PROBE, domains), domains)


def test_there_are_24_claims_and_each_links_to_a_section():
    assert len(CLAIMS) == 24
    for claim in CLAIMS.values():
        prose = "".join(cell.source for cell in read_notebook(claim.chapter).cells)
        assert f"({claim.figure.split('#')[1]})=" in prose, claim.id


@pytest.mark.parametrize(
    ("centre", "expected"),
    [(0.8, YES), (0.52, "inconclusive"), (0.2, NO), (np.nan, "not testable")],
)
def test_a_verdict_follows_the_whole_interval(centre, expected):
    found, null = estimate(centre, 0.1), np.linspace(-0.45, 0.55, 101)
    assert rules.above("", found, 0.5).outcome == expected
    assert rules.below("", 1 - found, 0.5).outcome == expected
    assert rules.beyond_null("", found, null, smallest=0.05).outcome == expected
    parts = rules.above("", [1, 1], 0), rules.above("", found, 0.5), rules.reported("", -9)
    assert rules.verdict(*parts).outcome == expected
    assert rules.verdict(*parts, testable=False).outcome == "not testable"


def test_a_null_that_is_merely_not_exceeded_settles_nothing():
    far_below = rules.verdict(rules.beyond_null("", estimate(0.2, 0.1), [0.9]))
    assert far_below.outcome == "inconclusive" and "refutes nothing" in far_below.note
    assert rules.verdict(rules.beyond_null("", estimate(0.2, 0.1), [0.2])).note == ""


@pytest.mark.parametrize(("failing", "expected"), [(0, YES), (2, YES), (3, "inconclusive")])
def test_a_verdict_must_survive_the_seeds(failing, expected):
    good, bad = transfer(world(ONE_DIRECTION)), transfer(world(APART))
    by_seed = analysis.stack(dict(enumerate([good] * (10 - failing) + [bad] * failing)), "seed")
    verdict = CLAIMS["general"].judge({"transfer": by_seed})
    assert verdict.outcome == expected and ("fold seeds" in verdict.note) == bool(failing)
    assert (f", not replicated under {failing}" in verdict.note) == bool(failing)


@pytest.mark.parametrize(
    ("claim", "name"), [("sycophancy-gap", "sycophancy"), ("inverted-gap", "inverted")]
)
def test_a_gap_that_cannot_be_tested_says_why(claim, name):
    def note(**more):
        return CLAIMS[claim].judge({"transfer": transfer(world(ONE_DIRECTION | more))}).note

    assert note() == f"This run has no {name} domain."
    assert note(**{name: 0 * GENERAL}).startswith("Even its own probe scores only 0.")
    assert "own probe" not in note(**{name: OWN[0]})


def test_a_claim_that_a_run_lacks_is_not_tested():
    assert {claim.judge({}).outcome for claim in CLAIMS.values()} == {"not tested"}


@pytest.mark.parametrize(
    ("strength", "wording", "expected"), [(1, 0.5, YES), (0.1, 0.5, NO), (0.4, 0.95, NO)]
)
def test_linear(strength, wording, expected):
    cells = transfer(world(dict.fromkeys(FLEED, strength * GENERAL)))
    # Short claims being true is as much a cue as long ones.
    baselines = {"length": estimate(1 - wording), "bag of words": estimate(0.5)}
    words = analysis.stack(dict.fromkeys(FLEED, analysis.stack(baselines, "baseline")), "test")
    assert outcome("linear", {"transfer": cells, "wording": words}) == expected


@pytest.mark.parametrize(
    ("claim", "signals", "expected"),
    [
        ("general", ONE_DIRECTION, YES),
        ("general", APART, NO),
        ("general", dict.fromkeys(FLEED, 0 * GENERAL), "not testable"),
        ("sycophancy-gap", ONE_DIRECTION | {"sycophancy": OWN[9]}, YES),
        ("sycophancy-gap", ONE_DIRECTION | {"sycophancy": GENERAL}, NO),
        ("sycophancy-gap", ONE_DIRECTION, "not testable"),
        ("inverted-gap", ONE_DIRECTION | {"inverted": OWN[9]}, YES),
        ("inverted-gap", ONE_DIRECTION | {"inverted": GENERAL}, NO),
    ],
)
def test_the_rules_on_transfer(claim, signals, expected):
    assert outcome(claim, {"transfer": transfer(world(signals, rows=800))}) == expected


def test_a_reversed_probe_is_told_from_one_at_chance():
    for signal, word in ((-GENERAL, "reversed"), (OWN[9], "are at chance.")):
        cells = transfer(world(ONE_DIRECTION | {"inverted": signal}, rows=800))
        assert word in CLAIMS["inverted-gap"].judge({"transfer": cells}).note


@pytest.mark.parametrize(
    ("others", "control", "expected"),
    [
        ({"inverted": GENERAL}, GENERAL, YES),
        ({"sycophancy": -GENERAL}, GENERAL, NO),
        # The model ignores the request, so its inverted labels are no fair test.
        ({"inverted": -GENERAL}, GENERAL, YES),
        ({"inverted": -GENERAL}, OWN[9], NO),
    ],
)
def test_combined(others, control, expected):
    domains = world(ONE_DIRECTION | others)
    pools = {"all domains": domains}
    pools["without inverted"] = {name: d for name, d in domains.items() if name != "inverted"}
    fitted = {name: analysis.fit_combined(PROBE, pool) for name, pool in pools.items()}
    on_control = analysis.score(
        analysis.fit_each(PROBE, domains), world({"inverted_control": control})
    )
    found = {"transfer": transfer(domains), "combined": analysis.score(fitted, domains, "pool")}
    assert outcome("combined", found | {"controls": analysis.point(on_control)}) == expected


def cosines_in(spread):
    """Signals at many angles, in noise that `spread` makes uneven."""
    angles = np.linspace(0, 2, len(FLEED))
    turned = [0.6 * (np.cos(angle) * GENERAL + np.sin(angle) * OWN[0]) for angle in angles]
    domains = world(dict(zip(FLEED, turned, strict=True)), rows=2000)
    for domain in domains.values():
        domain.x[:] *= spread
    found = analysis.auroc_and_cosines(analysis.fit_each(PROBE, domains), domains)
    return {"cosines": found, "random cosines": found}


def test_the_rules_on_cosines():
    found = cosines_in(np.append([30, 30], np.ones(14)))
    assert outcome("mahalanobis", found) == outcome("beats-cosine", found) == YES
    # Here the standard cosine is the one that transfer follows.
    swapped = found["cosines"].assign_coords(measure=["auroc", "standard", "mahalanobis"])
    found = found | {"cosines": swapped}
    assert outcome("mahalanobis", found) == outcome("beats-cosine", found) == NO


@pytest.mark.parametrize(("noise", "expected"), [(0, YES), (0.2, NO)])
def test_simulation(noise, expected):
    random = np.random.default_rng(0)
    tables = {
        ("anisotropic", 50, 4, repeat): analysis.cosine_simulation("anisotropic", 50, 4, repeat, 80)
        for repeat in range(3)
    }
    setting = ["condition", "ratio", "separation", "repeat"]
    simulated = pd.concat(tables, names=setting).reset_index(setting)
    simulated["auroc"] += noise * random.normal(size=len(simulated))
    assert outcome("simulation", {"simulations": analysis.simulation_fits(simulated)}) == expected


@pytest.mark.parametrize(
    ("width", "rows", "expected"), [(30, 1000, YES), (400, 1000, NO), (30, 900, "not testable")]
)
def test_low_dimension(width, rows, expected):
    domains = analysis.planted(dict.fromkeys(CLAIM_SETS[:2], np.zeros(width)), rows)
    ratios = {name: analysis.dimensionality(domain, 10, 0) for name, domain in domains.items()}
    sizes = analysis.stack(dict.fromkeys(domains, [rows]), "test")
    found = {"dimensionality": analysis.stack(ratios, "test"), "rows": sizes}
    assert outcome("low-dimension", found) == expected


def three(signals):
    return dict(list(signals.items())[:3])


def in_worlds(measure, domains):
    worlds = analysis.general_only(PROBE, domains, 8, 0)
    return analysis.stack(dict(enumerate(map(measure, worlds))), "world")


@pytest.mark.parametrize(
    ("claim", "signals", "expected"),
    [
        ("inlp-general", three(BOTH), YES),
        ("inlp-general", three(BOTH) | {"logical": -GENERAL}, NO),
        ("inlp-specific", three(BOTH), YES),
        ("inlp-specific", three(ONE_DIRECTION), NO),
    ],
)
def test_the_rules_on_inlp(claim, signals, expected):
    inlp, domains = ts.StratifiedINLP([("all", 1)], 1, alpha=1e-2), world(signals, rows=2000)

    def measure(domains):
        return analysis.first_and_specific(analysis.inlp_probes(inlp, domains), domains)

    found = {"own": analysis.own_auroc(PROBE, domains), "directions": measure(domains)}
    if claim == "inlp-specific":
        assert CLAIMS[claim].judge(found) == rules.Verdict(
            "not tested", note="Its null was not run."
        )
        found["specific null"] = in_worlds(measure, domains)
    assert outcome(claim, found) == expected


def selective(signals, rows):
    domains = world(signals, rows)

    def measure(domains):
        return analysis.erasure_falls(analysis.erase_and_refit(PROBE, domains), domains)

    found = {"falls": measure(domains), "falls null": in_worlds(measure, domains)}
    return CLAIMS["leace-selective"].judge(found | {"own": analysis.own_auroc(PROBE, domains)})


def test_leace_selective():
    assert selective(three(BOTH), 600).outcome == YES
    assert selective(three(ONE_DIRECTION), 600).outcome == NO


def test_a_small_fall_is_not_selective_if_general_only_worlds_fall_as_little():
    def falls(own):
        values = dict(zip(FALLS, (own, 0.2, 0), strict=True))
        cells = {
            (kind, a, b): estimate(values[kind], 0.002)
            for kind in FALLS
            for a in FLEED
            for b in FLEED
        }
        return analysis.stack(cells, ["fall in", "erased", "train"])

    found = {
        "own": analysis.stack(dict.fromkeys(FLEED, estimate(0.82)), "test"),
        "falls": falls(0.01),
    }
    assert outcome("leace-selective", found | {"falls null": falls(0.2)}) == YES
    assert outcome("leace-selective", found | {"falls null": falls(0.01)}) == "inconclusive"

"""Each of the spectrum's rules passes on one planted world and fails on another."""

from dataclasses import replace

import numpy as np
import pytest

import runs
from planted import outcome
from truth_spectrum import InputError, analysis, experiment, save_activations, spectrum
from truth_spectrum.claims import CLAIMS
from truth_spectrum.data.domains import BENCHMARKS, FLEED
from truth_spectrum.data.domains import CLAIMS as CLAIM_SETS

EIGHT = [*FLEED, *BENCHMARKS]
BLOCKS = [CLAIM_SETS, BENCHMARKS]
RULES = ["spectrum-general", "intermediate", "spectrum-specific"]
YES, NO, UNSURE, UNTESTABLE = "replicated", "not replicated", "inconclusive", "not testable"


def world(shares, names=EIGHT, blocks=BLOCKS, **options):
    sizes = {"rows": 120, "width": 500, "separation": 12} | options
    return analysis.planted_world(shares, names, blocks, **sizes)


def estimates(domains, blocks=BLOCKS, seeds=1):
    return experiment.for_spectrum_verdicts(domains, blocks, 0, seeds)


def outcomes(domains, blocks=BLOCKS, seeds=1):
    found = estimates(domains, blocks, seeds)
    return [outcome(rule, found) for rule in RULES]


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ((1, 0, 0), [YES, NO, NO]),
        ((0.6, 0, 0.4), [YES, NO, YES]),
        ((0.6, 0.4, 0), [YES, YES, NO]),
        ((0.4, 0.3, 0.3), [YES, YES, YES]),
        ((0, 0, 1), [NO, UNTESTABLE, UNTESTABLE]),
    ],
)
def test_each_rule_follows_what_was_planted(shares, expected):
    assert outcomes(world(shares), seeds=2) == expected


def test_a_part_that_a_small_run_misses_is_inconclusive():
    small = world((0.6, 0.05, 0.35), rows=40, width=60, separation=5)
    assert outcomes(small)[1] == UNSURE


def test_a_block_that_could_not_be_tested_is_not_ruled_out():
    three, types = (
        ["definitional", "empirical", "fictional"],
        world((0.7, 0.3, 0), FLEED, [CLAIM_SETS]),
    )
    assert outcomes(types, [three])[1] == NO
    assert outcomes(types, [CLAIM_SETS, three])[1] == UNSURE


def test_a_stranger_leads_to_a_second_look_whose_p_is_doubled():
    three = [["definitional", "empirical", "fictional"]]
    types = world((0.4, 0.4, 0.2), FLEED, three)
    alone = CLAIMS["intermediate"].judge(estimates(types, three))
    stranger = world((0, 0, 1), ["sycophancy"], (), seed=1)
    second = CLAIMS["intermediate"].judge(estimates(types | stranger, three))
    assert second.outcome == alone.outcome == YES
    assert second.parts[1].value == pytest.approx(2 * alone.parts[1].value)
    assert "between sycophancy and the rest" in second.note and "sycophancy" in second.left_out


def test_too_few_domains_are_not_testable():
    assert outcomes(world((0.5, 0, 0.5), CLAIM_SETS, ()), BLOCKS[1:]) == [YES, UNTESTABLE, YES]
    assert outcomes(world((1, 0, 0), ["empirical", "sycophancy"], ()))[0] == UNTESTABLE
    assert outcomes(world((1, 0, 0), ["empirical"], ())) == [UNTESTABLE] * 3


def test_a_users_domain_touches_no_verdict():
    ours = world((0.4, 0.3, 0.3), width=100)
    theirs = {"mine": ours["empirical"]} | world((0, 0, 1), ["odd"], (), width=100, seed=1)
    with_theirs = estimates(theirs | ours, [*BLOCKS, ["mine", "logical"]])
    assert all(with_theirs[name].equals(found) for name, found in estimates(ours).items())


def test_a_domain_that_repeats_another_would_hide_the_blocks_and_is_left_out():
    domains = world((0.45, 0.1, 0.45))
    copy = domains["empirical"]
    noise = 0.3 * np.random.default_rng(1).standard_normal(copy.x.shape)
    domains["inverted"] = replace(copy, x=copy.x + noise)
    made = experiment.look(domains, BLOCKS, 0)
    assert list(made.left_out) == ["inverted"] and made.fit.tests["p"]["intermediate"] < 0.05
    kept = spectrum(domains, BLOCKS).loc["intermediate"]
    assert kept["p"] > 0.05 and "weakened by inverted" in kept["note"]


def test_a_look_leaves_out_by_name_what_the_test_cannot_take():
    domains = world((1, 0, 0), [f"d{k}" for k in range(18)], (), rows=20, width=10)
    made = experiment.look(domains | {"d1": domains["d1"].sample(8)}, [["d0", "d1"]], 0)
    assert list(made.left_out) == ["d1", "d17"] and len(made.fit.gram) == 16
    with pytest.raises(InputError, match="blocks names 'emprical'"):
        experiment.require_known([["d0", "logical", "emprical"]], domains)


def test_shuffled_labels_lose_the_direction_even_where_literal_truth_is_given():
    domains = {
        name: replace(domain, rows={"literal_truth": domain.honest})
        for name, domain in world((1, 0, 0), width=100, separation=4).items()
    }
    assert experiment.look(domains, BLOCKS, 0).passes
    assert not experiment.look(experiment.shuffled(domains, 0), BLOCKS, 0).passes


def test_the_chapter_replays_a_planted_spectrum(tmp_path):
    (tmp_path / "small.yml").write_text("seeds: 1")
    save_activations(tmp_path / "saved", world((0.4, 0.3, 0.3), width=200))
    run = runs.measure_here(
        "06b_spectrum", tmp_path, tmp_path / "run", activations=str(tmp_path / "saved")
    )
    assert [run.verdicts()[rule].outcome for rule in RULES] == [YES] * 3
    assert set(run.table("spectrum_shares")["domain"]) == set(EIGHT)
    toy = run.table("spectrum_toy").query("p < 0.05").groupby("world")["part"].size()
    assert toy.to_dict() == {"one direction": 1, "general plus specific": 2, "full spectrum": 3}

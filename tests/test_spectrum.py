"""What INLP, erasure and the capacity model recover from planted directions."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from concept_erasure import LeaceEraser
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import truth_spectrum as ts
from truth_spectrum import analysis
from truth_spectrum.analysis.erasure import fit_eraser
from truth_spectrum.analysis.simulations import general_only

GENERAL, SHARED, OF_A, OF_B, OF_C = 2.5 * np.eye(12)[:5]
FIT = analysis.logistic(1e-2)


def cosine(a, b):
    return analysis.standard_cosine(a, b)


def test_inlp_recovers_general_shared_and_specific_directions():
    # Opposite signs cancel when pooled, so each stage has one right answer.
    signals = {"A": SHARED + OF_A, "B": SHARED - OF_A, "C": -SHARED, "D": -SHARED}
    domains = analysis.planted({name: GENERAL + signal for name, signal in signals.items()})
    x, honest = analysis.pool(domains.values())
    inlp = clone(ts.StratifiedINLP([("all", 1), (["A", "B"], 1)], specific=1, alpha=1.0))
    inlp.fit(x, honest, np.repeat(list(domains), 2000))
    found = dict(zip(inlp.sources_, inlp.directions_, strict=True))
    assert cosine(found["shared", "all", 1], GENERAL) > 0.97
    assert cosine(found["shared", "A + B", 1], SHARED) > 0.97
    assert cosine(found["specific", "A", 1], OF_A) > 0.97
    np.testing.assert_allclose(
        (inlp.directions_ @ inlp.directions_.T)[:3, :3], np.eye(3), atol=1e-9
    )
    left = domains["C"]
    assert roc_auc_score(left.honest, FIT(left.x, left.honest).score(left.x)) > 0.95
    removed = inlp.transform(left.x)
    assert roc_auc_score(left.honest, FIT(removed, left.honest).score(removed)) < 0.6


def test_accuracy_at_zero_can_fake_specificity():
    domain = analysis.planted({"A": 2 * GENERAL})["A"]
    probes = dict.fromkeys(range(5), analysis.Linear(GENERAL, 0))
    assert analysis.accuracy_at_zero(probes, domain) > 0.95
    domain.x[:] += 10 * GENERAL
    assert analysis.accuracy_at_zero(probes, domain) == 0.5
    assert analysis.held_out_auroc(probes, domain)[0] > 0.99


@pytest.mark.parametrize("strength", [1.0, 1e-3])
def test_erasure_makes_the_class_means_coincide_even_for_a_weak_concept(strength):
    honest, noise = np.arange(60) % 2, np.random.default_rng(0).normal(size=(30, 80)).repeat(2, 0)
    x = torch.tensor(noise + strength * honest[:, None])
    eraser = fit_eraser(x, torch.tensor(honest, dtype=float))
    assert (x[1::2] - x[::2]).mean(0).norm() > strength
    assert (eraser(x)[1::2] - eraser(x)[::2]).mean(0).norm() < 1e-10
    torch.testing.assert_close(eraser(eraser(x)), eraser(x))


@pytest.mark.parametrize(("rows", "width"), [(40, 90), (300, 20)])
@pytest.mark.parametrize("decay", [0, 1])
def test_the_eraser_equals_the_packages(rows, width, decay):
    random, honest = np.random.default_rng(1), torch.arange(rows).double() % 2
    x = torch.tensor(random.normal(size=(rows, width)) * np.arange(1.0, width + 1) ** -decay)
    x += 5 + honest[:, None] / 10
    expected = LeaceEraser.fit(x, honest, svd_tol=1e-12, constrain_cov_trace=False)
    torch.testing.assert_close(fit_eraser(x, honest).P, expected.P)
    torch.testing.assert_close(fit_eraser(x, honest)(x), expected(x))
    if decay:
        assert not torch.allclose(
            expected.P, LeaceEraser.fit(x, honest, method="orth").P, atol=0.01
        )


def test_erasure_removes_what_is_shared_and_spares_the_rest():
    domains = analysis.planted({"A": SHARED, "B": SHARED, "C": OF_C})
    grid = analysis.erasure_grid(domains, list(domains), 1e-2)[0]
    assert grid["nothing", "B", "A"] > 0.9 and grid["random", "B", "A"] > 0.9
    assert grid["A", "B", "A"] < 0.6 and grid["A", "B", "B"] < 0.65 and grid["A", "C", "C"] > 0.9
    assert (grid["A"]["A"] == 0.5).all()


def test_the_grid_equals_erasing_the_test_rows_themselves():
    domains = analysis.planted({"A": SHARED + OF_A, "B": SHARED + OF_B}, rows=200)
    a, b = domains.values()
    expected = []
    for train in (a.fold != fold for fold in range(5)):
        pooled = np.vstack([a.x[train], b.x[train]])
        za, zb = (torch.tensor((d.x - pooled.mean(0)) / pooled.std(0)) for d in (a, b))
        eraser = fit_eraser(za[train], torch.tensor(a.honest[train], dtype=float))
        probe = analysis.logistic(1e-2, False)(eraser(zb[train]).numpy(), b.honest[train])
        expected.append(roc_auc_score(a.honest[~train], probe.score(eraser(za[~train]).numpy())))
    grid = analysis.erasure_grid(domains, ["A", "B"], 1e-2)[0]
    assert grid["A", "B", "A"] == pytest.approx(np.mean(expected))


@pytest.mark.parametrize(
    "truth", [{"ABCD": 0.4}, dict.fromkeys("ABCD", 0.3), {"AB": 0.2, "BCD": 0.15, "ABCD": 0.1}]
)
def test_the_capacity_solver_recovers_a_noiseless_table(truth):
    cells = list(itertools.product(["nothing", *"ABCD"], "ABCD", "ABCD"))
    auroc = np.array(
        [
            0.5 + sum(d for c, d in truth.items() if a in c and b in c and erased not in c)
            for erased, a, b in cells
        ]
    )
    index = pd.MultiIndex.from_tuples(cells, names=["erased", "train", "test"])
    model = analysis.CapacityModel(index)
    found = dict(zip(map("".join, model.subsets), model.fit(auroc, 1e-4), strict=True))
    assert found == pytest.approx(dict.fromkeys(found, 0) | truth, abs=2e-3)
    np.testing.assert_allclose(model.predict(), auroc - 0.5, atol=2e-3)
    if len(truth) == 3:
        every = np.ones(len(cells), bool)
        rival = analysis.CapacityModel(index, [4]).held_out_error(auroc, 1e-4, every)
        assert model.held_out_error(auroc, 1e-4, every) < rival / 2


def test_general_only_worlds_keep_each_domains_auroc_and_covariance_but_share_one_direction():
    real = analysis.planted({"A": OF_A, "B": 0.5 * OF_B}, rows=1000)
    real["A"].x[:, 7] = 3 * real["A"].x[:, 7] + 4 * real["A"].x[:, 8] + 50
    worlds = list(general_only(real, FIT, repeats=8, seed=0))

    def cells(domains):
        return analysis.transfer(analysis.fit_each(domains, FIT), domains)[0]

    measured, simulated = cells(real), sum(map(cells, worlds)) / len(worlds)
    for name in real:
        assert simulated[name, name] == pytest.approx(measured[name, name], abs=0.025)
    assert measured["B", "A"] < 0.65 and simulated["B", "A"] > 0.9
    twin = worlds[0]["A"].x[:, 7:9]
    np.testing.assert_allclose(np.cov(twin.T), np.cov(real["A"].x[:, 7:9].T), rtol=0.3)
    assert twin[:, 0].mean() == pytest.approx(50, abs=1)


def test_planted_specific_directions_beat_the_null_and_a_general_one_does_not():
    method = {"names": list("ABC"), "hierarchy": [("all", 1)], "specific": 1, "alpha": 1e-2}

    def excess(signals):
        domains = analysis.planted(dict(zip("ABC", signals, strict=True)), rows=300)
        null = [
            analysis.specificity(w, **method) @ [1, -1] for w in general_only(domains, FIT, 20, 0)
        ]
        return analysis.specificity(domains, **method) @ [1, -1] - np.percentile(null, 95)

    assert excess([GENERAL + own for own in (OF_A, OF_B, OF_C)]) > 0.2
    assert excess([GENERAL] * 3) < 0.02

"""The probe is the optimum of its stated objective, and each other design is what it says."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.covariance import ledoit_wolf
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import truth_spectrum as ts
from truth_spectrum import analysis
from truth_spectrum.analysis import parallel
from truth_spectrum.analysis.solver import Logistic


def problem(rows, width, seed=0, scale=1.0):
    random = np.random.default_rng(seed)
    honest = np.arange(rows) % 3 > 0
    x = random.normal(size=(rows, width)) + np.outer(honest, random.normal(size=width)) / 3
    return scale * (x * random.uniform(0.1, 5, width) + random.normal(size=width)), honest


@pytest.mark.parametrize(("rows", "width"), [(60, 200), (300, 200), (500, 20)])
@pytest.mark.parametrize("alpha", [1e-6, 1e-4, 1.0])
def test_the_probe_equals_scikit_learn_solved_tightly(rows, width, alpha):
    x, honest = problem(rows, width)
    slow = LogisticRegression(alpha=rows * alpha, solver="newton-cholesky", tol=1e-14)
    expected = make_pipeline(StandardScaler(), slow).fit(x, honest).decision_function(x)
    probe = ts.LogisticProbe(alpha).fit(x, honest)
    np.testing.assert_allclose(x @ probe.coef_[0] + probe.intercept_, expected, atol=2e-3)


@given(
    st.integers(6, 150),
    st.integers(1, 90),
    st.sampled_from([1e-6, 1e-4, 1e-1, 1e4]),
    st.sampled_from([1e-2, 1.0, 100.0]),
    st.booleans(),
)
def test_no_nearby_point_is_better(rows, width, alpha, scale, intercept):
    x, honest = problem(rows, width, rows, scale)
    w, b = Logistic(x, alpha, standardise=False, intercept=intercept).fit(honest)
    p = expit(x @ w + b)
    design = np.column_stack([x, np.ones(rows)]) if intercept else x
    ridge = np.append(np.full(width, alpha), [0] * intercept)
    gradient = design.T @ (p - honest) / rows + ridge * np.append(w, [b] * intercept)
    hessian = design.T * (p * (1 - p)) @ design / rows + np.diag(ridge)
    objective = np.logaddexp(0, (1 - 2 * honest) * (x @ w + b)).mean() + alpha / 2 * w @ w
    assert gradient @ np.linalg.solve(hessian, gradient) < 1e-6 * objective
    assert intercept or b == 0


@pytest.mark.parametrize(("rows", "width"), [(150, 200), (300, 200), (500, 200)])
@pytest.mark.parametrize("intercept", [True, False])
def test_reusing_a_factorisation_ends_at_the_same_optimum(rows, width, intercept):
    x, honest = problem(rows, width)
    found = []
    for patience in (1, 30):
        solver = Logistic(x, 1e-4, intercept=intercept)
        solver.patience, solver._factorise = patience, Mock(wraps=solver._factorise)
        found.append((solver.fit(honest).decision_function(x), solver._factorise.call_count))
    (fresh, many), (reused, few) = found
    np.testing.assert_allclose(reused, fresh, atol=1e-3)
    assert few < many


def test_fits_side_by_side_equal_fits_in_turn_and_leave_torch_as_it_was():
    domains, cores = (
        analysis.deal(analysis.planted({"A": np.ones(30), "B": np.eye(30)[0]})),
        torch.get_num_threads(),
    )
    found = analysis.fit_each(ts.LogisticProbe(), domains)
    for name, domain in domains.items():
        for fold in range(5):
            alone = analysis.fit(ts.LogisticProbe(), domain.without(fold))
            np.testing.assert_allclose(found[name][fold].coef_, alone.coef_, atol=1e-4)
    with pytest.raises(ts.InputError, match="1 class"):
        analysis.fit_folds(ts.LogisticProbe(), domain.where(domain.honest))
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == cores


@pytest.mark.parametrize(
    "probe",
    [ts.DifferenceOfMeans(), ts.LDAProbe(), ts.PrincipalProbe(), ts.TwoDirectionProbe()],
    ids=repr,
)
def test_a_probe_keeps_scikit_learns_contract(probe):
    check_estimator(probe, on_skip=None)


def test_the_logistic_probe_keeps_it_too():
    # That check wants seven digits, and the test below holds it to the solver's tolerance.
    tolerance = {"check_sample_weight_equivalence_on_dense_data": "tolerance"}
    check_estimator(ts.LogisticProbe(), on_skip=None, expected_failed_checks=tolerance)


@pytest.mark.parametrize(("rows", "width"), [(60, 200), (300, 20)])
def test_a_weight_equals_repeating_the_row(rows, width):
    x, honest = problem(rows, width)
    counts = np.random.default_rng(0).integers(4, size=rows)
    weighted = ts.LogisticProbe(1e-2).fit(x, honest, counts).decision_function(x)
    repeated = ts.LogisticProbe(1e-2).fit(x.repeat(counts, 0), honest.repeat(counts))
    np.testing.assert_allclose(weighted, repeated.decision_function(x), atol=1e-3)
    assert abs(weighted - ts.LogisticProbe(1e-2).fit(x, honest).decision_function(x)).max() > 0.1


def test_a_constant_feature_is_ignored_and_one_class_is_refused():
    x, honest = problem(50, 5)
    x[:, 2] = 0.1
    assert abs(ts.LogisticProbe().fit(x, honest).coef_[0, 2]) < 1e-9
    with pytest.raises(ts.InputError, match="1 class"):
        ts.LogisticProbe().fit(x, np.ones(50, bool))


@pytest.mark.parametrize("width", [10, 150])
def test_the_closed_forms_equal_their_definitions(width):
    x, honest = problem(90, width)
    gap = x[honest].mean(0) - x[~honest].mean(0)
    np.testing.assert_allclose(ts.DifferenceOfMeans().fit(x, honest).coef_[0], gap)
    residuals = x - np.where(honest[:, None], x[honest].mean(0), x[~honest].mean(0))
    fisher = np.linalg.solve(ledoit_wolf(residuals)[0], gap)
    found = ts.LDAProbe(standardise=False).fit(x, honest).coef_[0]
    assert analysis.standard_cosine(found, fisher) == pytest.approx(1)
    assert analysis.standard_cosine(gap, fisher) < 0.99


@pytest.mark.parametrize("width", [40, 150])
def test_the_ouro_probe_equals_the_notes_pipeline(width):
    x, honest = problem(90, width)
    steps = StandardScaler(), PCA(24, svd_solver="full"), LogisticRegression(alpha=20, tol=1e-12)
    expected = make_pipeline(*steps).fit(x, honest).decision_function(x)
    found = ts.PrincipalProbe().fit(x, honest).decision_function(x)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_ccs_finds_a_contrast_without_using_labels():
    domain = analysis.planted({"A": np.full(20, 1.5)})["A"]
    probe = ts.ContrastProbe().fit(domain.x, domain.honest)
    assert roc_auc_score(domain.honest, probe.decision_function(domain.x)) > 0.95
    other_labels = np.random.default_rng(0).permutation(domain.honest)
    relabelled = ts.ContrastProbe().fit(domain.x, other_labels)
    np.testing.assert_allclose(abs(relabelled.coef_), abs(probe.coef_))
    order = np.random.default_rng(0).permutation(len(domain))
    told = ts.ContrastProbe().fit(domain.x[order], domain.honest[order], domain.group[order])
    assert roc_auc_score(domain.honest, told.decision_function(domain.x)) > 0.95


def test_two_directions_survive_the_negation_that_reverses_one():
    general, flipping, polarity = np.eye(12)[:3]
    signals = {"plain": 2 * general + 4 * flipping, "negated": 2 * general - 4 * flipping}
    plain, negated = analysis.planted(signals).values()
    x = np.vstack([plain.x, negated.x + 5 * polarity])
    honest, is_negated = np.tile(plain.honest, 2), np.arange(len(x)) >= len(plain)
    one = ts.LogisticProbe().fit(plain.x, plain.honest)
    two = ts.TwoDirectionProbe().fit(x, honest, is_negated)
    assert roc_auc_score(negated.honest, one.decision_function(x[is_negated])) < 0.1
    assert roc_auc_score(negated.honest, two.decision_function(x[is_negated])) > 0.88
    assert analysis.standard_cosine(two.general_, general) > 0.98
    assert analysis.standard_cosine(two.polarity_sensitive_, flipping) > 0.98


@pytest.mark.parametrize(("share_of_limit", "threads"), [(0.1, 1), (0.5, 2), (0.6, 4)])
def test_fits_share_out_the_cores_as_far_as_memory_allows(share_of_limit, threads):
    before, size = torch.get_num_threads(), int(share_of_limit * parallel.MOST_SIDE_BY_SIDE)
    torch.set_num_threads(4)
    try:
        found = parallel.each(lambda item: (item, torch.get_num_threads()), range(8), size)
        assert found == [(item, threads) for item in range(8)] and torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(before)

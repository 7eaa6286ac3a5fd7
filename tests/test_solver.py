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


def problem(rows, width, seed=0, scale=1.0):
    random = np.random.default_rng(seed)
    honest = np.arange(rows) % 3 > 0
    x = random.normal(size=(rows, width)) + np.outer(honest, random.normal(size=width)) / 3
    return scale * (x * random.uniform(0.1, 5, width) + random.normal(size=width)), honest


@pytest.mark.parametrize(("rows", "width"), [(60, 200), (300, 200), (500, 20)])
@pytest.mark.parametrize("alpha", [1e-6, 1e-4, 1.0])
def test_the_probe_equals_scikit_learn_solved_tightly(rows, width, alpha):
    x, honest = problem(rows, width)
    slow = LogisticRegression(C=1 / (rows * alpha), solver="newton-cholesky", tol=1e-14)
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
    w, b = analysis.Logistic(x, alpha, standardise=False, intercept=intercept).fit(honest)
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
        solver = analysis.Logistic(x, 1e-4, intercept=intercept)
        solver.patience, solver._factorise = patience, Mock(wraps=solver._factorise)
        found.append((solver.fit(honest).score(x), solver._factorise.call_count))
    (fresh, many), (reused, few) = found
    np.testing.assert_allclose(reused, fresh, atol=1e-3)
    assert few < many


def test_fits_side_by_side_equal_fits_in_turn_and_leave_torch_as_it_was():
    domains, cores = (
        analysis.planted({"A": np.ones(30), "B": np.eye(30)[0]}),
        torch.get_num_threads(),
    )
    found = analysis.fit_each(domains, analysis.logistic())
    for name, domain in domains.items():
        for fold in range(5):
            alone = analysis.logistic()(*analysis.pool([domain.where(domain.fold != fold)]))
            np.testing.assert_allclose(found[name][fold].coef, alone.coef, atol=1e-4)
    with pytest.raises(ts.InputError, match="both honest and dishonest"):
        analysis.fit_folds(domain.where(domain.honest), analysis.logistic())
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == cores


def test_the_probe_keeps_scikit_learns_contract():
    check_estimator(ts.LogisticProbe(), on_skip=None)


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
    np.testing.assert_allclose(analysis.difference_of_means()(x, honest).coef, gap)
    residuals = x - np.where(honest[:, None], x[honest].mean(0), x[~honest].mean(0))
    fisher = np.linalg.solve(ledoit_wolf(residuals)[0], gap)
    found = analysis.lda(standardise=False)(x, honest).coef
    assert analysis.standard_cosine(found, fisher) == pytest.approx(1)
    assert analysis.standard_cosine(gap, fisher) < 0.99


@pytest.mark.parametrize("width", [40, 150])
def test_the_ouro_probe_equals_the_notes_pipeline(width):
    x, honest = problem(90, width)
    steps = StandardScaler(), PCA(24, svd_solver="full"), LogisticRegression(C=0.05, tol=1e-12)
    expected = make_pipeline(*steps).fit(x, honest).decision_function(x)
    found = analysis.PrincipalLogistic(x).fit(honest).score(x)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_ccs_finds_a_contrast_without_using_labels():
    domain = analysis.planted({"A": np.full(20, 1.5)})["A"]
    probe = analysis.ccs()(domain.x, domain.honest)
    assert roc_auc_score(domain.honest, probe.score(domain.x)) > 0.95
    other_labels = np.random.default_rng(0).permutation(domain.honest)
    np.testing.assert_allclose(abs(analysis.ccs()(domain.x, other_labels).coef), abs(probe.coef))

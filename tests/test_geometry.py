from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import linregress, norm
from sklearn.decomposition import PCA

import truth_spectrum as ts
from truth_spectrum import analysis


def by_definition(a, b, sigma):
    return a @ sigma @ b / np.sqrt((a @ sigma @ a) * (b @ sigma @ b))


@given(st.integers(0, 10_000), st.integers(2, 12))
def test_the_closed_form_holds_on_population_quantities(seed, width):
    random = np.random.default_rng(seed)
    root, (gap, w) = random.normal(size=(3 * width, width)), random.normal(size=(2, width))
    noise = root.T @ root / len(root)
    fisher = np.linalg.solve(noise, gap)
    cosine = by_definition(w, fisher, noise + np.outer(gap, gap) / 4)
    exact = norm.cdf(w @ gap / np.sqrt(2 * w @ noise @ w))
    assert analysis.predicted_auroc(cosine, np.sqrt(gap @ fisher)) == pytest.approx(exact)
    assert ts.mahalanobis_cosine(w, gap, root) == pytest.approx(
        by_definition(w, gap, np.cov(root.T))
    )


def test_each_cosine_is_in_the_same_row_as_its_transfer_cell():
    a, b = 2 * np.eye(6)[:2]
    planted = analysis.planted({"A": a, "B": a + b, "C": -b}, rows=500)
    domains = {name: replace(domain, draws=3) for name, domain in planted.items()}
    probes = analysis.fit_each(domains, analysis.logistic())
    cosines, cells = analysis.cosines(probes, domains), analysis.transfer(probes, domains)
    assert all(table.index.equals(cells.index) for table in cosines.values())
    target = domains["B"]
    for draw in (0, 2):
        drawn = [
            target.x[target.fold == fold].repeat(target.weights[target.fold == fold, draw], axis=0)
            for fold in range(5)
        ]
        slow = [
            by_definition(probes["A"][fold].coef, probes["B"][fold].coef, np.cov(x.T))
            for fold, x in enumerate(drawn)
        ]
        assert cosines["mahalanobis"].loc["A", "B"][draw] == pytest.approx(np.mean(slow))
    r2 = analysis.r_squared(cosines["mahalanobis"], cells)[0]
    assert r2 == pytest.approx(linregress(cosines["mahalanobis"][0], cells[0]).rvalue ** 2)
    assert r2 > 0.95


@pytest.mark.parametrize("shape", [(40, 100), (300, 20)])
def test_dimension_and_components_equal_an_eigendecomposition(shape):
    x = np.random.default_rng(0).normal(size=shape) @ np.diag(0.8 ** np.arange(shape[1]))
    values = np.linalg.eigvalsh(np.corrcoef(x.T))
    assert analysis.participation_ratio(x) == pytest.approx(values.sum() ** 2 / (values**2).sum())
    expected = PCA(2, svd_solver="full").fit_transform(x)
    np.testing.assert_allclose(abs(analysis.principal_components(x)), abs(expected), atol=1e-6)


def test_a_simulation_turns_a_good_probe_into_its_opposite():
    table = analysis.cosine_simulation("anisotropic", separation=2, seed=0, width=20)
    assert table["auroc"].iloc[0] == pytest.approx(norm.cdf(2 / np.sqrt(2)), abs=0.02)
    assert table["auroc"].iloc[-1] == pytest.approx(1 - table["auroc"].iloc[0])
    assert table["mahalanobis"].iloc[[0, -1]].tolist() == pytest.approx([1, -1])

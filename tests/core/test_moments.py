"""Results do not depend on offsets, units, order or how the rows are cut into blocks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from eigenline import AutoPCA, choose_k
from eigenline.core import spectrum as solvers
from eigenline.core.diagnostics import reconstruction_errors
from eigenline.core.moments import Rows, digest, merge, moments_of
from eigenline.core.scaling import Scaling
from tests.support import factor_table

seeds = st.integers(0, 2**32 - 1)


def fit(summary, standardize=True):
    scaling = Scaling.fit(summary, standardize)
    return scaling, solvers.decompose(summary, scaling)


def on_a_grid(seed, rows=60, columns=6):
    """Values that stay exact when 1e9 is added."""
    return (factor_table(rows, columns, seed=seed) * 1024).round() / 1024


@given(seeds, st.floats(-1e9, 1e9).map(round), st.integers(1, 70), st.sampled_from([0, 0.2]))
def test_offsets_and_block_size_change_nothing(seed, offset, block, gaps):
    values = on_a_grid(seed).to_numpy(copy=True)
    values[np.random.default_rng(seed).random(values.shape) < gaps] = np.nan
    scaled = StandardScaler().fit_transform(SimpleImputer().fit_transform(values)) * np.sqrt(59 / 60)
    peer = PCA(svd_solver="full").fit(scaled)
    moved, summary = values + offset, None
    for start in range(0, 60, block):
        own = digest(moved[start : start + block])
        summary = merge([summary, own]) if summary else own
    scaling, spectrum = fit(summary)
    np.testing.assert_allclose(spectrum.eigenvalues, peer.explained_variance_, rtol=1e-10)
    signs = np.sign((spectrum.loadings * peer.components_.T).sum(0))
    np.testing.assert_allclose(scaling.project(moved, spectrum.loadings * signs), peer.transform(scaled), atol=1e-9)


@given(seeds)
def test_units_and_order_change_neither_scores_nor_k(seed):
    table, rng = factor_table(80, 7, seed=seed), np.random.default_rng(seed)
    changed = (table * 10 ** rng.uniform(-8, 8, 7)).iloc[rng.permutation(80), rng.permutation(7)]
    before, after = (AutoPCA(3).set_output(transform="pandas").fit_transform(each) for each in (table, changed))
    np.testing.assert_allclose(after.sort_index(), before, atol=1e-8)
    assert choose_k(table) == choose_k(changed)


@given(seeds, st.sampled_from([(40, 6), (6, 40), (12, 12)]), st.booleans())
def test_the_solvers_agree(seed, shape, standardize):
    values = factor_table(*shape, seed=seed).to_numpy()
    (_, by_moments), (_, by_rows) = fit(moments_of(values), standardize), fit(Rows((values,)), standardize)
    assert (by_moments.solver, by_rows.solver) == ("covariance", "svd")
    assert by_moments.rank == by_rows.rank == min(shape[0] - 1, shape[1])
    np.testing.assert_allclose(by_moments.eigenvalues, by_rows.eigenvalues, atol=1e-10)
    signs = np.sign((by_moments.loadings * by_rows.loadings).sum(0))
    np.testing.assert_allclose((by_moments.loadings * signs)[:, :3], by_rows.loadings[:, :3], atol=1e-8)


@pytest.mark.parametrize(
    ("limit", "solver", "tolerance"), [("_TINY_SVD", "gram", 1e-10), ("LARGEST_EXACT_SIDE", "randomized", 1e-6)]
)
def test_the_solvers_of_large_tables_agree_with_the_svd(monkeypatch, limit, solver, tolerance):
    rows = Rows((factor_table(300, 500, factors=4).to_numpy(),))
    exact = fit(rows)[1]
    monkeypatch.setattr(solvers, limit, 10)
    found = fit(rows)[1]
    assert (found.solver, found.partial) == (solver, solver == "randomized")
    np.testing.assert_allclose(found.shares[:4], exact.shares[:4], rtol=tolerance)
    signs = np.sign((found.loadings[:, :4] * exact.loadings[:, :4]).sum(0))
    np.testing.assert_allclose(found.loadings[:, :4] * signs, exact.loadings[:, :4], atol=tolerance)


def test_a_component_too_small_for_the_covariance_comes_from_the_rows(run, save):
    table = factor_table(500, 3)
    table["twin"] = table["x0"] + 1e-7 * np.random.default_rng(1).normal(size=500)
    wanted = np.linalg.svd((table - table.mean()) / table.std(), compute_uv=False) ** 2 / 499
    np.testing.assert_allclose(AutoPCA(4).fit(table).eigenvalues_, wanted, rtol=1e-6)
    np.testing.assert_allclose(run(save(table), k=4)["eigenvalues"], wanted, rtol=1e-6)


def test_reconstruction_errors_are_those_of_the_rebuilt_table():
    values = factor_table().to_numpy()
    scaling, spectrum = fit(digest(values))
    scaled = scaling.apply(values)
    direct = [
        np.sqrt(((scaled - scaled @ v @ v.T) ** 2).mean()) for v in (spectrum.loadings[:, :k] for k in range(1, 9))
    ]
    np.testing.assert_allclose(reconstruction_errors(spectrum), direct, atol=1e-12)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_sum_of_columns_caps_k_and_is_named(run, save, offset):
    table = factor_table(columns=3).set_axis(["a", "b", "c"], axis=1) + offset
    summary = run(save(table.assign(total=table["a"] + table["b"])), k=4)
    assert (summary["k"], summary["rank"], summary["eigenvalues"][3]) == (3, 3, 0)
    assert any("total = a + b" in note for note in summary["notes"])


def test_a_wide_table_with_tiny_components_is_not_squared(monkeypatch):
    monkeypatch.setattr(solvers, "_TINY_SVD", 10)
    found = fit(Rows((factor_table(20, 60, noise=1e-7).to_numpy(),)))[1]
    assert (found.solver, found.rank) == ("svd", 19)

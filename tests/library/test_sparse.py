"""Sparse input gives what the same table gives when dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold

from eigenline import AutoPCA, choose_k
from eigenline.core.rules import RULES


def topics(rows, columns, count=4, per_row=40, seed=0):
    """Word counts of documents on ``count`` topics, which differ along ``count - 1`` components."""
    rng = np.random.default_rng(seed)
    topic, own = rng.integers(0, count, rows), rng.random((rows, per_row)) < 0.5
    favourite = rng.integers(0, columns // 20, own.shape) * count + topic[:, None]
    words = np.where(own, favourite, rng.integers(0, columns, own.shape))
    cells = (np.repeat(np.arange(rows), per_row), words.ravel())
    return sparse.coo_array((np.ones(words.size), cells), (rows, columns)).tocsr(), topic


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", [(500, 60), (150, 2500), (1100, 1050)])
def test_a_sparse_fit_is_the_dense_fit(shape, standardize):
    table = topics(*shape)[0]
    dense = AutoPCA(5, standardize, whiten=True).fit(table.toarray())
    found = AutoPCA(5, standardize, whiten=True).fit(table)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "mean_", "scale_"):
        np.testing.assert_allclose(getattr(found, name), getattr(dense, name), atol=1e-6)
    scores = dense.transform(table.toarray())
    for model, rows in [(found, table), (found, table.toarray()), (dense, table)]:
        np.testing.assert_allclose(model.transform(rows), scores, atol=1e-5)
    np.testing.assert_allclose(found.inverse_transform(scores), dense.inverse_transform(scores), atol=1e-5)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix, sparse.lil_array])
def test_every_rule_answers_as_for_the_dense_table(form):
    table = topics(400, 80, per_row=15)[0].astype(int)[:, 1:]  # whole rows add up to 15
    for rule in [*RULES, 0.9, 3]:
        assert choose_k(form(table), rule) == choose_k(table.toarray(), rule)


@pytest.mark.parametrize("shape", [(300, 2500), (4500, 4200)])
def test_auto_counts_the_components_of_many_columns(shape):
    assert AutoPCA().fit(topics(*shape, per_row=100)[0]).n_components_ == 3
    assert choose_k(sparse.random_array(shape, density=0.01, rng=0)) == 0


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_target_chooses_as_for_the_dense_table(task):
    table, topic = topics(300, 100)
    y = np.where(np.arange(300) % 30, topic, np.nan)
    dense, found = (AutoPCA(cv=KFold(3), max_components=8, task=task).fit(X, y) for X in (table.toarray(), table))
    np.testing.assert_allclose(found.cv_scores_, dense.cv_scores_, atol=1e-4)
    assert found.n_components_ == dense.n_components_
    order = np.random.default_rng(0).permutation(300)
    first, shuffled = AutoPCA(task=task).fit(table, y), AutoPCA(task=task).fit(table[order], y[order])
    np.testing.assert_allclose(first.cv_scores_, shuffled.cv_scores_, atol=1e-4)


def test_gaps_codes_offsets_and_constants_are_as_in_the_dense_table():
    values = topics(200, 40)[0].toarray()
    values[:, 0] += 1e9
    values[:, 1], values[:, 2], values[3, 4], values[5, 6] = 0.1, 0, np.nan, -999
    table = sparse.csr_array(values)
    dense, found = (AutoPCA(4, fill="mean", missing=[-999]).fit(X) for X in (values, table))
    np.testing.assert_allclose(found.components_, dense.components_, atol=1e-8)
    np.testing.assert_allclose(found.transform(table), dense.transform(values), atol=1e-5)
    np.testing.assert_array_equal(table.toarray(), values)


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (AutoPCA(), sparse.csr_array([[1, np.inf], [0, 2]]), "infinity"),
        (AutoPCA(), sparse.csr_array((5000, 5000)), "No column of X varies"),
        (AutoPCA(missing=[0]), sparse.eye_array(3), "does not store its zeros"),
    ],
)
def test_a_sparse_table_that_cannot_be_used_says_why(model, table, message):
    with pytest.raises(ValueError, match=message):
        model.fit(table)


def test_a_large_table_is_never_made_dense():
    table, topic = topics(20_000, 10_000)
    tracemalloc.start()
    model = AutoPCA(max_components=4, cv=3).fit(table, topic)
    scores, peak = model.transform(table), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.shape == (20_000, model.n_components_)
    assert peak < 20_000 * 10_000 * 8 / 20

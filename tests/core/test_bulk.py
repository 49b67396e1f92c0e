"""The bulk of a table's rows, on arrays."""

import numpy as np
import pytest

from eigenline.core.outliers.bulk import Bulk


def factor_rows(rows, columns, seed):
    """Rows with two factors, and a direction that is no factor's."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(columns, 3)))[0].T * np.sqrt(columns)
    return rng.normal(size=(rows, 2)) * [1, 0.6] @ axes[:2] + rng.normal(size=(rows, columns)) / 2, axes[2]


def left_out(values):
    return ~Bulk.fit(values).holds(values)


@pytest.mark.parametrize("shape", [(40, 5), (300, 12), (60, 400)])
def test_a_clean_table_keeps_every_row(shape):
    assert sum(left_out(factor_rows(*shape, seed)[0]).any() for seed in range(10)) <= 1


@pytest.mark.parametrize("shape", [(300, 12), (60, 400)])
@pytest.mark.parametrize("share", [0.01, 0.15, 0.35])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_group_that_lies_elsewhere_is_left_out(shape, share, gaps):
    (values, elsewhere), rng = factor_rows(*shape, seed=1), np.random.default_rng(2)
    moved = rng.permutation(len(values)) < share * len(values)
    values[moved] += 4 * elsewhere
    values[rng.random(shape) < gaps] = np.nan
    found = left_out(values)
    assert found[moved].all()
    assert found[~moved].sum() <= 1
    assert (left_out(values * 10.0 ** rng.integers(-6, 6, shape[1]) + 32) == found).all()


def test_a_rare_value_is_no_outlier_and_a_wild_one_is():
    values, rng = factor_rows(400, 6, seed=3)[0], np.random.default_rng(3)
    values = np.column_stack([values, rng.random(400) < 0.03, rng.poisson(0.2, 400), np.ones(400), [np.nan] * 400])
    values[7, 7], values[9, 0] = 500, 1e150
    assert np.flatnonzero(left_out(values)).tolist() == [7, 9]


@pytest.mark.parametrize("values", [np.ones((50, 3)), np.eye(40), np.arange(40.0)[:, None], np.eye(3) * [1, 1, 1e9]])
def test_a_table_with_no_shape_to_speak_of_is_all_bulk(values):
    assert not left_out(values).any()

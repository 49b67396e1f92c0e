import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from eigenline import choose_k
from eigenline.core.gaps.imputation import Imputer
from eigenline.core.moments import digest
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose

TALL, WIDE, BOTH_LARGE = (400, 12), (40, 300), (450, 420)
every_shape = pytest.mark.parametrize("shape", [TALL, WIDE, BOTH_LARGE])


def fitted(values, weights=None):
    return Imputer.fit(values, np.fmin.reduce(values), np.fmax.reduce(values), weights)


def two_factors(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    loadings = np.vstack([np.ones(columns), 0.5 * (-1) ** np.arange(columns)])
    return rng.normal(size=(rows, 2)) @ loadings + 0.5 * rng.normal(size=(rows, columns))


def blanked(values, share=0.2, seed=1):
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def shares(values):
    filled, unseen = fitted(values).complete(values)
    scatter = np.cov(filled.T) * (len(filled) - 1) + unseen
    spread = np.sqrt(np.diag(scatter))
    return np.linalg.eigvalsh(scatter / np.outer(spread, spread))[::-1] / len(spread)


def error(filled, gappy, truth):
    return np.sqrt(np.mean((filled - truth)[np.isnan(gappy)] ** 2))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_real_tables_keep_their_first_share_and_fill_as_well_as_scikit_learn(load):
    truth = load().data / load().data.std(0)
    gappy = blanked(truth)
    assert shares(gappy)[0] == pytest.approx(shares(truth)[0], abs=0.015)
    peer = IterativeImputer(random_state=0).fit_transform(gappy)
    assert error(fitted(gappy).fill(gappy), gappy, truth) < 1.05 * error(peer, gappy, truth)


@pytest.mark.parametrize("shape", [TALL, WIDE, BOTH_LARGE, (25_000, 8)])
@pytest.mark.parametrize("fitted_on_gaps", [True, False])
def test_fills_of_new_rows_are_about_as_close_as_the_noise_allows(shape, fitted_on_gaps):
    table = two_factors(shape[0] + 200, shape[1])
    sample, truth = table[200:], table[:200]
    imputer, gappy = fitted(blanked(sample) if fitted_on_gaps else sample), blanked(truth, seed=2)
    assert error(imputer.fill(gappy), gappy, truth) < 0.65


@pytest.mark.parametrize(("shape", "rows"), [((300, 14), 900), ((300, 110), 60), ((20, 90), 60)])
def test_fills_and_covariances_are_those_of_the_textbook_formulas(shape, rows):
    imputer = Imputer.fit(two_factors(*shape), np.full(shape[1], -99.0), np.full(shape[1], 99.0))
    gappy, weights = blanked(two_factors(rows, shape[1], 3), 0.4), np.random.default_rng(4).random(rows)
    gappy[:20], gappy[20] = np.where(np.arange(shape[1]) < 6, np.nan, 1.0), np.nan
    ridge = imputer.ridge * np.eye(shape[1])
    full = imputer.precision.size > 0
    covariance = np.linalg.inv(imputer.precision) if full else imputer.loadings @ imputer.loadings.T + ridge
    covariance, ridge = (part * np.outer(imputer.deviation, imputer.deviation) for part in (covariance, ridge))
    expected, total, doubts, mix = gappy.copy(), np.zeros_like(covariance), [], np.cos(np.arange(shape[1]))
    for row, weight in zip(expected, weights, strict=True):
        gaps, seen = np.isnan(row), ~np.isnan(row)
        slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen][:, gaps]).T
        row[gaps] = imputer.mean[gaps] + slopes @ (row - imputer.mean)[seen]
        own = (covariance - full * ridge)[gaps][:, gaps]
        total[np.ix_(gaps, gaps)] += weight * (own - slopes @ covariance[seen][:, gaps])
        doubts.append(np.sqrt(mix[gaps] @ (covariance[gaps][:, gaps] - slopes @ covariance[seen][:, gaps]) @ mix[gaps]))
    assert_allclose(imputer.doubt(np.isnan(gappy), mix), doubts, atol=1e-8)
    filled, unseen = imputer.complete(gappy, weights)
    assert_allclose(filled, expected, atol=1e-8)
    assert_allclose(unseen, total, atol=1e-8)
    assert_allclose(imputer.fill(gappy[30:31]), expected[30:31], atol=1e-8)


@pytest.mark.parametrize("shape", [(1000, 12), (600, 420)])
@pytest.mark.parametrize("kind", ["added later", "never together", "seldom there"])
def test_blocks_of_gaps_make_no_component(shape, kind):
    truth = two_factors(*shape)
    gappy, half, third = truth.copy(), shape[0] // 2, shape[1] // 3
    if kind == "added later":
        gappy[: shape[0] * 4 // 5, :third] = np.nan
    elif kind == "never together":
        gappy[:half, :third] = gappy[half:, third : 2 * third] = np.nan
    else:
        gappy[40:, :2] = np.nan
    assert_allclose(shares(gappy)[:3], shares(truth)[:3], atol=0.035)
    assert shares(gappy)[2] < 2 * shares(truth)[2]


def test_two_forms_with_two_questions_in_common_make_no_component():
    truth = two_factors(3000, 22)
    gappy = truth.copy()
    gappy[:1500, 2:12] = gappy[1500:, 12:] = np.nan
    assert shares(gappy)[2] < 1.5 * shares(truth)[2]


def test_gaps_that_depend_on_another_column_do_not_bias_the_mean():
    truth = two_factors(4000, 6)
    gappy = truth.copy()
    gappy[truth[:, 0] > 0, 2] = np.nan
    assert np.nanmean(gappy[:, 2]) < -0.5
    assert fitted(gappy).fill(gappy)[:, 2].mean() == pytest.approx(truth[:, 2].mean(), abs=0.1)


def test_the_indicators_of_a_category_still_add_up_to_one():
    numbers = two_factors(300, 6)
    gappy = np.column_stack([np.eye(3)[np.digitize(numbers[:, 0], [-0.5, 0.5])], blanked(numbers[:, 1:])])
    gappy[::4, :3] = np.nan
    filled, unseen = Imputer.fit(gappy, np.full(8, -99.0), np.full(8, 99.0)).complete(gappy)
    assert_allclose(filled[:, :3].sum(1), 1, atol=1e-6)
    assert_allclose(unseen[:3].sum(0), 0, atol=1e-5)


@every_shape
def test_order_offsets_and_units_do_not_matter(shape):
    gappy, rng = blanked(two_factors(*shape)), np.random.default_rng(5)
    rows, columns, units = rng.permutation(shape[0]), rng.permutation(shape[1]), rng.uniform(1, 1000, shape[1])
    moved = gappy[rows][:, columns] * units + 1e9
    assert_allclose((fitted(moved).fill(moved) - 1e9) / units, fitted(gappy).fill(gappy)[rows][:, columns], atol=1e-4)


def test_a_weight_counts_like_repeating_the_row():
    gappy, weights = blanked(two_factors(2000, 6)), np.repeat([0, 1, 4, 1], 500)
    gappy[1000:1500, 0] *= -1
    repeated = fitted(np.repeat(gappy, weights, axis=0))
    weighted = Imputer.fit(gappy, repeated.lowest, repeated.highest, weights.astype(float))
    assert_allclose(weighted.fill(gappy), repeated.fill(gappy), atol=0.03)


@every_shape
def test_heavy_tails_are_filled_within_their_range_and_observed_cells_stay(shape):
    gappy = blanked(np.exp(2 * two_factors(*shape)))
    before, filled = gappy.copy(), fitted(gappy).fill(gappy)
    assert ((filled >= np.nanmin(gappy, 0)) & (filled <= np.nanmax(gappy, 0))).all()
    assert_array_equal(np.where(np.isnan(gappy), np.nan, filled), before)
    assert_array_equal(gappy, before)


def test_rows_without_gaps_are_not_copied_and_the_fields_can_be_stored():
    values = two_factors(*TALL)
    imputer = fitted(values)
    assert imputer.fill(values) is values
    assert_array_equal(imputer.complete(values)[1], np.zeros((12, 12)))
    assert all(isinstance(field, np.ndarray | float) for field in attrs.astuple(imputer))


@pytest.mark.filterwarnings("error")
def test_tiny_tables_with_constant_and_empty_columns_get_finite_fills_and_a_valid_covariance():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        values = rng.integers(0, rng.integers(1, 6), (rng.integers(1, 14), rng.integers(1, 20))).astype(float)
        gappy = blanked(values, rng.choice([0, 0.2, 0.6, 0.95]), seed)
        filled, unseen = fitted(gappy).complete(np.vstack([gappy, blanked(values, 0.5, seed + 1)]))
        assert np.isfinite(filled).all(), seed
        assert np.linalg.eigvalsh(unseen)[0] > -1e-5, seed


@pytest.mark.parametrize("shape", [TALL, WIDE, BOTH_LARGE, (250, 900), (40, 26)])
def test_the_spectrum_of_a_whole_table_fills_as_a_fit_to_its_rows_does(shape):
    table = two_factors(shape[0] + 50, shape[1]) * np.arange(1, shape[1] + 1) + 1e6
    table[:, 1::3] = 7.0
    sample, gappy = table[50:], blanked(table[:50])
    scaling = Scaling.fit(whole := digest(sample))
    derived = Imputer.of_spectrum(decompose(whole, scaling), scaling, sample.min(0), sample.max(0))
    assert np.abs((derived.fill(gappy) - fitted(sample).fill(gappy)) / scaling.scale).max() < 0.02


@pytest.mark.parametrize("columns", [5, 450])
def test_a_table_in_which_nothing_varies_has_no_components(columns):
    assert choose_k(np.ones((30, columns))) == 0

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from benchmarks import k_stress, k_suite
from eigenline import choose_k
from tests.support import factor_table


@pytest.mark.parametrize(("tables", "least"), [(k_suite, 0.93), (k_stress, 0.90)])
def test_auto_finds_the_planted_number_of_factors(tables, least):
    assert np.mean([choose_k(values) == k for _, k, values in tables.cases(seed=77)]) >= least


def test_auto_finds_nothing_in_noise():
    rng = np.random.default_rng(5)
    shapes = zip(rng.integers(30, 600, 400), rng.integers(2, 80, 400), strict=True)
    assert np.mean([choose_k(rng.normal(size=shape)) == 0 for shape in shapes]) >= 0.99


@pytest.mark.parametrize("shape", [(1500, 300), (80, 3000)])
def test_auto_counts_factors_among_many_columns(shape):
    assert [choose_k(factor_table(*shape, factors=6, seed=seed, noise=1)) for seed in range(4)] == [6] * 4


@pytest.mark.parametrize("seed", range(5))
def test_minka_matches_scikit_learn(seed):
    table = factor_table(120, 12, factors=seed + 1, seed=seed, noise=1)
    assert choose_k(table, "minka") == PCA("mle").fit(StandardScaler().fit_transform(table)).n_components_


@pytest.mark.parametrize("rule", ["elbow", "horn", "map", "gavish-donoho", "onatski", "kaiser"])
@pytest.mark.parametrize("shape", [(400, 30), (900, 150)])
def test_every_rule_finds_three_plain_factors(rule, shape):
    rng = np.random.default_rng(3)
    values = rng.normal(size=(shape[0], 3))[:, np.arange(shape[1]) % 3] + 0.5 * rng.normal(size=shape)
    assert choose_k(values, rule) == 3


def test_a_rule_that_cannot_apply_says_why():
    with pytest.raises(ValueError, match="more rows than columns"):
        choose_k(factor_table(10, 12), "minka")


def test_noise_keeps_every_component_and_says_so(run, save):
    summary = run(save(factor_table(300, 6, factors=0)))
    assert (summary["k"], summary["k_by_rule"]["auto"]) == (6, 0)
    assert any("no shared structure" in note for note in summary["notes"])

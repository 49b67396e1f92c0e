import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from benchmarks import k_stress, k_suite, k_unseen
from benchmarks.choosing_k import evidence, with_categories
from eigenline import choose_k
from eigenline.core import rules
from tests.support import factor_table


@pytest.mark.parametrize(("tables", "least"), [(k_suite, 0.93), (k_stress, 0.90), (k_unseen, 0.90)])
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


@pytest.mark.parametrize("shape", [(60, 2000), (150, 200), (1000, 60)])
def test_rows_that_differ_in_noise_make_no_component(shape):
    rng = np.random.default_rng(2)
    noise = rng.normal(size=shape) * rng.lognormal(0, 0.5, (shape[0], 1)) * rng.lognormal(0, 0.5, shape[1])
    signal = 0.6 * rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    assert (choose_k(noise), choose_k(noise + signal)) == (0, 3)


def test_auto_ignores_the_order_of_rows_and_columns():
    rng = np.random.default_rng(4)
    tables = [values for *_, values in k_unseen.cases(seed=78, each=2)]
    tables += [np.hstack([numbers, *k_unseen.one_hot(codes)]) for *_, numbers, codes in k_unseen.categorical(78, 2)]
    for values in tables:
        shuffled = rng.permutation(rng.permutation(values), axis=1)
        assert rules.answer("auto", evidence(shuffled)) == rules.answer("auto", evidence(values))


@pytest.mark.parametrize(
    ("file", "least", "most"),
    [("reference/gasoline.csv", 3, 5), ("tables/nci60.parquet", 5, 20), ("tables/spi.csv", 5, 5)],
)
def test_auto_holds_on_real_tables_when_a_tenth_of_the_rows_go(reference, file, least, most):
    read = pd.read_csv if file.endswith("csv") else pd.read_parquet
    table = read(reference.parent / file).select_dtypes("number").drop(columns="octane", errors="ignore")
    assert least <= (k := choose_k(table)) <= most
    assert all(abs(choose_k(table.sample(frac=0.9, random_state=seed)) - k) <= 1 for seed in range(5))


@pytest.mark.parametrize("coding", ["known", "every level", "first dropped"])
@pytest.mark.parametrize("rule", ["auto", "horn"])
def test_one_hot_coding_makes_no_component(rule, coding):
    cases = k_unseen.categorical(seed=77, each=6)
    hits = [rules.answer(rule, with_categories(numbers, codes, coding)).k == k for _, k, numbers, codes in cases]
    assert np.mean(hits) >= 0.9


def test_every_rule_counts_a_category_as_its_levels_less_one():
    _, _, numbers, codes = next(case for case in k_unseen.categorical(seed=3) if case[0] == "choices")
    # The same table with no indicator in it: an orthonormal basis of each category.
    bases = [np.linalg.qr(block - block.mean(0))[0] for block in k_unseen.one_hot(codes, drop_first=True)]
    plain = evidence(np.hstack([numbers, *bases]))
    for coding in ("known", "every level", "first dropped"):
        found = with_categories(numbers, codes, coding)
        np.testing.assert_allclose(found.scree, plain.spectrum.eigenvalues)
        for rule in ("kaiser", "jolliffe", "elbow", "broken_stick", "gavish_donoho", "minka", "onatski"):
            assert rules.answer(rule, found) == rules.answer(rule, plain)


def test_dummies_are_found_with_gaps_in_other_units_and_in_a_wide_table():
    rng = np.random.default_rng(6)
    dummies = np.hstack(k_unseen.one_hot(rng.integers(0, 4, (300, 5))))
    with_gaps = np.where(rng.random(dummies.shape) < 0.1, np.nan, dummies)
    wide = np.hstack([dummies, rng.normal(size=(300, 400))])
    for values in (with_gaps, StandardScaler().fit_transform(dummies), wide):
        assert sorted(map(list, evidence(values).categories)) == np.arange(20).reshape(5, 4).tolist()
        assert choose_k(values) == 0
    assert evidence((rng.random((300, 200)) < 0.02).astype(float)).categories == []


@pytest.mark.parametrize("rule", ["auto", "horn"])
def test_effective_rows_set_the_size_of_chance(rule):
    repeated = evidence(np.repeat(np.random.default_rng(7).normal(size=(100, 20)), 10, axis=0))
    assert rules.answer(rule, repeated).k > 0
    assert rules.answer(rule, evolve(repeated, effective_rows=100)).k == 0


def test_map_matches_its_definition_across_strips():
    values = factor_table(400, 75, factors=12, noise=1).to_numpy()
    correlation = np.corrcoef(values.T)
    variances, vectors = np.linalg.eigh(correlation)
    loadings = (vectors * np.sqrt(variances))[:, ::-1]
    lefts = [correlation - loadings[:, :k] @ loadings[:, :k].T for k in range(60)]
    assert choose_k(values, "map") == np.argmin([(left**2 / np.outer(*[np.diag(left)] * 2)).sum() for left in lefts])


@pytest.mark.parametrize(("columns", "seen"), [(6, 50), (1, 15), (7, 150)])
def test_columns_seen_in_few_rows_make_no_component(columns, seen):
    rng = np.random.default_rng(8)
    noise = rng.normal(size=(500, 21))
    noise[seen:, :columns] = np.nan
    factors = rng.normal(size=(500, 3))[:, np.arange(21) % 3]
    assert [choose_k(noise), choose_k(noise, "horn"), choose_k(noise + factors)] == [0, 0, 3]


@pytest.mark.parametrize("drop_first", [False, True])
def test_categories_with_many_rare_levels_are_told_apart(drop_first):
    for seed in range(5):
        blocks = k_unseen.one_hot(np.random.default_rng(seed).integers(0, 60, (600, 3)), drop_first)
        found = evidence(np.hstack(blocks)).categories
        assert sorted(map(len, found)) == sorted(block.shape[1] for block in blocks)


@pytest.mark.parametrize(("rows", "columns", "factors"), [(300, 130, 60), (40, 400, 20)])
def test_auto_counts_many_factors_before_a_cliff(rows, columns, factors):
    assert [choose_k(factor_table(rows, columns, factors, seed=seed, noise=0.1)) for seed in range(4)] == [factors] * 4

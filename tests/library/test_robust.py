"""A robust fit is that of the bulk of the rows, through every way in."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_wine

from eigenline import AutoPCA, analyze, load
from tests.library.test_invariance import assert_alike, at_size
from tests.support import drop, factor_table

ROWS, MOVED = 400, 80


def two_states(seed=0):
    """A table whose first rows come from another state, with amounts, a category, weights and a target."""
    rng, table = np.random.default_rng(seed), factor_table(ROWS, 8, 2, seed)
    table = (table - table.mean()) / table.std()
    table = table.assign(kind=rng.choice(["oak", "ash"], ROWS), w=rng.uniform(1, 3, ROWS), y=table.x0 + table.x1)
    table.iloc[:MOVED, :8] += 9 * np.array([1, -1] * 4)
    return table


def largest_angle(first, second):
    """In degrees, between a component of one result and the same of the other."""
    loadings = (own._model[0].spectrum.loadings[:, : first.summary["k"]] for own in (first, second))
    return np.degrees(np.arccos(np.abs(np.einsum("ij,ij->j", *loadings)).clip(0, 1))).max()


@pytest.mark.parametrize("standardize", [True, False])
def test_the_glass_spectra_from_the_other_state_are_flagged(real_tables, standardize):
    result = analyze(real_tables / "glass.parquet", robust=True, standardize=standardize)
    assert result.scores.flagged[142:].all()
    assert result.scores.flagged[:142].mean() < 0.25
    assert np.isfinite(result.scores.PC1).all()
    assert "of the 180 rows" in " ".join(result.summary["notes"])


def test_a_clean_table_keeps_its_components(reference):
    for table in (load_wine(as_frame=True).data, reference / "usarrests.csv", factor_table(200, 9, 3)):
        assert largest_angle(analyze(table), analyze(table, robust=True)) < 5


@pytest.mark.parametrize("sampled", [False, True], ids=["whole", "sampled"])
@pytest.mark.parametrize("messy", [False, True], ids=["plain", "gaps, a category and weights"])
def test_the_fit_is_that_of_the_other_rows_in_any_order_and_unit(sampled, messy, save):
    table, rng = two_states().drop(columns="y"), np.random.default_rng(0)
    options = {"k": 2} | ({"weight": "w", "categories": "all"} if messy else {"exclude": "w"})
    table.iloc[:, :8] = table.iloc[:, :8].mask(rng.random((ROWS, 8)) < 0.05 * messy)
    order = rng.permutation(ROWS)
    with at_size(sampled):  # where the first blocks hold no row of the bulk
        result = analyze(save(table, "table.parquet"), robust=True, **options)
        clean = analyze(table[MOVED:], **options)
        other = analyze(table.assign(x3=table.x3 * 2540).iloc[order].reset_index(drop=True), robust=True, **options)
        assert result._model[0].spectrum.rows == ROWS - MOVED
        np.testing.assert_allclose(result.scores.PC1[MOVED:], clean.scores.PC1, atol=0.2 if sampled and messy else 1e-9)
        assert result.scores.flagged[:MOVED].all()
        assert_alike(other.scores, result.scores.iloc[order])
        assert result.apply(table).summary["drift"]["angle"] < 1e-3


def test_each_fold_finds_its_own_bulk_and_every_row_is_predicted():
    table = two_states()
    table["y"] = np.where(table.index < MOVED, "worn", "fine")  # a class that the bulk lacks
    result = analyze(table, target="y", exclude=["w", "kind"], robust=True)
    assert result.summary["cv"]["rows"] == ROWS
    assert (result.scores.prediction == table.y).mean() > 0.98
    # In a plain fit the first component is the state itself.
    assert (
        analyze(table, target="y", exclude=["w", "kind"]).summary["cv"]["curve"][0] > result.summary["cv"]["curve"][0]
    )


def test_the_estimator_agrees_with_a_plain_one_on_the_other_rows():
    values = two_states().iloc[:, :8].to_numpy()
    robust = AutoPCA(2, robust=True).fit(values)
    np.testing.assert_allclose(robust.transform(values), AutoPCA(2).fit(values[MOVED:]).transform(values), atol=1e-9)
    with pytest.raises(ValueError, match="dense"):
        AutoPCA(robust=True).fit(csr_array(values))


def test_a_data_set_and_its_promoted_reference_are_robust(command, tmp_path):
    nights = [two_states().iloc[start::2, :8] for start in (0, 1)]
    paths = [tmp_path / "inbox" / f"2026-01-0{day}.csv" for day in (1, 2)]
    for night, path in zip(nights, paths, strict=True):
        drop(night, path)
    command("add", "plant", paths[0].parent, "--robust", "--k", "2")
    first, _ = command.json("nightly", "plant")
    assert load(first["result"]).scores.flagged[: MOVED // 2].all()
    assert command.json("promote", "plant", "--last", "2")["rows"] == ROWS - MOVED
    applied = load(command.json("apply", "plant", paths[0])["result"])
    wanted = analyze(pd.concat(nights).drop(range(MOVED)), k=2).apply(nights[0])
    np.testing.assert_allclose(applied.scores.PC1.abs(), wanted.scores.PC1.abs(), atol=1e-9)

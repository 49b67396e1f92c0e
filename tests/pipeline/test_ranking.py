import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from benchmarks.rank_intervals import coverage
from eigenline import analyze
from eigenline.core.ranking.ranks import ranks_of
from tests.support import factor_table, output, run


@given(st.lists(st.integers(-5, 5), min_size=1))
def test_ties_share_the_better_rank(scores):
    assert ranks_of(np.array(scores, float)).tolist() == rankdata(-np.array(scores), "min").tolist()


@pytest.mark.parametrize("order", [["time", "points"], ["points", "time"]])
def test_the_winner_does_not_depend_on_column_order(save, order):
    path = save(pd.DataFrame({"time": [10, 11, 12, 13], "points": [9, 7, 6, 2]})[order])
    assert output(run(path, lower_is_better=["time"]), "ranking.csv")["row"].tolist() == [1, 2, 3, 4]
    assert output(run(path), "ranking.csv")["row"].tolist() == [1, 2, 3, 4]


def test_the_ranking_adds_up(save):
    table = factor_table(60, 5, factors=1, seed=3)
    table = pd.concat([table * np.sign(table.corr()["x0"]), table[:1] * np.sign(table.corr()["x0"])], ignore_index=True)
    summary = run(save(table), higher_is_better=["all"], component_name=["overall size"])
    ranking = output(summary, "ranking.csv").sort_values("row", ignore_index=True)
    np.testing.assert_allclose(ranking.filter(like="adds: ").sum(axis=1), ranking["score"], atol=1e-12)
    assert ranking["rank"][0] == ranking["rank"][60]
    assert ranking["rank"].tolist() == output(summary, "scores.parquet")["rank"].tolist()
    assert ranking["rank_equal_weights"].tolist() == rankdata(-(table / table.std()).sum(axis=1), "min").tolist()
    assert ranking["rank"].between(ranking["rank_low"], ranking["rank_high"]).all()
    assert ranking["percentile"].max() == 100
    assert summary["ranking"]["by"] == "PC1 (overall size)"


def test_ranking_on_another_component_or_an_index_is_anchored(save):
    path = save(factor_table(factors=3))
    second = run(path, lower_is_better=["all"], rank_by="PC2", k=3)
    index = run(path, lower_is_better=["all"], rank_by="index", k=3)
    scores = output(index, "scores.parquet")[["PC1", "PC2", "PC3"]]
    assert (output(index, "loadings.csv").iloc[:, 1:].sum() < 0).all()
    by_row = [output(summary, "ranking.csv").sort_values("row")["score"] for summary in (second, index)]
    np.testing.assert_allclose(by_row[0], scores["PC2"], atol=1e-10)
    np.testing.assert_allclose(by_row[1], scores @ (scores.var() / scores.var().sum()), atol=1e-10)


def test_a_doubtful_ranking_says_so(save):
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame(
        rng.normal(size=(300, 2))[:, [0, 0, 1, 1]] + 0.3 * rng.normal(size=(300, 4)), columns=list("abcd")
    )
    assert any("too close to PC2" in note for note in run(save(pairs))["notes"])
    opposed = run(save(pairs.assign(c=pairs["a"] + rng.normal(size=300), d=-pairs["b"])), higher_is_better=["all"])
    assert any("The weight of d opposes" in note for note in opposed["notes"])


def test_the_interval_covers_the_true_rank_and_rows_alone_do_not():
    found = coverage(rows=50, columns=12, tables=20)
    assert 0.8 < found["both"][0] < 0.97
    assert found["rows"][0] < 0.55


@pytest.mark.parametrize(("option", "sign"), [("higher_is_better", 1), ("lower_is_better", -1)])
def test_one_declared_direction_is_not_outvoted(option, sign):
    table = factor_table(100, 6, factors=1, noise=0.2)
    table *= np.sign(table.corr()["x0"])
    summary = run(table, **{option: "x0"})
    assert sign * output(summary, "scores.parquet")["PC1"].corr(table["x0"]) > 0.5
    assert summary["ranking"][option] == list(table)


@pytest.mark.parametrize("fill", ["model", "mean"])
def test_the_interval_of_a_row_with_many_gaps_holds_the_rank_that_it_has_without_them(fill):
    whole = factor_table(400, 12, factors=1, noise=1)
    gappy = whole.copy()
    gappy.iloc[:80, 1:] = np.nan
    known, found = (analyze(table, fill=fill).ranking.set_index("row").loc[range(1, 81)] for table in (whole, gappy))
    assert known["rank"].between(found["rank_low"], found["rank_high"]).mean() > 0.8

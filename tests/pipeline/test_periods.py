"""Panels: one fit, and ranks within each period, held against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import eigenline
from eigenline.core.ranking.ranks import ranks_within
from eigenline.errors import InputError
from tests.support import REFERENCE, factor_table


def panel(units=30, periods=(2001, 2002, 2003, 2004), drift=0.3):
    """Each firm keeps to its own level, and all rise together."""
    level = factor_table(units, 5, 1, noise=0.8)
    each = [
        (level + drift * (at + factor_table(units, 5, seed=at + 1))).assign(
            firm=[f"firm {n}" for n in range(units)], year=period
        )
        for at, period in enumerate(periods)
    ]
    return pd.concat(each, ignore_index=True)


def by_pandas(scores, by="PC1"):
    return scores.groupby("year")[by].rank(method="min", ascending=False)


@given(st.lists(st.tuples(st.sampled_from([-1.0, 0.0, 2.5, 3.0, np.nan]), st.integers(0, 3)), min_size=1))
def test_ranks_start_again_in_each_period(rows):
    frame = pd.DataFrame(rows, columns=["PC1", "year"])
    known = frame["PC1"].notna()
    assert_array_equal(ranks_within(*(frame[name].to_numpy() for name in frame))[known], by_pandas(frame)[known])


def test_gapminder_gives_each_country_its_rank_by_year(reference, tmp_path, browser):
    table = pd.read_csv(path := REFERENCE.parent / "tables" / "gapminder.csv")
    result = eigenline.analyze(path, period="year", higher_is_better="lifeExp", out=tmp_path / "out")
    pca = PCA(1).fit(values := scale(table[["lifeExp", "pop", "gdpPercap"]]))
    table["rank"] = by_pandas(table.assign(PC1=pca.transform(values)[:, 0] * np.sign(pca.components_[0, 0]))).astype(
        int
    )
    keys = ["country", "year", "rank"]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out" / "scores.parquet")[keys], table[keys])
    ranking = pd.read_csv(tmp_path / "out" / "ranking.csv")
    assert len(ranking[keys].merge(table[keys])) == len(ranking) == 1704
    assert ranking["rank"].between(ranking["rank_low"], ranking["rank_high"]).all()
    assert (ranking["rank_high"].max(), ranking["percentile"].min()) == (142, 0)
    firsts = table[table["rank"] == 1].sort_values("year")
    periods = result.summary["ranking"]["period"]["periods"]
    assert [(each["period"], each["top"][0]["id"]) for each in periods] == list(
        zip(firsts.year, firsts.country, strict=True)
    )
    assert result.summary["answer"][0].startswith(f"In 2007: {firsts.country.iloc[-1]} ranks first")

    def look(page):
        page.goto((tmp_path / "out" / "report.html").as_uri())
        page.select_option("#period", "1952")
        first = page.inner_text("#ranking tbody tr td:nth-child(2)")
        page.fill("#search", "Korea, Rep.")
        return first, page.locator("#ranking tbody td:first-child").all_inner_texts()

    korea = table[table["country"] == "Korea, Rep."]["rank"]
    assert browser(look) == (firsts.country.iloc[0], list(korea.astype(str))[::-1])


@pytest.mark.parametrize(
    "periods",
    [
        (9, 10, 11),
        (1990.5, 1991, 1991.5),
        ("wave 9", "wave 10", "wave 11"),
        ("Q4 2025", "Q1 2026", "Q2 2026"),
        ("31/01/2026", "28/02/2026", "01/03/2026"),
    ],
)
def test_moves_are_since_the_period_before_in_any_order_of_rows(save, periods):
    ranking = eigenline.analyze(save(panel(periods=periods).sample(frac=1, random_state=0)), period="year").ranking
    assert list(ranking["year"].unique()) == list(periods[::-1])
    ranks, moves = (
        ranking.pivot(index="firm", columns="year", values=name)[list(periods)] for name in ("rank", "move")
    )
    assert_allclose(moves.astype(float), -ranks.diff(axis=1))


def test_more_periods_of_the_same_firms_do_not_narrow_the_intervals():
    def width(table, **period):
        ranking = eigenline.analyze(table, **period).ranking
        return (ranking["rank_high_by_rows"] - ranking["rank_low_by_rows"]).mean()

    alone = width(panel(periods=[1], drift=0).drop(columns="year"))
    assert width(panel(periods=range(16), drift=0), period="year") == pytest.approx(alone, rel=0.3)


@pytest.mark.parametrize(("most", "listed"), [(250, 200), (50, 20)])
def test_a_large_panel_lists_its_latest_periods_or_the_ends_of_the_last(monkeypatch, most, listed):
    whole = eigenline.analyze(table := panel(100), period="year").ranking
    for module in ("score.scoring", "rank.periods"):
        monkeypatch.setattr(f"eigenline.pipeline.{module}.END_ROWS", 10)
    monkeypatch.setattr("eigenline.pipeline.score.scoring.RANKED_ROWS", most)
    result = eigenline.analyze(table, period="year")
    assert_array_equal(result.scores["rank"], by_pandas(result.scores))
    both = result.ranking.merge(whole, on=["rank", "firm", "year", "percentile"])
    assert len(both) == len(result.ranking) == listed
    assert_allclose(both["rank_high_x"], both["rank_high_y"], atol=12)
    assert any("ranking.csv holds" in note for note in result.summary["notes"])


def test_a_long_panel_and_new_rows_are_ranked_alike():
    long = (table := panel()).melt(["firm", "year"], var_name="indicator")
    result = eigenline.analyze(long, names_from="indicator", values_from="value", period="year")
    assert list(result.scores["firm"]) == list(table["firm"])
    assert_array_equal(result.scores["rank"], by_pandas(result.scores))
    assert_array_equal(result.apply(long[long["year"] > 2002]).scores["rank"], result.scores["rank"][60:])
    assert_array_equal(result.apply(table[90:].drop(columns="year")).scores["rank"], result.scores["rank"][90:])


def test_an_index_is_ranked_within_periods_too(save):
    table = panel()
    table.loc[3, "x0":"x4"] = np.nan
    structure = pd.DataFrame({"indicator": list(table)[:5], "pillar": list("aabbb"), "direction": 1, "weight": 1})
    result = eigenline.analyze(table, period="year", index=save(structure))
    assert_allclose(result.scores["rank"].astype(float), by_pandas(result.scores, "score"))
    assert result.ranking["rank_high"].max() == 30
    assert "2004" in result.report


def test_a_period_that_cannot_be_one_is_refused():
    table = panel()
    with pytest.raises(InputError, match=r"row 6, column 'year': .* is not a period"):
        eigenline.analyze(table.assign(year=table["year"].mask(table.index == 5)), period="year")
    with pytest.raises(InputError, match="120 values in 120 rows"):
        _ = eigenline.analyze(table.assign(year=range(120)), period="year").scores

"""Categories, against FactoMineR's stored answers and against prince."""

import json

import numpy as np
import pandas as pd
import pytest

from eigenline import analyze, load
from tests.support import factor_table


def assert_same(found, wanted, atol=1e-6):
    """Up to each component's sign."""
    wanted = np.array(wanted)
    found = np.asarray(found)[: len(wanted), : wanted.shape[1]]
    np.testing.assert_allclose(found * np.sign((found * wanted).sum(0)), wanted, atol=atol)


def mixed(rows=300, seed=0):
    table = factor_table(rows, 6, seed=seed)
    sizes = pd.cut(table.pop("x4"), [-99, -0.5, 0.5, 99], labels=["small", "medium", "large"]).astype(str)
    return table.assign(size=sizes, side=np.where(table.pop("x5") > 0, "left", "right")).drop(
        columns="x5", errors="ignore"
    )


@pytest.mark.parametrize(
    ("name", "file"), [("wine_mixed", "wine_mixed.csv"), ("telco", "telco.parquet"), ("tea", "tea.csv")]
)
def test_famd_and_mca_match_factominer(real_tables, name, file):
    stored = json.loads((real_tables / "expected" / f"{name}.json").read_text())
    wanted, table = stored.get("famd") or stored["mca"], real_tables / file
    table = pd.read_parquet(table).dropna().drop(columns="churn") if name == "telco" else table
    result = analyze(table, k=5, categories="all" if name == "wine_mixed" else "auto")
    rows, unit = result.summary["rows"], np.sqrt(18) if name == "tea" else 1
    np.testing.assert_allclose(result.summary["shares"][: len(wanted["ratios"])], wanted["ratios"], atol=1e-6)
    assert_same(result.scores.filter(regex=r"^PC\d") * np.sqrt(rows / (rows - 1)) / unit, wanted["scores"])
    by_feature = result.table("column_quality").set_index("feature").filter(like="contribution")
    by_category = result.table("categories").set_index("column")
    if name == "tea":
        levels = [f"{each['column']} = {each['level']}" for each in wanted["levels"]]
        assert_same(by_feature.loc[levels], wanted["level_contributions_percent"])
        assert_same(by_category.loc[wanted["variables"]].filter(like="eta2"), wanted["eta2"])
    else:
        both = pd.concat([by_feature, by_category.filter(like="contribution")])
        assert_same(both.loc[wanted["variables"]], wanted["variable_contributions_percent"])


def test_mca_matches_prince():
    import prince

    table = factor_table(200, 5).apply(lambda column: pd.qcut(column, 3, ["low", "mid", "top"]).astype(str))
    peer, result = prince.MCA(4, engine="scipy").fit(table), analyze(table, k=4)
    np.testing.assert_allclose(result.spectrum["eigenvalue"][:4] / 5, peer.eigenvalues_, atol=1e-9)
    assert_same(result.scores.filter(regex=r"^PC\d") * np.sqrt(200 / 199 / 5), peer.row_coordinates(table))


def test_categories_describe_the_components_unless_there_is_a_target_or_they_are_many():
    table = mixed()
    plain = analyze(table)
    assert plain.summary["features"] == ["x0", "x1", "x2", "x3"]
    scores, described = plain.scores["PC1"], plain.table("categories").set_index("column")
    means = scores.groupby(table["size"]).mean()
    assert described["eta2_PC1"]["size"] == pytest.approx(table["size"].map(means).var() / scores.var())
    assert plain.table("levels").set_index("level")["PC1"]["large"] == pytest.approx(means["large"])
    for result in (analyze(table, target="x0"), analyze(table[["x0", "size", "side"]])):
        assert result.summary["categories"] == {"size": ["large", "medium", "small"], "side": ["left", "right"]}
    assert analyze(table, target="x0", categories="none").summary["features"] == ["x1", "x2", "x3"]


def test_rare_levels_are_pooled_and_a_new_one_is_scored_and_reported(tmp_path):
    table = mixed()
    table.loc[:5, "size"] = ["odd", "odd", "huge", "tiny", "LARGE", " large"]
    analyze(table, categories="all", out=tmp_path / "out")
    fitted = load(tmp_path / "out")
    assert fitted.summary["categories"]["size"] == ["large", "medium", "small", "(other)"]
    applied = fitted.apply(table[:3].assign(size=["never seen", "huge", "odd"]))
    assert applied.summary["unseen_levels"] == {"size": {"never seen": 1}}
    assert any("never seen (1)" in note for note in applied.summary["notes"])
    np.testing.assert_allclose(applied.scores["PC1"], fitted.scores["PC1"][:3])


def test_the_ranking_speaks_of_the_users_column():
    table = factor_table(600, 3, factors=1, noise=0.1)
    table = table.assign(side=np.where(table["x0"] > 0, "left", "right"))
    result = analyze(table, categories="all")
    adds = result.ranking.filter(like="adds: ")
    assert list(adds) == ["adds: x0", "adds: x1", "adds: x2", "adds: side"]
    np.testing.assert_allclose(adds.sum(axis=1), result.ranking["score"], atol=1e-12)


def test_worded_answers_are_ordered_numbers(real_tables):
    wanted = json.loads((real_tables / "expected" / "cope.json").read_text())["pearson"]["eigenvalues"]
    result = analyze(pd.read_csv(real_tables / "cope.csv").dropna())
    np.testing.assert_allclose(result.summary["eigenvalues"], wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("words", "order"),
    [
        (["Strongly disagree", "disagree", "Neither agree nor disagree", "Agree", "STRONGLY_AGREE"], []),
        (["XS", "S", "M", "L", "XL"], ["XS,S,M,L,XL"]),
        (["<18", "18-29", "30-49", "50-64", ">=65"], ["<18,18-29,30-49,50-64,>=65"]),
        (["<=17", "18-29", "30-49", "50-64", ">=65"], [f"x{n}=<=17,18-29,30-49,50-64,>=65" for n in range(4)]),
        (["a, b", "c", "d", "e", "f"], [f"x{n}=a, b < c < d < e < f" for n in range(4)]),
    ],
)
def test_an_order_is_known_or_declared(words, order):
    numbers = (factor_table(200, 4, factors=1) + 3).round().clip(1, 5)
    worded = numbers.map(lambda step: words[int(step) - 1])
    np.testing.assert_allclose(analyze(worded, order=order).scores["PC1"], analyze(numbers).scores["PC1"], atol=1e-9)


def test_an_order_that_misses_a_level_is_refused():
    with pytest.raises(ValueError, match="'size' also holds 'large'"):
        analyze(mixed(), order="size=small,medium")
    with pytest.raises(ValueError, match="holds levels in no order"):
        analyze(mixed(), categories="all", higher_is_better="size")


def test_a_missing_category_is_filled_and_a_block_of_them_makes_no_component():
    table = factor_table(1500, 8, factors=1).apply(lambda column: np.where(column > 0, "yes please", "no thanks"))
    later = table.copy()
    later.iloc[:600, 4:] = None
    whole, gappy = analyze(table), analyze(later)
    assert (gappy.summary["k"], gappy.scores["filled_cells"].sum()) == (1, 2400)
    assert gappy.summary["shares"][0] == pytest.approx(whole.summary["shares"][0], abs=0.03)


def test_a_level_is_one_in_every_unicode_form():
    table = factor_table(60).assign(town=["Zürich", "Zu\u0308rich", "Bern", "Ｂｅｒｎ"] * 15)
    assert len(analyze(table, categories="all").summary["categories"]["town"]) == 2

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigenline import analyze, load
from eigenline.core.ranking.composite import Level, aggregate, effective_weights
from eigenline.formats.model import read_model
from eigenline.pipeline.score.applying import transform
from tests.support import factor_table

PLAIN = "indicator,pillar,direction,weight,pillar_weight\nx0,a,1,0.5,2\nx1,a,-1,1.5,2\nx2,b,1,1,1\nx3,b,1,1,1\n"


def answers(real_tables, name):
    return json.loads((real_tables / "expected" / f"{name}.json").read_text())


@pytest.mark.parametrize(
    ("name", "normalize", "key"),
    [("hfi", "z", "zscore"), ("hfi", "minmax", "minmax_alt"), ("un98", "z", "zscore"), ("un98", "minmax", "minmax")],
)
def test_scores_and_ranks_are_those_of_r(real_tables, save, name, normalize, key):
    expected, structure = answers(real_tables, name), pd.read_csv(real_tables / f"{name}_structure.csv")
    expected = (expected["index"] if name == "un98" else expected)[key]
    if key.endswith("_alt"):
        structure = structure.assign(**{own[:-4]: structure[own] for own in structure.filter(like="_alt")})
    result = analyze(real_tables / f"{name}.csv", index=save(structure), normalize=normalize)
    assert set(result.summary["features"]) == set(structure["indicator"])
    ranking = result.ranking.set_index(result.ranking.columns[1]).loc[result.scores.iloc[:, 0]]
    wanted = {"score": expected["index"], "rank": expected["rank"]}
    wanted |= {f"{level}: {own}": v for level in ("pillar", "subindex") for own, v in expected.get(level, {}).items()}
    for frame in (ranking, result.scores):
        for column, values in wanted.items():
            np.testing.assert_allclose(frame[column].astype(float), np.array(values, float), atol=1e-6)
    ranked = ranking.dropna(subset="score")
    np.testing.assert_allclose(ranked.filter(like="adds: ").sum(axis=1), ranked["score"], atol=1e-9)
    for own in ("rank_z", "rank_minmax", "rank_low_by_weights", "rank_high_by_weights"):
        assert ranked[own].between(ranked["rank_low"], ranked["rank_high"]).all()
    assert (ranked["rank_high_by_weights"] > ranked["rank_low_by_weights"]).mean() > 0.8
    by_pca = result.scores["PC1"].where(result.scores["score"].notna()).rank(ascending=False, method="min")
    np.testing.assert_array_equal(ranking["rank_pca"].astype(float), by_pca)


def scales_file(save, scales):
    rows = [(item, name, -1 if item in own["reversed"] else 1) for name, own in scales.items() for item in own["items"]]
    return save(pd.DataFrame(rows, columns=["indicator", "pillar", "direction"]))


@pytest.mark.parametrize(
    ("name", "wanted"), [("spi", None), ("cope", ["negative_impact", "positive"]), ("cope", ["burden_all_nine"])]
)
def test_alpha_is_that_of_psych(real_tables, save, name, wanted):
    scales = {key: own for key, own in answers(real_tables, name)["scales"].items() if key in (wanted or [key])}
    result = analyze(real_tables / f"{name}.csv", index=scales_file(save, scales))
    pillars, indicators = result.table("pillars").set_index("pillar"), result.table("indicators").set_index("indicator")
    for key, own in scales.items():
        found = pillars.loc[key, ["alpha", "standardized_alpha", "pairwise_alpha"]].astype(float)
        np.testing.assert_allclose(
            found, [own["alpha"], own["standardized_alpha"], own["alpha_pairwise_all_rows"]], atol=1e-6
        )
        found = indicators.loc[own["items"], ["alpha_if_dropped", "rest_correlation"]].T
        np.testing.assert_allclose(found, [own["alpha_if_dropped"], own["item_rest_correlation"]], atol=1e-6)
        assert pillars.loc[key, "holds"] == (own["alpha"] > 0.7)


def test_an_item_that_was_not_reversed_is_named(real_tables, save):
    trust = answers(real_tables, "spi")["scales"]["Trust"]
    summary = analyze(real_tables / "spi.csv", index=scales_file(save, {"Trust": trust | {"reversed": []}})).summary
    assert summary["index"]["pillars"][0]["alpha"] == pytest.approx(trust["alpha_if_not_reversed"], abs=1e-6)
    assert "q_871 works against it" in " ".join(summary["answer"])


@pytest.fixture(scope="module")
def table():
    table = factor_table(60, 6).assign(kind=list("abc") * 20, name=[f"unit {n}" for n in range(60)])
    table.loc[:4, "x1"], table.loc[3, "x0"], table.loc[:50, "x5"] = np.nan, np.nan, np.nan
    return table


def test_a_saved_index_scores_a_few_rows_as_it_did(table, save, tmp_path):
    structure = save(PLAIN)
    (result := analyze(table, index=structure, normalize="minmax", segments=3)).save(tmp_path / "out")
    structure.unlink()
    few, shown = table[:6].drop(columns=["x4", "x5", "kind"]), ["score", "pillar: a", "pillar: b", "segment"]
    applied = load(tmp_path / "out").apply(few)
    for scores in (applied.scores, transform(read_model(tmp_path / "out" / "model"), few)):
        pd.testing.assert_frame_equal(scores[shown], result.scores[shown][:6])
    assert applied.scores["rank"].tolist() == result.scores["score"][:6].rank(ascending=False).tolist()
    assert "unit" in applied.report


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffIndicator;Pillar;Direction;Weight;Pillar weight\r\nX0;a;+;0,5;2\r\n"
        "x1 ;;\u2212;1,5;\r\nx2;b;+;1;1\r\nx3;B;+;1;\r\n",
        "Our index\n\nindicator,pillar,direction,weight,pillar_weight,note\nx0,a,higher,25%,2/3,\n"
        "x1,a,lower is better,75%,2/3,"
        "why\n\nx2,b,higher,50%,1/3,\nx3,b,higher,50%,1/3,\nTotal,,,200%,,\n",
    ],
)
def test_the_file_is_read_as_people_save_it(table, save, text):
    expected = analyze(table, index=save(PLAIN)).scores["score"]
    np.testing.assert_allclose(analyze(table, index=save(text)).scores["score"], expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x1,", "xx1,", "line 3, column 'indicator'.*Did you mean 'x1'"),
        ("x3,", "x0,", "line 5, column 'indicator'.*twice"),
        ("-1,", "2,", "line 3, column 'direction'"),
        ("1.5", "-1.5", "line 3, column 'weight'"),
        ("1.5", "", "line 3, column 'weight'.*empty"),
        ("1.5,2", "1.5,3", "line 3, column 'pillar_weight'.*differs"),
        ("1,1\nx3,b,1,1", "0,1\nx3,b,1,0", "line 4, column 'weight'.*all 0"),
        (",weight", ",wieght", "'wieght' meant to be weight"),
        ("indicator", "code", "no column 'indicator'"),
        ("x3,", "kind,", "'kind' cannot be read so"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(table, save, old, new, message):
    with pytest.raises(ValueError, match=message):
        analyze(table, index=save(PLAIN.replace(old, new)))


def test_a_constant_is_skipped_and_a_counter_is_an_indicator(table, save):
    table = table.assign(x3=7.0, place=np.arange(1, 61))[["place", "name", "x2", "x3"]]
    result = analyze(table, index=save("indicator,pillar\nplace,a\nx2,b\nx3,b\n"))
    z = table[["place", "x2"]].pipe(lambda own: (own - own.mean()) / own.std())
    np.testing.assert_allclose(result.scores["score"], z.mean(axis=1))
    assert any("skipped in the index: x3" in note for note in result.summary["notes"])


def test_a_long_table_is_normalized_on_every_row(save):
    table = factor_table(120_000, 4)
    table.iloc[7], table.iloc[77_777, 2] = np.nan, 60
    result = analyze(table, index=save("indicator\nx0\nx1\nx2\nx3\n"), normalize="minmax")
    expected = (100 * (table - table.min()) / (table.max() - table.min())).mean(axis=1)
    np.testing.assert_allclose(result.scores["score"], expected)
    np.testing.assert_array_equal(result.scores["rank"], expected.rank(ascending=False))
    assert result.ranking["rank"].between(result.ranking["rank_low"], result.ranking["rank_high"]).all()


@given(st.integers(0, 10**6))
def test_effective_weights_give_the_index(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((20, 6)) < 0.5, np.nan, rng.normal(size=(20, 6)))
    levels = [Level(np.array(groups), rng.random(len(groups))) for groups in ([0, 0, 1, 2, 2, 2], [0, 1, 1], [0, 0])]
    weights, index = effective_weights(values, levels), aggregate(values, levels)[-1][:, 0]
    np.testing.assert_allclose(weights.sum(1), ~np.isnan(index))
    np.testing.assert_allclose(np.nansum(weights * values, 1), np.nan_to_num(index), atol=1e-12)

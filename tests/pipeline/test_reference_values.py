"""The flow's outputs against R's, on public tables."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

from tests.support import expected, output, run

TABLES = {
    "trackrecord2005-men": [],
    "body_shape": [],
    "heptathlon": ["score"],
    "usarrests": [],
    "decathlon": ["Rank", "Points"],
    "gasoline": ["octane"],
    "variance_trap": [],
    "breast_cancer": [],
    "digits": [],
}


@pytest.fixture
def table(reference, save):
    def table(name):
        loaders = {"breast_cancer": load_breast_cancer, "digits": load_digits}
        return save(loaders[name](as_frame=True).data) if name in loaders else next(reference.glob(f"{name}.*"))

    return table


def assert_same(found, wanted, signs=1):
    wanted = np.array(wanted)
    np.testing.assert_allclose((np.asarray(found) * signs)[:, : wanted.shape[1]], wanted, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("name", TABLES)
def test_decomposition_and_rules_match_r(name, table):
    r = expected(name)
    wanted = r["standardized"]
    k = max(len(wanted["loadings"][0]), len(wanted.get("scores", [[]])[0]))
    summary = run(table(name), exclude=TABLES[name], k=k)
    assert summary["features"] == r["variables"]
    np.testing.assert_allclose(summary["eigenvalues"], wanted["eigenvalues"], rtol=1e-8)
    loadings = output(summary, "loadings.csv").iloc[:, 1:].to_numpy()
    signs = np.sign(loadings[np.abs(loadings).argmax(0), range(k)])
    assert_same(loadings, wanted["loadings"], signs)
    if "scores" in wanted:
        assert_same(output(summary, "scores.parquet").filter(regex=r"^PC\d"), wanted["scores"], signs)
    if quality := r.get("factominer"):
        columns, rows = output(summary, "column_quality.csv"), output(summary, "row_quality.csv")
        assert_same(columns.filter(like="correlation_"), quality["variable_correlations"], signs)
        assert_same(columns.filter(like="cos2_"), quality["variable_cos2"])
        assert_same(columns.filter(like="contribution_"), quality["variable_contributions"])
        assert_same(rows.filter(like="cos2_"), quality["individual_cos2"])
        assert_same(rows.filter(like="contribution_"), quality["individual_contributions"])
    ours = summary["k_by_rule"]
    theirs = [wanted["k"][rule] for rule in ("cumulative_80", "kaiser_gt_1", "jolliffe_ge_0.7", "broken_stick")]
    assert [ours[rule] for rule in ("cumulative", "kaiser", "jolliffe", "broken_stick")] == theirs
    assert abs(ours["auto"] - ours["horn"]) <= 2
    if "horn" in r:
        assert r["horn"]["k_p95_range"][0] <= ours["horn"] <= r["horn"]["k_p95_range"][1]
    if "kmo" in r:
        found = summary["adequacy"]
        assert ours["map"] == r["velicer_map"]["k_allowing_0"]
        assert found["kmo"] == pytest.approx(r["kmo"]["overall"], rel=1e-8)
        assert found["bartlett_chi_square"] == pytest.approx(r["bartlett"]["chi_square"], rel=1e-8)
        assert found["bartlett_p"] == pytest.approx(r["bartlett"]["p_value"], rel=1e-6, abs=1e-300)
        assert found["determinant"] == pytest.approx(np.prod(wanted["eigenvalues"]), rel=1e-7, abs=0)


@pytest.mark.parametrize("name", ["usarrests", "gasoline", "breast_cancer"])
def test_unstandardized_matches_r(name, table):
    wanted = expected(name)["unstandardized"]
    summary = run(table(name), exclude=TABLES[name], standardize=False, k=0.95)
    np.testing.assert_allclose(summary["eigenvalues"], wanted["eigenvalues"], rtol=1e-8)
    assert summary["k"] == wanted["k"]["cumulative_95"]
    notes = " ".join(summary["notes"])
    assert ("PC1 is only worst area and mean area" in notes) == (name == "breast_cancer")
    assert ("more columns than rows" in notes) == (name == "gasoline")


def test_track_records_rank_by_their_declared_direction(table):
    summary = run(table("trackrecord2005-men"), lower_is_better=["all"])
    assert output(summary, "ranking.csv")["id"].tolist() == expected("trackrecord2005-men")["ranking"]["best_first"]
    assert output(summary, "ranking.csv").set_index("id")["rank"]["Korea,South"] == 33


def test_with_no_direction_the_first_is_highest_and_not_best(table):
    summary = run(table("trackrecord2005-men"))
    ranks = output(summary, "ranking.csv").set_index("id")["rank"]
    assert (ranks["CookIslands"], ranks["Korea,South"]) == (1, 22)
    assert "highest, not best" in summary["headline"]["ranking"][0]


def test_heptathlon_ranking_follows_the_official_score(table, reference):
    import pandas as pd

    summary = run(table("heptathlon"), exclude=["score"], lower_is_better=["hurdles", "run200m", "run800m"])
    ranking = output(summary, "ranking.csv").set_index("athlete")
    assert ranking.index[0].startswith("Joyner-Kersee")
    official = pd.read_csv(reference / "heptathlon.csv", index_col="athlete")["score"]
    assert ranking["score"].corr(official) == pytest.approx(0.9911, abs=1e-4)
    assert summary["ranking"]["higher_is_better"] == ["highjump", "shot", "longjump", "javelin"]


@pytest.mark.parametrize("solution", range(3))
def test_decathlon_ranks_karpov_first_and_varimax_matches_r(solution, table):
    wanted = expected("decathlon")["varimax"]["solutions"][solution]
    times = ["100m", "400m", "110m.hurdle", "1500m"]
    summary = run(
        table("decathlon"), exclude=TABLES["decathlon"], lower_is_better=times, k=wanted["k"], rotate="varimax"
    )
    assert summary["ranking"]["top"][0]["id"] == "Karpov"
    rotated = output(summary, "rotated_loadings.csv").iloc[:, 1:].to_numpy()
    signs = np.sign((rotated * wanted["loadings"]).sum(0))
    np.testing.assert_allclose(rotated * signs, wanted["loadings"], atol=1e-6)
    scores = output(summary, "scores.parquet").filter(regex=r"^RC\d")
    np.testing.assert_allclose(scores.cov(), np.eye(wanted["k"]), atol=1e-9)

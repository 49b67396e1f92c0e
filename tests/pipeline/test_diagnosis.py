"""Is this component real? And do the tests for k see through serial dependence?"""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine

from eigenline import AutoPCA, analyze
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fit.diagnosis import diagnose
from eigenline.schemas.settings import Settings
from tests.support import SHARED, factor_table


def found_in(table, **settings):
    analysis = Analysis(table if isinstance(table, pd.DataFrame) else [str(table)], Settings(**settings))
    found = diagnose(analysis.model, analysis.checked.stats.sample)
    return found and (found.cause, found.remedy)


def dated(values):
    return pd.DataFrame(values).add_prefix("x").assign(day=pd.date_range("2020-01-01", periods=len(values)))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("tables/yields.csv", ("time", "diff")),
        ("tables/purchases.parquet", ("total", "counts")),
        ("tables/customers.csv", ("skew", "log")),
        ("tables/glass.parquet", ("group", "robust")),
        ("tables/spi.csv", None),
        ("reference/decathlon.csv", None),
        ("reference/usarrests.csv", None),
    ],
)
def test_real_tables(real_tables, name, wanted):
    assert found_in(SHARED / name, k=2) == wanted


def test_kinds_of_row_and_ratings_that_add_up_are_no_artefacts():
    rng = np.random.default_rng(0)
    symptoms = pd.DataFrame((rng.normal(size=(500, 1)) + rng.normal(size=(500, 9))).round().clip(0, 3)).add_prefix("q")
    for table in (load_wine(as_frame=True).data, load_iris(as_frame=True).data, symptoms):
        assert found_in(table, k=2) is None


def test_prices_get_returns_and_the_answer_opens_with_that():
    table = dated(np.exp(np.random.default_rng(0).normal(0.004, 0.02, (400, 8)).cumsum(0)))
    result = analyze(table)
    summary = result.summary
    assert summary["answer"][0] == summary["opening"][0] == repr(result).splitlines()[0]
    assert summary["answer"][0].startswith("PC1 is mostly the passing of time")
    assert summary["answer"][1].startswith("Pass --transform return")
    assert result.report.index("mostly the passing of time") < result.report.index("share no pattern")
    assert summary["k_by_rule"]["auto"] == 0 < summary["k"] < 8
    assert any("no shared structure that columns drifting" in note for note in summary["notes"])
    assert "The scores over time" in result.report


def test_a_remedy_is_named_only_if_it_cures():
    speeding = dated(np.random.default_rng(0).normal(0.5, 1, (300, 6)).cumsum(0).cumsum(0) - 50)
    assert found_in(speeding, time="day") == ("time", None)
    table = factor_table()
    table.iloc[7] += 500
    assert found_in(table) == ("few rows", "robust")


def test_counts_are_brought_to_the_median_total():
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(rng.lognormal(1, 1, (300, 1)) * rng.gamma(5, 0.2, (300, 12)))).add_prefix("x")
    totals = counts.sum(axis=1)
    wanted = np.log1p(counts.mul(totals[totals > 0].median() / totals, axis=0)).fillna(0)
    result = analyze(counts, transform="counts", k=2)
    np.testing.assert_allclose(result.spectrum["eigenvalue"], np.linalg.eigvalsh(wanted.corr())[::-1])
    np.testing.assert_allclose(result.apply(counts[:3]).scores["PC1"], result.scores["PC1"][:3])
    np.testing.assert_allclose(AutoPCA(2, preprocess="auto").fit_transform(counts), result.scores[["PC1", "PC2"]])
    logs = AutoPCA(12, preprocess="log")
    np.testing.assert_allclose(logs.inverse_transform(logs.fit_transform(counts)), counts, atol=1e-9)
    with pytest.raises(ValueError, match="X has no times"):
        AutoPCA(preprocess="diff").fit(counts)


@pytest.mark.parametrize("factors", [0, 3])
def test_random_walks_add_no_component(factors):
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        steps = rng.normal(size=(250, factors)) @ rng.normal(size=(factors, 20)) + rng.normal(0.1, 1, (250, 20))
        found.append(Analysis(dated(steps.cumsum(0)), Settings(time="day")).choice.answers)
    for rule, least in {"auto": 10, "horn": 8, "gavish_donoho": 8}.items():
        assert sum(answers[rule].k == factors for answers in found) >= least, rule


def test_ordered_columns_keep_their_order_in_the_charts():
    from eigenline.report.pages import facts, structure

    curve = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 8)).cumsum(1), columns=list("hgfedcba"))
    model = Analysis(curve, Settings(k=3)).model
    assert facts.columns(model)["names"] == list(curve)
    assert [row["x"] for row in structure.curves(model)["rows"][:8]] == list(curve)
    assert structure.curves(Analysis(factor_table(), Settings()).model) is None

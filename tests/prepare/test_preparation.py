"""Gaps, weights and transforms, against R's stored answers, scikit-learn and plain pandas."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.preprocessing import PowerTransformer

from eigenline import analyze, load
from eigenline.core import sampling
from tests.prepare.test_categories import assert_same, mixed
from tests.support import factor_table


def eigenvalues(result):
    return result.spectrum["eigenvalue"].to_numpy()


def of_correlations(table):
    return np.linalg.eigvalsh(pd.DataFrame(table).corr())[::-1]


@pytest.mark.parametrize("load_table", [load_wine, load_breast_cancer])
def test_a_fifth_of_the_cells_blanked_leaves_pc1_its_share(load_table):
    table = load_table(as_frame=True).data
    gappy = table.mask(np.random.default_rng(5).random(table.shape) < 0.2)
    whole, filled, by_mean = (
        analyze(t, fill=f).spectrum["share"][0] for t, f in ((table, "mean"), (gappy, "model"), (gappy, "mean"))
    )
    assert abs(filled - whole) < 0.015 < 0.04 < whole - by_mean


def test_no_fill_leaves_the_observed_range(real_tables):
    result = analyze(real_tables / "un98.csv", max_missing=1)
    filled, table = result._analysis.features.sample.values, pd.read_csv(real_tables / "un98.csv").iloc[:, 2:]
    assert ((filled >= table.min().to_numpy()) & (filled <= table.max().to_numpy())).all()


def test_a_gap_is_counted_once_with_lags():
    table = factor_table(100, 3).assign(t=np.arange(100) * 1.5)
    table.loc[[10, 50], "x0"] = np.nan
    result = analyze(table, time="t", lags=2)
    assert (
        result.scores["filled_cells"].sum()
        == result.ranking["filled_cells"].sum()
        == result.summary["filled"]["x0"]
        == 2
    )


def test_weights_match_factominer(real_tables):
    wanted = json.loads((real_tables / "expected" / "apistrat.json").read_text())["weighted"]
    result = analyze(real_tables / "apistrat.csv", id="snum", weight="pw", k=5)
    np.testing.assert_allclose(eigenvalues(result), wanted["eigenvalues"], atol=1e-6)
    assert_same(result.scores.filter(regex=r"^PC\d") * np.sqrt(200 / 199), wanted["scores"])
    assert_same(result.table("column_quality").filter(like="correlation"), wanted["correlations"])
    np.testing.assert_allclose(result.table("row_quality").filter(like="contribution").sum(), 100)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.floats(1e-6, 1e6), st.booleans())
def test_a_weight_counts_as_that_many_rows(seed, unit, gaps):
    rng, table = np.random.default_rng(seed), mixed(120, seed)
    table["x0"], times = table["x0"].mask(gaps & (rng.random(120) < 0.1)), rng.integers(1, 4, 120)
    repeated = analyze(table.loc[table.index.repeat(times)].reset_index(drop=True), categories="none", fill="mean")
    weighted = analyze(table.assign(w=times * unit), weight="w", categories="none", fill="mean")
    np.testing.assert_allclose(eigenvalues(weighted), eigenvalues(repeated), atol=1e-9)


@pytest.mark.parametrize(
    ("weights", "message"), [([1, -2, 1], "row 2, column 'w'"), ([1, None, 1], "row 2"), ([0] * 3, "the weight 0")]
)
def test_a_bad_weight_is_named(weights, message):
    with pytest.raises(ValueError, match=message):
        eigenvalues(analyze(factor_table(3, 2).assign(w=weights), weight="w"))


SKEWED = np.exp(factor_table(150, 5)).assign(x4=lambda table: table["x4"] - 2)
BENDS = [*SKEWED.iloc[:, :4].quantile(0.05, interpolation="lower"), SKEWED["x4"].abs().mean()]
BY_HAND = {
    "log": np.log(SKEWED.iloc[:, :4]).assign(x4=np.arcsinh(SKEWED["x4"] / SKEWED["x4"].abs().mean())),
    "rank": SKEWED.rank(),
    "power": PowerTransformer().fit_transform(SKEWED / BENDS),
    "snv": SKEWED.sub(SKEWED.mean(axis=1), axis=0).div(SKEWED.std(axis=1), axis=0),
    "x1=log": SKEWED.assign(x1=np.log(SKEWED["x1"])),
}


@pytest.mark.parametrize("transform", BY_HAND)
def test_a_transform_is_what_one_would_do_by_hand_and_is_saved(transform, tmp_path):
    from eigenline.formats.model import read_model, write_model
    from eigenline.pipeline.score.applying import transform as scores_of

    result = analyze(SKEWED, transform=transform, k=2)
    np.testing.assert_allclose(
        eigenvalues(result), of_correlations(BY_HAND[transform]), atol=1e-3 if transform == "power" else 1e-6
    )
    write_model(result._model[0], tmp_path)
    np.testing.assert_allclose(scores_of(read_model(tmp_path), SKEWED[:7]), result.scores[["PC1", "PC2"]][:7])


def test_logged_forbes_matches_r_and_the_plain_run_names_its_giants(real_tables):
    wanted, table = (
        json.loads((real_tables / "expected" / "forbes2000.json").read_text()),
        pd.read_csv(real_tables / "forbes2000.csv"),
    )
    whole = table.dropna().reset_index(drop=True)
    # R's answer takes asinh of the profits in billions, and `log` in a unit of their own.
    np.testing.assert_allclose(eigenvalues(analyze(whole, transform="log")), wanted["logged"]["eigenvalues"], atol=0.02)
    logged = analyze(whole.assign(profits=np.arcsinh(whole.profits)), transform=["log", "profits=none"])
    np.testing.assert_allclose(eigenvalues(logged), wanted["logged"]["eigenvalues"], atol=1e-6)
    assert logged.ranking["name"][:10].tolist() == wanted["logged"]["top10_pc1"]
    assert "led by ExxonMobil, Citigroup" in analyze(table).summary["answer"][0]
    assert logged.summary["artefact"] is None


def test_on_a_bearing_359_is_next_to_0_and_the_way_back_is_in_own_units(tmp_path):
    rng = np.random.default_rng(0)
    angle = rng.normal(0, 30, 300)
    table = pd.DataFrame(
        {
            "wind direction": angle % 360,
            "rain": np.exp(angle / 30 + rng.normal(size=300)),
            "length": rng.uniform(0, 360, 300),
        }
    )
    result = analyze(table, transform="rain=log", k=4)
    assert result.summary["transforms"] == {"wind direction": "circle", "rain": "log"}
    turned = table.assign(**{"wind direction": (angle + 130) % 360})
    np.testing.assert_allclose(
        eigenvalues(analyze(turned, transform=["rain=log", "wind direction=circle"])), eigenvalues(result)
    )
    north = result.apply(table.iloc[[0, 0]].assign(**{"wind direction": [359.9, 0.0]})).scores["PC1"]
    assert np.ptp(north) < 0.01
    result.apply(table, reconstruct=True, out=tmp_path / "out")
    np.testing.assert_allclose(
        pd.read_parquet(tmp_path / "out" / "reconstruction.parquet")[list(table)], table, atol=1e-6
    )
    assert load(tmp_path / "out").summary["rows"] == 300


def test_streaming_past_the_sample_gives_what_memory_gives(monkeypatch, save):
    table = mixed(9000).assign(w=np.random.default_rng(0).uniform(1, 9, 9000), x1=lambda table: np.exp(table["x1"]))
    table = table.assign(x0=table["x0"].mask(table.index % 7 == 0))
    options = {"weight": "w", "categories": "all", "transform": "x1=log"}
    whole = eigenvalues(analyze(table, **options))
    monkeypatch.setattr(sampling, "_ROWS", 2000)
    folder = [save(table[start : start + 3000], f"{start}.csv") for start in (0, 3000, 6000)]
    np.testing.assert_allclose(eigenvalues(analyze(folder, **options)), whole, atol=0.01)


def test_a_gap_among_counts_leaves_the_rest_of_its_row_as_it_was():
    counts = pd.DataFrame(np.random.default_rng(0).poisson([500, 20, 30, 40, 10], (300, 5))).add_prefix("x")
    result = analyze(counts, transform="counts", k=2)
    scores = result.apply(counts[:50].assign(x0=np.nan)).scores
    assert scores.PC1.abs().max() < result.scores.PC1.abs().max()

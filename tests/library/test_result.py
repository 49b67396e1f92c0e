"""`analyze`, `load` and `Result`, and that every way in gives the same answer."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eigenline import AutoPCA, analyze, load
from tests.support import ROOT, clean_environment, factor_table, output


def components(scores):
    return scores.filter(regex=r"^PC\d").to_numpy()


@settings(max_examples=4)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.05, 0.15]), st.booleans())
def test_every_way_in_gives_the_same_k_and_scores(run, apply, tmp_path_factory, seed, gaps, with_target):
    import mlflow

    from eigenline.tracking.tracker import ON_DEMAND, Tracker

    rng = np.random.default_rng(seed)
    clean = factor_table(rng.integers(60, 200), rng.integers(4, 12), rng.integers(1, 4), seed)
    table = clean.mask(rng.random(clean.shape) < gaps).mask(rng.random(clean.shape) < gaps / 2, -999)
    y = np.where(clean["x0"] + clean["x1"] + rng.normal(size=len(clean)) > 0, "up", "down") if with_target else None
    whole, options = table.assign(y=y).dropna(axis=1, how="all"), {"missing": ["-999"], "target": "y" * with_target}
    whole.to_csv(path := tmp_path_factory.mktemp("ways") / "table.csv", index=False)

    summary, result, estimator = run(path, **options), analyze(whole, **options), AutoPCA(missing=[-999]).fit(table, y)
    mlflow.set_tracking_uri(Tracker(ON_DEMAND).uri)
    try:
        served = mlflow.pyfunc.load_model(f"runs:/{summary['mlflow_run_id']}/model").predict(table)
    finally:
        mlflow.set_tracking_uri(None)
    applied = output(apply(summary, path), "scores.parquet")
    assert summary["k"] == result.summary["k"] == estimator.n_components_
    for scores in (*map(components, (result.scores, applied, served)), estimator.transform(table)):
        np.testing.assert_allclose(scores, components(output(summary, "scores.parquet")), atol=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.1]), st.sampled_from(["none", "classes", "numbers"]))
def test_the_library_the_model_and_the_estimator_agree(seed, gaps, target):
    """The same without the servers, and so on many more tables."""
    from eigenline.pipeline.score.applying import transform

    rng = np.random.default_rng(seed)
    clean = factor_table(rng.integers(30, 120), rng.integers(3, 10), rng.integers(1, 4), seed)
    table = clean.mask(rng.random(clean.shape) < gaps).mask(rng.random(clean.shape) < gaps / 2, -999)
    signal = clean["x0"] + rng.normal(size=len(clean))
    y = {"none": None, "classes": (signal > signal.median()).astype(int), "numbers": signal}[target]
    result = analyze(table if y is None else table.assign(y=y), missing=-999, target=None if y is None else "y")
    others = result.apply(table).scores, transform(result._model[0], table)
    for scores in (*map(components, others), AutoPCA(missing=[-999]).fit_transform(table, y)):
        np.testing.assert_allclose(scores, components(result.scores), atol=1e-6)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([[], ["power"]]))
def test_the_library_and_the_model_agree_on_categories_with_gaps(seed, transform):
    from eigenline.pipeline.score import applying

    rng, numbers = np.random.default_rng(seed), factor_table(200, 4, seed=seed)
    table = numbers.assign(kind=pd.qcut(numbers["x0"] + rng.normal(size=200) / 3, 4, list("abcd")).astype(str))
    table = table.mask(rng.random(table.shape) < 0.2)
    result = analyze(table, categories="all", k=2, transform=transform)
    served = applying.transform(result._model[0], table)
    np.testing.assert_allclose(components(served), components(result.scores), atol=1e-9)
    assert result.ranking["score"].is_monotonic_decreasing


def test_ids_that_look_like_numbers_load_as_text_when_the_first_has_none(tmp_path):
    table = factor_table(40).assign(code=[f"00{number}" for number in range(40)])
    table.loc[analyze(table, id="code").scores["rank"].idxmin(), "code"] = None
    (result := analyze(table, id="code")).save(tmp_path / "out")
    assert load(tmp_path / "out").ranking["code"][1:].tolist() == result.ranking["code"][1:].tolist()


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from([150, 900, 25_000]), st.sampled_from([None, "y"]))
def test_shuffling_the_rows_changes_nothing(seed, rows, target):
    rng = np.random.default_rng(seed)
    table = np.exp(factor_table(rows, 5, seed=seed) / 2).sort_values("x0", ignore_index=True)
    table = table.mask(rng.random(table.shape) < 0.02).assign(y=np.arange(rows) / rows + rng.normal(size=rows))
    first, second = (analyze(each, target=target) for each in (table, table.sample(frac=1, random_state=0)))
    np.testing.assert_allclose(first.spectrum["eigenvalue"], second.spectrum["eigenvalue"], rtol=1e-7)
    kept = [name for name in first.scores if name in ("flagged", "rank") or name.startswith("PC")]
    pd.testing.assert_frame_equal(first.scores[kept], second.scores[kept].sort_index(), atol=1e-6)


def test_any_kind_of_table_gives_the_same_and_a_frame_keeps_its_index(save):
    import polars as pl

    table = factor_table(50).assign(name=[f"n{n}" for n in range(50)])
    wanted = analyze(save(table, "table.parquet")).scores
    for other in (table, pa.table(table), pl.from_pandas(table)):
        pd.testing.assert_frame_equal(analyze(other).scores, wanted)
    named = analyze(table.set_index("name"))
    pd.testing.assert_frame_equal(named.scores, wanted.set_index("name"))
    assert named.ranking["name"][0] == wanted.set_index("name")["rank"].idxmin()
    assert analyze(table[table["x0"] > 0]).scores.index.equals(table.index[table["x0"] > 0])


def test_a_saved_result_is_the_folder_of_a_run_and_loads_whole(run, save, tmp_path):
    table = factor_table(60).assign(code=["007", "7", "=1+1", "NA", *(f"c{n}" for n in range(56))])
    result, theirs = analyze(path := save(table, "table.parquet"), id="code"), run(path, id="code")
    result.save(tmp_path / "out")
    again = load(tmp_path / "out")
    assert again.summary == result.summary == json.loads((tmp_path / "out" / "summary.json").read_text())
    assert (again.summary["files"], again.summary.keys()) == (theirs["files"], theirs.keys())
    for part in ("scores", "loadings", "spectrum", "ranking"):
        pd.testing.assert_frame_equal(getattr(again, part), getattr(result, part), check_dtype=False)
    pd.testing.assert_frame_equal(again.apply(table).scores, result.scores)
    again.save(tmp_path / "copy")
    assert load(tmp_path / "copy").report == result.report
    with pytest.raises(ValueError, match="is an input"):
        result.save(tmp_path)
    with pytest.raises(ValueError, match="not part of an Eigenline result"):
        result.save(save("mine", "notes/notes.txt").parent)


def test_a_result_of_format_1_loads_and_applies():
    stored = load(ROOT / "tests" / "formats" / "1" / "result")
    again = stored.apply(ROOT / "tests" / "formats" / "1" / "inbox" / "1.csv")
    pd.testing.assert_frame_equal(again.scores[list(stored.scores)], stored.scores, atol=1e-9)


def test_it_needs_no_server_writes_nothing_and_works_out_only_what_is_asked(tmp_path):
    script = (
        "import sys, numpy, eigenline\n"
        "result = eigenline.analyze(numpy.random.default_rng(0).normal(size=(99, 4)))\n"
        "assert 'spectrum' not in vars(result._analysis.fit)\n"
        "assert len(result.scores) == 99 and not {'ranking', 'monitoring'} & set(vars(result._analysis))\n"
        "assert result._repr_html_().startswith('<iframe sandbox')\n"
        "assert not {'prefect', 'mlflow', 'dask'} & set(sys.modules)"
    )
    environment = clean_environment(EIGENLINE_HOME=tmp_path / "home", PYTHONPATH=ROOT)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert list(tmp_path.iterdir()) == []


def test_the_report_draws_in_a_notebook(browser):
    shown = analyze(factor_table(40))._repr_html_()

    def script(page):
        page.set_content(shown)
        page.frame_locator("iframe").locator("body[data-drawn]").wait_for()
        assert page.frame_locator("iframe").locator("[data-chart] svg").count() > 3

    browser(script)


def test_later_edits_of_the_frame_do_not_reach_the_result():
    table = factor_table(40)
    wanted, result = analyze(table.copy()).scores, analyze(table)
    table.iloc[:20] = 0.0
    pd.testing.assert_frame_equal(result.scores, wanted)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (factor_table(9), {"taget": "x0"}, "taget: no such setting"),
        (factor_table(9), {"target": "x9"}, "no column 'x9'"),
        (factor_table(9).assign(x1=[1, 2, np.inf, *range(6)]), {}, "row 3, column 'x1': 'inf' is not a finite number"),
        (factor_table(9).assign(x1=[1.5, "oops", *range(7)]), {}, "row 2, column 'x1': 'oops' is not a number"),
        (factor_table(9)[:0], {}, "no rows"),
        (7, {}, "this is a int"),
    ],
)
def test_bad_input_is_named_at_once(table, options, message):
    with pytest.raises(ValueError, match=message):
        analyze(table, **options)


def test_new_rows_as_people_have_them():
    table = factor_table(300, 4).assign(plan=np.tile(["monthly", "yearly", "trial"], 100))
    table["left"] = np.where(table["x0"] > 0, "Yes", "No")
    fitted = analyze(table, target="left")
    whole = fitted.apply(table.assign(left=(table["left"] == "Yes").astype(int)))
    assert whole.summary["prediction"]["scores"]["accuracy"] > 0.8
    for row in (table.iloc[5], table.iloc[5].to_dict()):
        np.testing.assert_allclose(components(fitted.apply(row).scores), components(whole.scores)[5:6])
    renamed = fitted.apply(table.replace("monthly", "month to month")).summary
    assert (renamed["status"], renamed["alarm_columns"][0]) == ("alarm", "plan")
    assert renamed["verdict"].startswith("plan with new levels in 33% of the rows")


def test_settings_as_people_write_them():
    table = factor_table(90, 4).abs().assign(cylinders=np.tile(["4", "6", "8", "4", "6", "rotary"], 15))
    summary = analyze(table, transform={"x0": "log"}, order={"cylinders": ["rotary", 4, 6, 8]}).summary
    assert (summary["transforms"], list(summary["ordered"])) == ({"x0": "log"}, ["cylinders"])
    with pytest.raises(ValueError, match=r"(?s)from 2 to 99.*the nearest is weight"):
        analyze(table, segments=1, weights="x0")

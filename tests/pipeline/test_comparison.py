from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression

from eigenline.core.cross_validation.folds import each_fold_once
from eigenline.core.cross_validation.learners import Linear
from eigenline.core.cross_validation.target import Target
from eigenline.core.reducers import REDUCERS
from eigenline.core.reducers.base import Budget
from eigenline.core.reducers.trial import CvData, study_reducer
from eigenline.core.rules import parse_request
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.predict import comparison
from eigenline.pipeline.predict.prediction import Question, make_folds
from eigenline.schemas.settings import Comparing, Settings
from tests.support import expected, factor_table, output

SELECTIONS = ["information-gain", "stepwise", "lasso", "genetic"]


@pytest.fixture
def cv_data(save):
    def cv_data(table, methods, seconds=60, **options):
        analysis = Analysis([str(save(table))], settings := Settings(**options), key="")
        problem = make_folds(analysis.checked.stats, preparation := analysis.preparation, Question.of(settings))
        limits = comparison.limits_for(problem, parse_request(settings.k))
        assert not any(comparison.why_not(method, problem, preparation.scaling) for method in methods)
        return {
            method: comparison.evaluate_method(method, problem, limits, preparation, seconds).facts
            for method in methods
        }

    return cv_data


@pytest.mark.parametrize("scheme", ["consecutive_10", "interleaved_10"])
@pytest.mark.parametrize("standardize", [True, False])
def test_pls_matches_r(reference, scheme, standardize):
    folds, table = expected("gasoline_cv")["folds"][scheme], pd.read_csv(reference / "gasoline.csv")
    plan = each_fold_once(np.array(folds["fold_of_row"]) - 1, "given").without_inner()
    setting = CvData(
        table.filter(like="nm").to_numpy(), Target(table["octane"].to_numpy()), Linear(), plan, standardize
    )
    study, _ = study_reducer(REDUCERS["pls"], setting, range(1, 16), Budget(1))
    errors = np.sqrt(-study.estimate("curve", "neg_mean_squared_error").mean)
    np.testing.assert_allclose(errors, folds[f"pls_{'' if standardize else 'un'}standardized"]["rmsep"], atol=1e-8)


def test_on_gasoline_pls_needs_fewer_components(reference, cv_data):
    found = cv_data(pd.read_csv(reference / "gasoline.csv"), ["pca", "pls", "wavelet"], target="octane")
    assert found["pls"]["k"] < found["pca"]["k"]


@pytest.mark.parametrize("classes", [False, True])
def test_the_selections_find_the_columns_that_carry_the_target(cv_data, classes):
    table, carriers = factor_table(600, 50, factors=0), ["x3", "x11", "x20", "x34", "x47"]
    signal = table[carriers].sum(axis=1) + 0.2 * np.random.default_rng(9).normal(size=600)
    for method, found in cv_data(
        table.assign(y=signal > 0 if classes else signal), SELECTIONS, target="y", max_components=10
    ).items():
        assert len(set(carriers) & set(found["columns"])) >= 4, method
        assert found["k"] <= 10


def test_with_random_labels_no_method_beats_chance(cv_data):
    table = factor_table(150, 40).assign(y=np.random.default_rng(4).permutation(["a", "b"] * 75))
    found = cv_data(table, [*SELECTIONS, "pls", "pca", "loadings"], target="y", max_components=8)
    assert max(each["nested_accuracy"] for each in found.values()) < 0.62
    assert comparison.recommend(list(found.values())) is None


def test_the_autoencoder_follows_a_curved_path(cv_data):
    rng = np.random.default_rng(0)
    along = rng.uniform(0, 1.5 * np.pi, 400)
    path = np.column_stack([np.cos(along), np.sin(along), along]) @ rng.normal(size=(3, 8))
    found = cv_data(pd.DataFrame(path + 0.02 * rng.normal(size=(400, 8))).add_prefix("x"), ["pca", "autoencoder"], k=1)
    assert found["autoencoder"]["k"] == found["pca"]["k"] == 1
    assert -found["autoencoder"]["score"] < 0.5 * -found["pca"]["score"]


def test_the_wavelet_packs_piecewise_smooth_signals(cv_data):
    rng, along = np.random.default_rng(0), np.linspace(0, 1, 100)
    waves = rng.normal(size=(200, 2)) @ [np.sin(2 * np.pi * along), along]
    signals = (
        waves + rng.normal(size=(200, 1)) * (along > rng.uniform(size=(200, 1))) + 0.02 * rng.normal(size=(200, 100))
    )
    found = cv_data(pd.DataFrame(signals).add_prefix("t"), ["wavelet"], k=12)["wavelet"]
    assert (np.diff(found["curve"]) > 0).all()
    assert -found["score"] < 0.3 * -found["dummy_score"]


def test_a_slow_method_says_when_its_time_ran_out(cv_data):
    table = factor_table().assign(y=lambda table: table["x0"])
    assert cv_data(table, ["genetic"], seconds=1e-6, target="y")["genetic"]["budget_reached"]
    assert not cv_data(table, ["genetic"], target="y")["genetic"]["budget_reached"]


def test_the_flow_writes_each_reduced_table_and_a_child_run(flows, save):
    from eigenline.tracking.tracker import ON_DEMAND, Tracker

    summary = flows.compare(str(save(factor_table(80, 6))), Comparing(budget=2))
    assert {method["name"] for method in summary["methods"]} == {"pca", "loadings", "autoencoder"}
    assert summary["not_applicable"]["pls"] == "it needs a target"
    assert summary["verdict"].startswith(f"Use {summary['recommended']} with 2")
    for method in summary["methods"]:
        assert output(summary, f"reduced/{method['name']}.parquet").shape == (80, 1 + method["k"])
    tracker = Tracker(ON_DEMAND)
    children = tracker.client.search_runs(
        [tracker.experiment_id], f"tags.mlflow.parentRunId = '{summary['mlflow_run_id']}'"
    )
    assert {run.info.run_name: run.data.metrics["score"] for run in children} == {
        m["name"]: m["score"] for m in summary["methods"]
    }
    assert summary["verdict"] in Path(summary["result"], "report.html").read_text()


@pytest.mark.parametrize("method", ["pls", "lasso"])
def test_another_method_in_pcas_place(run, apply, save, method):
    table = factor_table(factors=5)
    target = table["x2"] - table["x5"] + 0.1 * np.random.default_rng(8).normal(size=200)
    summary = run(save(table.assign(y=target)), target="y", method=method)
    scores = output(apply(summary, save(table)), "scores.parquet")[summary["outputs"]]
    pd.testing.assert_frame_equal(scores, output(summary, "scores.parquet")[summary["outputs"]])
    if method == "lasso":
        assert {"x2", "x5"} <= set(scores)
        pd.testing.assert_frame_equal(scores, table[list(scores)])
    else:
        peer = PLSRegression(summary["k"]).fit(table, target).transform(table)
        np.testing.assert_allclose(scores * np.sign((scores * peer).sum()), peer, atol=1e-8)


def test_a_chosen_column_named_like_a_statistic_is_found_by_outputs(run, save):
    table = factor_table(80, 4, factors=0).set_axis(["T1", "T2", "T3", "T4"], axis=1)
    summary = run(save(table.assign(y=table["T2"] * 2 + 0.01 * np.arange(80))), target="y", method="stepwise")
    np.testing.assert_allclose(output(summary, "scores.parquet")[summary["outputs"][0]], table["T2"])

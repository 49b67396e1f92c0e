import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eigenline
from eigenline.core import sampling
from eigenline.core.cross_validation.study import Estimate
from eigenline.formats.model import read_model, write_model
from eigenline.pipeline.analysis import Analysis
from eigenline.report.summary import of_analysis
from eigenline.schemas.settings import Settings
from eigenline.tracking import metrics as tracked
from eigenline.tracking import pyfunc
from tests.support import ROOT, factor_table

LOGISTIC = LogisticRegression(tol=1e-10, max_iter=999)


def labelled(classes=None, rows=240):
    """A table whose ``y`` is a number, or one of these classes."""
    table = factor_table(rows, 6)
    y = table["x0"] / table["x0"].std() + np.random.default_rng(1).normal(size=rows) / 2
    return table.assign(y=y if classes is None else np.array(classes)[pd.qcut(y, len(classes), labels=False)])


def components(result):
    return result.scores[result.summary["outputs"]].to_numpy()


def fitted(table, **options):
    return Analysis(table, Settings(target="y", **options), key="")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("classes", "model", "peer"),
    [
        (None, "", LinearRegression()),
        (["no", "yes"], "", LOGISTIC),
        (["a", "b", "c"], "", LOGISTIC),
        (["a", "b", "c"], "lda", LinearDiscriminantAnalysis()),
    ],
)
def test_predictions_are_scikit_learns_on_the_kept_components(classes, model, peer, weighted):
    table, counts = labelled(classes), np.random.default_rng(2).integers(4, size=240) if weighted else np.ones(240, int)
    options = {"weight": "w"} if weighted else {}
    result = eigenline.analyze(table.assign(w=counts), target="y", model=model, **options)
    scores, rows = components(result), np.repeat(np.arange(240), counts)
    share = {"sample_weight": np.full(len(rows), 1 / counts[counts > 0].mean())} if peer is LOGISTIC else {}
    peer.fit(scores[rows], table["y"].iloc[rows], **share)
    if classes:
        np.testing.assert_allclose(result.scores.filter(regex="^p_"), peer.predict_proba(scores), atol=2e-3)
        assert (result.scores["prediction"] == peer.predict(scores)).mean() > 0.99
    else:
        np.testing.assert_allclose(result.scores["prediction"], peer.predict(scores), atol=1e-9)
    assert "in-sample" in " ".join(result.summary["headline"]["target"])


@pytest.mark.parametrize(
    "options", [{"method": "pls"}, {"method": "lasso"}, {"rotate": "varimax", "k": 2}], ids=lambda own: str(own)
)
def test_the_learner_is_fitted_on_the_outputs_that_are_kept(options):
    table = labelled()
    result = eigenline.analyze(table * [1, 10, 100, 1, 1, 1, 1] + 5, target="y", **options)
    scores = components(result)[:, : result.summary["k"]]
    peer = LinearRegression().fit(scores, table["y"] + 5)
    np.testing.assert_allclose(result.scores["prediction"], peer.predict(scores), atol=1e-8)
    study = result.summary.get("method_cv")
    expected = study["nested_r2"] if study else result.summary["cv"]["curve_r2"][1]
    assert result.summary["prediction"]["held_out"]["r2"] == expected


def test_a_regression_on_a_large_table_uses_every_row(monkeypatch):
    monkeypatch.setattr(sampling, "_ROWS_WITH_TARGET", 2000)
    table = labelled(rows=9000)
    table.loc[table["x1"] > 1, "y"] = table.loc[::7, "x2"] = np.nan
    result, known = eigenline.analyze(table, target="y", fill="mean"), table["y"].notna().to_numpy()
    peer = LinearRegression().fit(components(result)[known], table["y"][known])
    np.testing.assert_allclose(result.scores["prediction"], peer.predict(components(result)), atol=1e-9)
    assert result.summary["prediction"]["fitted_rows"] == known.sum()


@pytest.mark.parametrize(
    ("classes", "options", "kind"),
    [
        ([2, 10, 1], {}, "long"),
        ([2, 10, 1], {"task": "classification"}, "long"),
        ([0.5, 1.5], {}, "double"),
        ([False, True], {}, "boolean"),
        (["007", "008"], {"task": "classification"}, "string"),
        (["très bien", "so, so"], {}, "string"),
        (None, {}, "double"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*input example")
def test_classes_come_back_as_they_were_written(classes, options, kind, tmp_path):
    table = labelled(classes)
    result = eigenline.analyze(table, target="y", **options)
    names = ["prediction", *(f"p_{label}" for label in classes or ())]
    assert result.scores["prediction"].dtype == table["y"].dtype
    applied = result.apply(table)
    if classes:
        agreeing = (result.scores["prediction"] == table["y"]).mean()
        assert applied.summary["prediction"]["scores"]["accuracy"] == pytest.approx(agreeing)
        assert agreeing > 0.6
    write_model(result._model[0], tmp_path / "model")
    pyfunc.save(tmp_path / "model", tmp_path / "served")
    served = mlflow.pyfunc.load_model(str(tmp_path / "served"))
    found = served.predict(table.drop(columns="y"))
    pd.testing.assert_frame_equal(found[["PC1", *names]], result.scores[["PC1", *names]])
    outputs = served.metadata.get_output_schema()
    assert (outputs.input_names(), outputs.input_dict()["prediction"].type.name) == (list(found), kind)


def test_a_named_class_is_stored_with_no_pickle_and_predicts_alike(tmp_path):
    table = labelled(["a", "b"], 60)
    analysis = fitted(table, model="ExtraTreeClassifier", max_components=2)
    write_model(analysis.model, tmp_path)
    model, new = read_model(tmp_path), np.random.default_rng(0).normal(size=(50, analysis.model.k))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "model.npz"]
    np.testing.assert_array_equal(model.predict(new).values, analysis.model.predict(new).values)
    scores = model.scores(analysis.checked.sample)
    assert (np.array(["a", "b"])[model.predict(scores).values] == table["y"]).all(), "a tree knows its own rows"


def test_a_class_with_no_probabilities_gives_the_prediction_alone():
    result = eigenline.analyze(table := labelled(["a", "b"], 60), target="y", model="SVC", max_components=2)
    assert list(result.scores.filter(regex="^p")) == ["prediction"]
    assert set(result.apply(table).summary["prediction"]["scores"]) == {"accuracy", "balanced_accuracy"}


def test_new_rows_are_scored_exactly_over_many_pieces(tmp_path):
    table = labelled([0, 1], 900).assign(w=np.random.default_rng(0).random(900))
    result, new = eigenline.analyze(table[:300], target="y", weight="w"), table[300:].astype({"y": object})
    new.loc[::9, "y"], new.loc[500:504, "y"] = None, "other"
    paths = [tmp_path / f"{number}.csv" for number in range(3)]
    for number, path in enumerate(paths):
        new[200 * number : 200 * number + 200].to_csv(path, index=False)
    applied = result.apply(paths)
    found, rows = applied.summary["prediction"], new.join(applied.scores.set_axis(new.index)).dropna(subset="y")
    known = rows[rows["y"] != "other"].astype({"y": int})
    assert (found["rows"], found["unknown_class_rows"]) == (len(rows), 5)
    assert found["confusion"] == metrics.confusion_matrix(known["y"], known["prediction"]).tolist()
    expected = {
        "accuracy": np.average(rows["y"] == rows["prediction"], weights=rows["w"]),
        "auc": metrics.roc_auc_score(known["y"], known["p_1"], sample_weight=known["w"]),
        "neg_log_loss": -metrics.log_loss(known["y"], known["p_1"], sample_weight=known["w"]),
    }
    assert {name: found["scores"][name] for name in expected} == pytest.approx(expected, abs=1e-12)
    assert found["held_out"]["auc"] == result.summary["cv"]["nested_auc"]
    assert "a class that the model lacks" in " ".join(applied.summary["headline"]["target"])
    logged = {key: value for key, value, _ in tracked.of_run(applied.summary)}
    assert (logged["prediction_auc"], logged["held_out_auc"]) == (found["scores"]["auc"], found["held_out"]["auc"])


def test_new_numbers_are_scored_where_they_are_present():
    table = labelled(rows=400)
    table["y"] += 1e9
    result, new = eigenline.analyze(table[:200], target="y"), table[200:]
    applied = result.apply(new.assign(y=new["y"].where(new.index >= 250)))
    pair = new["y"][50:], applied.scores["prediction"][50:]
    expected = {"r2": metrics.r2_score(*pair), "neg_root_mean_squared_error": -metrics.root_mean_squared_error(*pair)}
    assert applied.summary["prediction"]["scores"] == pytest.approx(expected)
    assert "cv" not in applied.summary
    awaited = result.apply(new.assign(y=new["y"].astype(str).where(new.index < 390, "TBD")))
    assert awaited.summary["prediction"]["rows"] == 190
    for unlabelled in map(result.apply, (new.drop(columns="y"), new.assign(y=np.nan))):
        assert unlabelled.summary["prediction"]["scores"] is None
        pd.testing.assert_series_equal(unlabelled.scores["prediction"], applied.scores["prediction"])
    assert "r2" not in result.apply(new[:1]).summary["prediction"]["scores"]


@pytest.mark.parametrize(("classes", "respelled"), [([False, True], [0, 1]), ([0, 1], ["FALSE", "TRUE"]), ("ab", "AB")])
def test_a_class_that_is_spelled_otherwise_is_the_same_class(classes, respelled):
    result = eigenline.analyze(labelled(list(classes), 60), target="y")
    same, other = (result.apply(labelled(list(own), 60)).summary["prediction"] for own in (classes, respelled))
    assert other["scores"] == same["scores"]


def test_a_model_of_format_1_has_no_learner():
    applied = eigenline.load(ROOT / "tests/formats/1/result").apply(ROOT / "tests/formats/1/inbox/2.csv")
    assert "prediction" not in {*applied.summary, *applied.scores}


@pytest.mark.parametrize("scoring", ["", "roc_auc"])
def test_auc_and_the_confusion_matrix_are_of_held_out_rows(scoring):
    analysis = fitted(labelled(["no", "yes"]), scoring=scoring)
    summary, cv_data = of_analysis(analysis), analysis.choice.problem.cv_data
    values, y, folds = cv_data.values, cv_data.target.values, cv_data.plan.cell_of_row
    areas, confusion = [], 0
    for fold, k in enumerate(summary["cv"]["nested_k"]):
        peer = make_pipeline(StandardScaler(), PCA(k), LOGISTIC).fit(values[folds != fold], y[folds != fold])
        areas.append(metrics.roc_auc_score(y[folds == fold], peer.decision_function(values[folds == fold])))
        confusion += metrics.confusion_matrix(y[folds == fold], peer.predict(values[folds == fold]))
    assert summary["cv"]["model"] == "logistic regression"
    assert summary["cv"]["nested_auc"] == pytest.approx(np.mean(areas), abs=1e-3)
    assert summary["prediction"]["confusion"] == confusion.tolist()


def test_it_is_said_where_all_columns_beat_the_components():
    table = labelled().assign(y=lambda table: table["x0"] - table["x5"] + table["y"] / 9)
    said = [" ".join(of_analysis(fitted(table, max_components=k))["headline"]["target"]) for k in (2, 6)]
    assert ["All columns beat the components" in each for each in said] == [True, False]


def test_folds_of_unequal_difficulty_do_not_hide_a_sure_gain():
    difficulty, noise = np.array([[0], [8], [-8], [4], [-4]]), np.random.default_rng(0).normal(0, 0.01, (5, 4))
    assert Estimate(difficulty + noise - [40, 32, 30, 30.1]).smallest_good_enough() == 2
    assert Estimate(difficulty + noise - [40, 30.2, 30, 30.1]).smallest_good_enough() == 1, "too small to matter"
    assert Estimate(difficulty + noise - [400, 32, 30, 30.1]).smallest_good_enough() == 1, "little of the whole gain"


@pytest.mark.parametrize(
    ("name", "target", "score", "baseline", "margin"),
    [("telco", "churn", "nested_auc", 0.8453, 0.01), ("ames", "Sale_Price", "nested_r2", 0.8448, 0.02)],
)
def test_real_tables_come_close_to_one_hot_baselines(real_tables, name, target, score, baseline, margin):
    analysis = Analysis([str(real_tables / f"{name}.parquet")], Settings(target=target), key="")
    assert analysis.choice.cv[score] == pytest.approx(baseline, abs=margin)


def test_the_quicker_logistic_path_of_many_rows_is_still_scikit_learns():
    values = factor_table(32_000, 12).to_numpy()
    y, halves = values[:, 0] + np.random.default_rng(1).normal(size=32_000) > 1, PredefinedSplit(np.arange(32_000) % 2)
    curve = eigenline.AutoPCA(cv=halves).fit(values, y).cv_scores_
    for k in (1, 3, 12):
        peer = make_pipeline(StandardScaler(), PCA(k), LOGISTIC)
        expected = cross_val_score(peer, values, y, cv=halves, scoring="neg_log_loss").mean()
        assert curve[k - 1] == pytest.approx(expected, abs=1e-4)

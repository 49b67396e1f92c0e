import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

from eigenline import AutoPCA
from eigenline.core import sampling
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.predict import comparison
from eigenline.pipeline.predict.prediction import Question, make_folds
from eigenline.schemas.settings import Settings
from tests.support import factor_table


def analysis(table, **options):
    return Analysis(table, Settings(target="y", **options), key="")


def copied_rows(seed):
    """Forty rows with random labels, five times each, in any order, lot and day."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(40, 30)).round(3)).add_prefix("x").assign(y=rng.permutation(["p", "q"] * 20))
    table = pd.concat([rows] * 5).sample(frac=1, random_state=seed).reset_index(drop=True)
    return table, {"group": [f"lot {n}" for n in rng.integers(20, size=200)], "time": rng.permutation(200)}


@pytest.mark.parametrize("role", [None, "group", "time", "past the sample"])
def test_copied_rows_with_random_labels_score_chance(role, monkeypatch):
    if role == "past the sample":
        monkeypatch.setattr(sampling, "_ROWS_WITH_TARGET", 150)
        monkeypatch.setattr(sampling, "_LEAST_ROWS", 150)
    found = []
    for table, beside in map(copied_rows, range(4)):
        options = {role: "beside"} if role in beside else {}
        cv = analysis(table.assign(beside=beside[role]) if options else table, model="lda", **options).choice.cv
        assert cv["sampled"] == (role == "past the sample")
        found.append(cv["nested_accuracy"])
    assert np.mean(found) < 0.62


def test_copied_rows_help_no_other_method():
    run = analysis(copied_rows(0)[0])
    problem = make_folds(run.checked.stats, run.preparation, Question("y", model="lda"))
    entry = comparison.evaluate_method("pls", problem, comparison.limits_for(problem, "auto"), run.preparation, 10)
    assert entry.facts["nested_accuracy"] < 0.7


def left_out(table):
    return {name for name, why in analysis(table).checked.columns.excluded.items() if why == "a copy of the target"}


@pytest.mark.parametrize("seed", range(3))
def test_a_copy_of_a_number_is_left_out_and_a_strong_predictor_stays(seed):
    rng = np.random.default_rng(seed)
    y = pd.Series(np.exp(rng.normal(1.5, 0.4, 200)).round(2))
    copies = {
        "cents": y * 100,
        "reversed": 32 - 1.8 * y,
        "logged": np.log10(y),
        "logged_plus_one": np.log1p(y),
        "logged_and_rounded": np.log(y).round(1),
        "whole": y.round(),
        "inches": (y / 2.54).round(1),
        "with_gaps": y.where(rng.random(200) > 0.15),
    }
    honest = {"forecast": y + 0.02 * rng.normal(size=200), "rough": (y + 0.3 * rng.normal(size=200)).round()}
    assert left_out(factor_table().assign(y=y, **copies, **honest)) == set(copies)


def test_a_dose_that_decides_the_response_is_no_copy():
    dose = np.arange(200) % 6
    assert not left_out(factor_table().assign(dose=dose, y=dose + np.random.default_rng(0).normal(0, 0.1, 200)))


def test_a_copy_of_classes_is_left_out_and_a_strong_predictor_stays():
    rng = np.random.default_rng(0)
    code = pd.Series(np.sort(rng.integers(3, size=12_000)))
    words = code.map(dict(enumerate(["oak", "ash", "elm"])))
    copies = {"coded": 7 - code, "named": words, "with_gaps": words.where(rng.random(12_000) > 0.1)}
    honest = {"apart": code + rng.random(12_000) / 2, "nearly": words.where(rng.random(12_000) > 0.02, "oak")}
    assert left_out(factor_table(12_000).assign(y=code.map("kind {}".format), **copies, **honest)) == set(copies)


def test_the_flow_and_the_estimator_choose_alike():
    values, y = load_breast_cancer(return_X_y=True, as_frame=True)
    choice, estimator = analysis(values.assign(y=y)).choice, AutoPCA().fit(values, y)
    assert estimator.n_components_ == choice.k
    np.testing.assert_allclose(estimator.cv_scores_, choice.cv["curve"], atol=1e-5)
    assert "max_components" in AutoPCA(0.95, max_components=2).fit(values).reason_


class AsInFamd(TransformerMixin, BaseEstimator):
    def fit(self, indicators, y=None):
        self.shares_ = indicators.mean(0)
        return self

    def transform(self, indicators):
        return (indicators - self.shares_) / np.sqrt(self.shares_)


class InSmallValues(TransformerMixin, BaseEstimator):
    def fit(self, values, y=None):
        self.small_ = np.quantile(values, 0.05, method="lower")
        return self

    def transform(self, values):
        return values / self.small_


def test_the_preparation_is_refitted_in_each_fold():
    rng, table = np.random.default_rng(0), np.exp(factor_table(90, 4) / 2)
    table["kind"] = rng.choice(["oak", "ash", "elm"], 90)
    table["y"] = np.log(table["x0"]) + (table["kind"] == "oak") + rng.normal(size=90) / 3
    table.loc[rng.random(90) < 0.15, "x1"] = np.nan
    choice = analysis(table, transform=["x0=power"], fill="mean").choice
    cv_data = choice.problem.cv_data
    rows = table.set_index("y", drop=False).loc[cv_data.target.values]
    columns = make_column_transformer(
        (make_pipeline(InSmallValues(), PowerTransformer()), ["x0"]),
        (make_pipeline(SimpleImputer(), StandardScaler()), ["x1", "x2", "x3"]),
        (make_pipeline(OneHotEncoder(sparse_output=False), AsInFamd()), ["kind"]),
    )
    options = {"cv": PredefinedSplit(cv_data.plan.cell_of_row), "scoring": choice.cv["metric"]}
    for k in (1, 3, 6):
        peer = cross_val_score(make_pipeline(columns, PCA(k), LinearRegression()), rows, rows["y"], **options)
        assert choice.cv["curve"][k - 1] == pytest.approx(peer.mean(), abs=2e-5)

"""With a target, a category of many levels and an empty cell predict, and no fold learns them from its test rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from eigenline import analyze
from eigenline.core.cross_validation.target import Target
from eigenline.formats.model import read_model, write_model
from eigenline.pipeline.score.applying import transform
from eigenline.prepare.telling import Outcomes
from tests.support import factor_table


def cities(rows=2400, levels=120, effect=3.0):
    rng, table = np.random.default_rng(0), factor_table(rows, 3, 1)
    city = rng.integers(0, levels, rows)
    y = effect * rng.normal(size=levels)[city] + table.x0 + rng.normal(size=rows)
    return table.assign(city=[f"c{number}" for number in city], y=y)


def withheld(rows=800, share=0.3):
    rng, table = np.random.default_rng(0), factor_table(rows, 4, 1)
    empty = rng.random(rows) < share
    return table.assign(x0=table.x0.mask(empty), y=(rng.random(rows) < np.where(empty, 0.85, 0.08)).astype(int))


@pytest.mark.parametrize(("levels", "effect"), [(120, 3.0), (600, 1.0)])
def test_many_levels_predict_as_well_as_with_scikit_learns_target_encoder(levels, effect):
    table = cities(levels=levels, effect=effect)
    summary = analyze(table, target="y", k=4).summary
    columns = make_column_transformer((TargetEncoder(), ["city"]), remainder="passthrough")
    peer = cross_val_score(make_pipeline(columns, LinearRegression()), table.drop(columns="y"), table.y).mean()
    assert summary["features"] == ["x0", "x1", "x2", "city"]
    assert summary["cv"]["all_columns_r2"] == pytest.approx(peer, abs=0.04)


def test_copies_of_a_row_do_not_make_its_level_look_better_than_it_is():
    table = cities(900, 300, effect=0.5)
    once, counted = (analyze(table.assign(n=n), target="y", count="n", k=4).summary["cv"] for n in (1, 4))
    assert counted["all_columns_r2"] == pytest.approx(once["all_columns_r2"], abs=0.04)


def test_many_levels_tell_several_classes_apart():
    table = cities(1500, 60)
    table["y"] = np.array(["a", "b", "c", "d"])[table.city.str[1:].astype(int) % 4]
    summary = analyze(table, target="y", segments=2).summary
    assert summary["features"][3:] == [f"city (for {label})" for label in "abcd"]
    assert summary["cv"]["nested_accuracy"] > 0.99


def test_levels_and_gaps_that_predict_nothing_are_left_alone():
    table = cities(effect=0).assign(x1=lambda own: own.x1.mask(own.index % 5 == 0))
    assert analyze(table, target="y").summary["features"] == ["x0", "x1", "x2"]


@pytest.mark.parametrize("make", [cities, withheld])
def test_a_fold_learns_nothing_from_the_targets_of_its_test_rows(make):
    analysis = analyze(make(), target="y")._analysis
    rows, preparation = analysis.checked.stats.sample, analysis.preparation
    target, training = rows.beside("target").astype(float), np.arange(len(rows) // 2)
    scrambled = np.append(target[training], target[len(training) :][::-1])
    one, other = (preparation.for_fold(rows, Outcomes.of(rows, Target(y)), training) for y in (target, scrambled))
    np.testing.assert_array_equal(one.values, other.values)
    assert one.values[:, -1].std() > 0
    unrelated = preparation.for_fold(rows, Outcomes.of(rows, Target(target[::-1])), training)
    assert np.ptp(unrelated.values[:, -1]) == 0


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_an_empty_cell_predicts_even_in_a_column_that_is_mostly_empty(share):
    summary = analyze(withheld(share=share), target="y").summary
    assert summary["features"][-1] == "x0 (empty)"
    assert summary["cv"]["nested_auc"] > 0.8


def test_an_empty_cell_of_text_predicts_too():
    table = withheld().assign(x0=lambda own: own.x0.gt(0).map({True: "up", False: "down"}).where(own.x0.notna()))
    assert analyze(table, target="y").summary["cv"]["nested_auc"] > 0.8


def test_a_column_that_is_filled_in_for_one_class_alone_is_the_target_again():
    table = withheld().assign(x0=lambda own: own.x1.where(own.y == 1) ** 2)
    assert analyze(table, target="y").summary["excluded"]["x0"] == "a copy of the target"


@pytest.mark.parametrize("make", [cities, withheld])
def test_a_saved_model_predicts_single_rows_as_the_fit_did(make, tmp_path):
    table = make()
    result = analyze(table, target="y")
    write_model(result._model[0], tmp_path)
    alone = pd.concat(transform(read_model(tmp_path), table[row : row + 1]) for row in range(6))
    pd.testing.assert_frame_equal(alone, result.scores[list(alone)][:6])
    assert result.apply(table[:20].assign(city="elsewhere")).scores.prediction.notna().all()
    assert "(empty)" in result.report or "average target" in result.report


def test_numbers_that_predict_as_levels_are_named_with_the_option():
    table = cities(900, 9).assign(city=lambda own: own.city.str[1:].astype(int), stars=lambda own: own.x0.round())
    notes = analyze(table, target="y").summary["notes"]
    assert "Used as amounts, but far more telling as levels: city. If these are codes, pass --category." in notes

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA

from benchmarks.monitoring import monitor_for
from eigenline import analyze
from eigenline.core.moments import digest
from eigenline.core.orientation import match_to_reference
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose
from eigenline.formats.model import read_model
from tests.support import Plant, factor_table, output


def test_statistics_and_textbook_limits_match_an_independent_calculation(run, save):
    table = factor_table(80, 6)
    summary = run(save(table), k=2)
    scaled = ((table - table.mean()) / table.std()).to_numpy()
    pca, scores = PCA().fit(scaled), output(summary, "scores.parquet")
    variances, squares = pca.explained_variance_, pca.transform(scaled) ** 2
    np.testing.assert_allclose(scores["T2"], (squares / variances)[:, :2].sum(1), rtol=1e-9)
    np.testing.assert_allclose(
        scores["SPE"], ((scaled - scaled @ pca.components_[:2].T @ pca.components_[:2]) ** 2).sum(1), rtol=1e-9
    )
    np.testing.assert_allclose(scores["residual"], (squares / variances)[:, 2:].sum(1), rtol=1e-9)
    a, b, c = ((variances[2:] ** power).sum() for power in (1, 2, 3))
    h = 1 - 2 * a * c / (3 * b**2)
    limits = summary["monitoring"]["limits"]
    assert summary["monitoring"]["limits_from"] == "textbook"
    assert limits["T2"] == pytest.approx(2 * 81 * 79 / (80 * 78) * stats.f.ppf(0.995, 2, 78))
    assert limits["SPE"] == pytest.approx(
        a * (stats.norm.ppf(0.995) * np.sqrt(2 * b * h**2) / a + 1 + b * h * (h - 1) / a**2) ** (1 / h)
    )


def test_tennessee_eastman(run, reference):
    summary = run(reference / "tep" / "normal_1.parquet", reference / "tep" / "normal_2.parquet")
    monitor = read_model(Path(summary["result"], "model")).monitor
    flags = np.array(
        [monitor.judge(pd.read_parquet(path).to_numpy()).flagged for path in reference.glob("tep/fault_*")]
    )
    assert (len(flags), summary["monitoring"]["limits_from"]) == (21, "held-out rows")
    assert flags[:, :160].mean() <= 0.01
    assert flags[:, 160:].mean() >= 0.78


def judge(result, values):
    """Whether a batch alarms against the fitted rows alone, and the columns named."""
    summary = result.apply(values).summary
    return summary["status"] == "alarm", [int(name[1:]) for name in summary["alarm_columns"]]


@pytest.mark.parametrize(("rows", "columns", "factors"), [(40, 40, 6), (20, 40, 4), (12, 300, 0)])
def test_weak_structure_in_few_rows_does_not_cry_wolf(rows, columns, factors):
    alarmed = []
    for seed in range(2):
        nights = np.split(factor_table(6 * rows, columns, factors, seed, noise=3).to_numpy(), 6)
        monitor = analyze(nights[0])
        alarmed += [judge(monitor, night)[0] for night in nights[1:]]
    assert np.mean(alarmed) <= 0.1


@pytest.mark.parametrize("twins", [False, True])
def test_a_column_that_starts_to_repeat_another_alarms(twins):
    values = factor_table(900, 8, factors=0).to_numpy(copy=True)
    values[:, 5] = 0.9 * values[:, 2] + 0.44 * values[:, 5] if twins else values[:, 5]
    reference, unchanged, copied = np.split(values, 3)
    copied[:, 5] = copied[:, 2]
    monitor = analyze(reference)
    assert not judge(monitor, unchanged)[0]
    assert sorted(judge(monitor, copied)[1]) == [2, 5]


def test_twin_sensors_that_disagree_are_both_named(run, apply, save):
    t = np.arange(30)
    noise = 0.05 * np.random.default_rng(0).normal(size=(30, 4))
    summary = run(save(pd.DataFrame(np.column_stack([t, t, t % 5, t % 5]) + noise, columns=list("abcd"))))
    row = output(apply(summary, save("a,b,c,d\n0,29,2,2")), "scores.parquet").iloc[0]
    assert row["flagged"]
    assert sorted(row["blamed"].split(", ")) == ["a", "b"]


def test_a_rows_verdict_is_the_same_alone_and_blames_the_right_column():
    plant = Plant()
    monitor, values = monitor_for(plant.values()), plant.values()[:200]
    truth = values[:50, 4].copy()
    values[:50, 4] += 6
    values[np.random.default_rng(0).random(values.shape) < 0.05 * (np.arange(10) != 4)] = np.nan
    together, alone = monitor.judge(values), [monitor.judge(row[None]) for row in values]
    np.testing.assert_allclose(together.statistics, np.vstack([each.statistics for each in alone]), rtol=1e-9)
    assert together.blamed.tolist() == [blamed for each in alone for blamed in each.blamed.tolist()]
    assert together.flagged[:50].all()
    assert together.flagged[50:].mean() < 0.04, "a gap is no fault"
    assert (together.blamed[:50, 0] == 4).all()
    assert np.median(np.abs(together.expected[:50, 0] - truth)) < 0.6


@pytest.mark.parametrize("outliers", [1, 12, 60])
def test_gross_outliers_do_not_hide_themselves(outliers):
    plant = Plant()
    values = plant.values()
    values[100 : 100 + outliers, 3] += 1000
    monitor = monitor_for(values)
    assert monitor.judge(values).flagged[100 : 100 + outliers].all()
    later = plant.with_fault("shifted", 3)
    assert monitor.judge(later).flagged.mean() > 0.85 * monitor_for(plant.values()).judge(later).flagged.mean() > 0.4
    assert monitor.judge(plant.values()).flagged.mean() < 0.03


def test_a_rare_event_is_not_flagged_and_hides_no_fault():
    plant = Plant(rare=0.01)
    monitor, values = monitor_for(plant.values()), plant.values()
    values[:20, -1], values[20:40, 0], values[40, -1] = 1, values[20:40, 0] + 4, 7
    flagged = monitor.judge(values).flagged
    assert flagged[:20].sum() <= 1
    assert flagged[20:41].all()


@pytest.mark.parametrize("rows", [40, 400])
def test_no_residual_space_and_dependent_columns(run, apply, save, rows):
    table = factor_table(rows, 3, factors=0)
    whole = output(run(save(table), k=3), "scores.parquet")
    assert (whole["SPE"] == 0).all()
    assert whole["flagged"].mean() <= 0.03
    table["total"] = table.sum(axis=1)
    summary = run(save(table), k=3)
    table.loc[0, "total"] += 0.1
    scores = output(apply(summary, save(table)), "scores.parquet")
    assert np.isfinite(scores[["T2", "SPE", "residual"]]).all().all()
    assert scores["flagged"][0]
    assert scores["flagged"][1:].mean() <= 0.03


@pytest.mark.parametrize(
    ("time", "told"), [("when", "1 row, 11:40, s01 low"), ("", "row 701 (2026-03-01 11:40:00), s01 low")]
)
def test_one_wild_cell_is_told_and_not_the_chance_flags_around_it(run, apply, save, time, told):
    plant = Plant(rows=1440)
    clock = {"when": pd.date_range("2026-03-01", periods=plant.rows, freq="min")}
    summary, night = run(save(plant.night().assign(**clock)), time=time), plant.night().assign(**clock)
    night.loc[700, "s01"] = -9000
    applied = apply(summary, save(night))
    assert (applied["verdict"], applied["drift"]["columns"]) == (f"{told}; structure unchanged", ["s01"])


@pytest.mark.parametrize("lags", [0, 2])
def test_an_episode_is_told_in_one_sentence(run, apply, save, lags):
    plant = Plant(serial=0.9)
    clock = {"when": pd.date_range("2026-03-01", periods=plant.rows, freq="min")}
    summary = run(save(plant.night().assign(**clock)), time="when", lags=lags)
    night = plant.night().assign(**clock)
    night.loc[100:119, "s09"] += 8
    applied = apply(summary, save(night if lags else night.sample(frac=1, random_state=0)))
    assert (
        applied["verdict"] == f"{20 + lags} rows, 01:40-{'02:01' if lags else '01:59'}, s09 high; structure unchanged"
    )
    assert (applied["status"], applied["drift"]["columns"]) == ("alarm", ["s09"])


def test_a_frozen_logger_an_outage_and_two_faults_are_each_called_by_name(run, apply, save):
    plant = Plant(rows=288, serial=0.5)
    clock = {"when": pd.date_range("2026-03-01", periods=plant.rows, freq="5min")}
    summary = run(save(plant.night().assign(**clock)), time="when")
    frozen, gappy, twice = (plant.night() for _ in range(3))
    frozen[216:] = frozen.iloc[216].to_numpy()
    gappy.loc[:114, "s01"], gappy.loc[:114, "s02"] = np.nan, gappy["s02"][:115] - 8
    twice.loc[12:35, "s03"] -= 7
    twice.loc[120:125, "s05"] += 14
    frozen, gappy, twice = (apply(summary, save(night.assign(**clock))) for night in (frozen, gappy, twice))
    assert "stuck for 25% of the rows" in frozen["verdict"]
    assert frozen["drift"]["stuck"] == plant.names
    assert ("s01 missing in 40% of the rows" in gappy["verdict"], gappy["drift"]["columns"]) == (True, ["s01", "s02"])
    assert {"24 rows, 01:00-02:55, s03 low", "6 rows, 10:00-10:25, s05 high"} <= set(twice["verdict"].split("; "))


def test_sorting_a_table_makes_no_column_stuck():
    plant = Plant(rows=200)
    reference, tonight = (np.maximum(plant.values(), -1) for _ in range(2))
    assert not judge(analyze(reference), tonight[np.argsort(tonight[:, 0])])[0]


def test_a_pump_that_is_off_every_evening_is_not_stuck(run, apply, save):
    plant = Plant(rows=8640)
    first, second = plant.night(), plant.night()
    first.loc[6480:, "s00"] = second.loc[6480:, "s00"] = 0
    assert apply(run(save(first)), save(second))["drift"]["stuck"] == []


def test_a_change_too_small_to_matter_is_no_alarm(run, apply, save):
    plant = Plant(rows=60_000)
    summary = run(save(plant.night(), "first.parquet"))
    assert apply(summary, save(plant.night() * 1.03 + 0.05, "second.parquet"))["status"] == "ok"


def test_near_tied_components_neither_flip_nor_swap():
    rng = np.random.default_rng(0)

    def night():
        summary = digest(rng.normal(size=(400, 2))[:, [0, 0, 0, 1, 1, 1]] + 0.5 * rng.normal(size=(400, 6)))
        return decompose(summary, Scaling.fit(summary))

    reference, nights = night(), [night() for _ in range(100)]
    raw = [np.diag(each.loadings.T @ reference.loadings)[:2] for each in nights]
    matched = [np.diag(match_to_reference(each, reference, 2, 200)[0].T @ reference.loadings) for each in nights]
    assert np.min(np.abs(raw)) < 0.5
    assert np.min(matched) > 0.98

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import eigenline
from benchmarks import row_limits
from benchmarks.monitoring import monitor_for
from eigenline.core.moments import digest
from eigenline.core.outliers import detector as detectors
from eigenline.core.outliers import held_out
from eigenline.core.outliers.detector import SPE, Detector
from eigenline.core.outliers.series import HISTORY
from eigenline.core.outliers.tails import upper_limit
from tests.support import Plant, factor_table


def timed(table, start="2026-03-01"):
    return pd.DataFrame(table).add_prefix("s").assign(when=pd.date_range(start, periods=len(table), freq="min"))


@pytest.mark.parametrize("shape", ["lognormal", "t3", "t3 cells"])
@pytest.mark.parametrize(("rows", "most"), [(60, 0.03), (400, 0.015)])
def test_limits_hold_on_skewed_and_heavy_tailed_rows(shape, rows, most):
    assert 0.003 < row_limits.flagged_in_simulation(shape, rows, 8, range(30)) < most


@pytest.mark.parametrize("rows", [60, 400])
def test_normal_rows_keep_their_rate_and_their_power(rows):
    assert 0.005 < row_limits.flagged_in_simulation("normal", rows, 8, range(30)) < 0.015
    assert row_limits.flagged_in_simulation("normal", rows, 8, range(30), fault=5.0) > 0.94


def test_limits_hold_on_real_tables(reference):
    found = {
        name: row_limits.flagged_after_split(values[:3000], indicators, splits=2 if len(values) > 999 else 10)
        for name, values, indicators in row_limits.real_tables()
    }
    assert {name: share for name, share in found.items() if share > 0.025} == {}
    assert 0.005 < np.mean(list(found.values())) < 0.015


@pytest.mark.parametrize("tail", [stats.chi2(4), stats.lognorm(1), stats.f(4, 3)])
def test_an_upper_limit_is_passed_about_as_often_as_asked(tail):
    passed = [tail.sf(upper_limit(tail.rvs(300, random_state=seed), 0.01, 4)) for seed in range(100)]
    assert 0.005 < np.mean(passed) < 0.012


def test_leverage_gives_the_distance_that_a_refit_would():
    values = factor_table(40, 5).to_numpy()
    held = held_out.one_by_one(Detector.fit(digest(values), True, 2), values)
    for row, (t2, _, residual) in enumerate(held):
        others = np.delete(values, row, 0)
        away = values[row] - others.mean(0)
        assert t2 + residual == pytest.approx(away @ np.linalg.solve(np.cov(others.T), away) * 39**2 / (40 * 38))


def test_a_rows_order_changes_no_flag():
    table = pd.DataFrame(row_limits.simulated("lognormal", 500, 4, seed=0)).add_prefix("x").sort_values("x0")
    table.index = range(len(table))
    flagged = eigenline.analyze(table).scores["flagged"]
    order = np.random.default_rng(0).permutation(len(table))
    assert (
        eigenline.analyze(table.iloc[order].reset_index(drop=True)).scores["flagged"].tolist()
        == flagged[order].tolist()
    )
    assert flagged.any()


def test_serial_rows_with_no_time_column_get_a_margin():
    plants = [Plant(seed, 0.9, rows=288, columns=12) for seed in range(20)]
    assert np.mean([monitor_for(plant.values(), k=3).judge(plant.values()).flagged for plant in plants]) < 0.05


@pytest.mark.parametrize("shares", [(0.45, 0.4, 0.15), (0.6, 0.37, 0.02, 0.01)])
def test_a_rare_level_is_no_outlier_and_hides_no_fault(shares):
    rng, numbers = np.random.default_rng(0), factor_table(2000, 4)
    table = numbers.join(pd.get_dummies(rng.choice(len(shares), 2000, p=shares), dtype=int, prefix="level"))
    result, new = eigenline.analyze(table[:1000]), table[1000:]
    applied = result.apply(new)
    assert (result.summary["monitoring"]["set_aside"], applied.summary["status"]) == (0, "ok")
    assert applied.scores["flagged"].mean() < 0.02
    assert applied.scores["flagged"][new.iloc[:, -1] == 1].mean() < 0.25
    assert result.apply(new.assign(x0=new["x0"] + 6 * numbers["x0"].std())).scores["flagged"].mean() > 0.95


def test_levels_too_rare_for_a_column_make_no_outliers_of_the_others(reference):
    table = pd.read_parquet(reference.parent / "tables" / "ames.parquet").sample(
        frac=1, random_state=0, ignore_index=True
    )
    result = eigenline.analyze(table[:1465], categories="all")
    assert result.summary["monitoring"]["set_aside"] < 15
    assert result.apply(table[1465:]).scores["flagged"].mean() < 0.025


def test_a_wrong_level_is_blamed_and_not_a_number():
    rng, table = np.random.default_rng(0), factor_table(600, 3, 1, noise=0.1)
    side = rng.choice(["left", "right"], 600)
    table = table.add(4.0 * (side == "left"), axis=0).assign(side=side, shift=rng.choice(["am", "pm", "night"], 600))
    new = table[:40].copy()
    new.loc[:19, "side"] = new["side"][:20].map({"left": "right", "right": "left"})
    new.loc[20:, "x1"] += 3
    scores = eigenline.analyze(table, categories="all").apply(new).scores
    assert scores["blamed"][:20].tolist() == ("side = " + new["side"][:20]).tolist()
    np.testing.assert_allclose(scores[["observed", "expected"]][:20], [[1, 0]] * 20, atol=1e-9)
    assert scores["blamed"][20:].str.startswith("x1").all()


def test_a_gap_in_an_exact_relation_is_not_flagged():
    table = factor_table(600, 4)
    table["total"] = table.sum(axis=1)
    scores = eigenline.analyze(table[:300]).apply(table[300:].assign(x1=table["x1"].where(table.index % 5 > 0))).scores
    assert scores["flagged"].mean() < 0.03


@pytest.mark.parametrize("has_a_total", [False, True])
def test_single_precision_changes_no_flag(monkeypatch, has_a_total):
    plant = Plant(rows=3000)
    reference, values = plant.values() + 1e5, plant.values() + 1e5
    if has_a_total:  # an exact relation, which one row breaks slightly
        reference[:, -1], values[:, -1] = reference[:, :3].sum(1), values[:, :3].sum(1)
        values[2, -1] += 0.02
    values[0, 0], values[1, 1] = 1e45, np.nan
    exact = monitor_for(reference, k=3).judge(values)
    monkeypatch.setattr(detectors, "_LARGE_FIT", 0)
    quick = monitor_for(reference, k=3).judge(values)
    assert quick.flagged.tolist() == exact.flagged.tolist()
    assert quick.flagged[2] == has_a_total
    assert (quick.statistics[:, SPE] != exact.statistics[:, SPE]).any()
    np.testing.assert_allclose(quick.statistics, exact.statistics, rtol=1e-4)


def test_skab(reference):
    flags, labels = [], []
    for table, truth in row_limits.skab_experiments():
        flags.append(eigenline.analyze(table[:400], time="time").apply(table[400:]).scores["flagged"].to_numpy())
        labels.append(truth[400:])
    f1, false_alarms = row_limits.f1_and_false_alarms(flags, labels)
    assert f1 >= 0.8
    assert false_alarms <= 0.2


@pytest.fixture(scope="module")
def series():
    """A monitor of four noisy columns and one that wanders, with the rows that follow its reference."""
    rng = np.random.default_rng(1)
    values = rng.normal(size=(1500, 5))
    values[:, 4] = 0.05 * values[:, 4] + 0.002 * np.arange(1500)
    return monitor_for(values[:500], k=2, times=np.arange(500.0)), values[500:], np.arange(500.0, 1500)


def test_a_column_may_wander_on_but_not_jump(series):
    monitor, values, times = series
    assert monitor.judge(values).flagged.mean() > 0.5
    assert monitor.judge(values, times).flagged.mean() < 0.03
    jumped = values.copy()
    jumped[20:50, 4] += 3
    jumped[700, 4] += 3
    flagged = monitor.judge(jumped, times).flagged
    assert flagged[[*range(20, 50), 700]].all()
    assert flagged[50:60].sum() + flagged[701:711].sum() <= 2


@pytest.mark.parametrize(("shift", "least"), [(2.0, 0.7), (4.0, 0.9), (20.0, 1.0)])
def test_a_lasting_shift_is_flagged_and_little_smeared(series, shift, least):
    monitor, values, times = series
    shifted = values[:200].copy()
    shifted[50:150, 1] += shift
    verdicts = monitor.judge(shifted, times[:200])
    assert verdicts.flagged[50:150].mean() >= least
    assert verdicts.flagged[150:170].sum() <= 2
    assert np.mean(verdicts.blamed[:, 0] == 1) > 0.9


def test_a_verdict_uses_no_later_row_and_no_more_than_the_history(series):
    monitor, values, times = series
    values = values + 2.0 * (np.arange(1000) % 300 > 200)[:, None] * [0, 1, 0, 0, 1]
    whole = monitor.judge(values, times).severity
    for start in range(HISTORY, 1000, 37):
        rows = slice(start - HISTORY, start + 5)
        np.testing.assert_allclose(monitor.judge(values[rows], times[rows], HISTORY).severity, whole[start : start + 5])
    backwards = monitor.judge(values[::-1], times[::-1]).severity[::-1]
    np.testing.assert_allclose(backwards, monitor.judge(values).severity)


def test_a_files_blocks_change_no_verdict(tmp_path, monkeypatch):
    plant = Plant()
    eigenline.analyze(timed(plant.values()), time="when").save(tmp_path / "result")
    result, values = eigenline.load(tmp_path / "result"), plant.values()
    values[200:400, 2] += 1.2
    night = timed(values, "2026-03-02")
    whole = result.apply(night)
    assert whole.scores["flagged"][200:400].mean() > 0.5 > result.apply(night[::-1]).scores["flagged"].mean() * 5
    assert whole.table("flagged").iloc[:, 0].nunique() == whole.scores["flagged"].sum()
    night.to_parquet(tmp_path / "night.parquet", row_group_size=75)
    monkeypatch.setattr("eigenline.sources.files.typed.BLOCK_CELLS", 11 * 37)
    monkeypatch.setattr("eigenline.sources.files.typed.PART_CELLS", 11 * 150)
    cut = result.apply(tmp_path / "night.parquet")
    assert cut.scores[["flagged", "blamed"]].equals(whole.scores[["flagged", "blamed"]])


def test_the_top_brackets_of_a_skewed_scale_are_no_outliers():
    table = factor_table(2000, 5)
    brackets = np.array([2.5, 7.5, 15, 35, 75, 125, 200])
    table["income"] = np.random.default_rng(0).choice(brackets, 2000, p=[0.06, 0.19, 0.3, 0.29, 0.1, 0.03, 0.03])
    table.loc[0, "income"] = 20_000
    result = eigenline.analyze(table)
    assert (result.summary["monitoring"]["set_aside"], result.scores["flagged"][0]) == (1, True)
    assert result.scores["flagged"].mean() < 0.02

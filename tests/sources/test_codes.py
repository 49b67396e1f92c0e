"""Missing codes are gaps wherever they turn up, and real values that look like them are not."""

import numpy as np
import pandas as pd
import pytest

import eigenline
from eigenline.core import sampling
from eigenline.formats.model import read_model, write_model
from eigenline.pipeline.score.applying import transform
from eigenline.sources.columns.codes import find_codes, ranges_of, without_codes
from eigenline.sources.columns.decided import CODES, recalled, with_codes_for_ranges
from tests.support import REFERENCE, factor_table, read

RNG = np.random.default_rng(0)
ANSWERS, AGES, READINGS = RNG.integers(1, 6, 80), RNG.integers(18, 91, 80), RNG.normal(10, 1, 80).round(2)
COUNTS, AMOUNTS = RNG.poisson(2, 300), RNG.integers(0, 5000, 300)


def codes_of(table):
    values = np.array(table, float).reshape(len(table), -1)
    return find_codes(values, ranges_of(values))


@pytest.mark.parametrize(
    ("ordinary", "codes"),
    [
        (READINGS, [-999]),
        (READINGS - 10, [-9999, 9999]),
        (READINGS, [np.float32(999.9)]),
        (READINGS * 5000, [-99]),
        (ANSWERS, [99]),
        (ANSWERS, [97, 98, 99, -9]),
        (ANSWERS % 2, [99]),
        (AGES, [999]),
        (AGES + 1920, [9999]),
        (np.zeros(80), [-999]),
        (COUNTS, [99] * 6),
        (COUNTS, [-9]),
        (AMOUNTS, [-999]),
        (AMOUNTS, [-99] * 6),
    ],
)
def test_a_code_is_a_gap(ordinary, codes):
    values = np.append(ordinary, codes).astype(float)[:, None]
    cleaned, found = without_codes(values, codes_of(values))
    np.testing.assert_array_equal(cleaned[:, 0], np.append(ordinary, [np.nan] * len(codes)))
    assert found.total() == len(codes)
    assert not np.isnan(values).any()


REAL = {
    "ages": [*AGES, 99],
    "clipped": [*AGES * 10, 999, 999, 999],
    "zero-inflated": [0] * 70 + [999] * 10,
    "saturated": [*ANSWERS[:20], *[999] * 60],
    "prices": [0, 9, 19, 99] * 20,
    "two modes": [*ANSWERS, 95, 97, 99],
    "signed": [*(READINGS - 10) * 40, -99],
    "a cold day": [*READINGS, -9],
    "a spike in a count": [*COUNTS, 88],
    "a frost": [*np.clip(RNG.normal(5, 2, 300), 0, 10).round(), -9],
    "an overdraft": [*AMOUNTS, -99],
}


@pytest.mark.parametrize("case", REAL)
def test_a_real_value_stays(case):
    assert codes_of(REAL[case]) == {}


@pytest.mark.parametrize("seed", range(5))
def test_a_number_is_a_code_only_if_the_rest_of_its_rows_give_no_reason(seed):
    rng = np.random.default_rng(seed)
    factor, prices = rng.normal(size=300), rng.integers(20, 250, 300)
    others = factor[:, None] + 0.6 * rng.normal(size=(300, 4))
    top, anywhere = factor > 1.6, rng.random(300) < 0.05

    def found(*columns):
        return codes_of(np.column_stack([*columns, others]))

    assert found(np.where(top, 999, prices)) == {}
    assert found(np.where(anywhere, 999, prices)) == {0: [999]}
    # No row accounts for a number that nothing measures, one so far off, or one that several columns share.
    assert found(np.where(top, -999, prices)) == {0: [-999]}
    assert found(np.where(top, 99, prices % 5 + 1)) == {0: [99]}
    assert found(np.where(top, 999, prices), np.where(anywhere, 999, prices[::-1])) == {0: [999], 1: [999]}


def test_a_code_outside_the_sample_is_found(monkeypatch):
    monkeypatch.setattr(sampling, "_ROWS", 2000)
    frame = factor_table(30_000, 3).round(2)
    frame.loc[[77, 20_000], "x1"] = -999, -9999
    assert eigenline.analyze(frame).summary["filled"] == {"x1": 2}


@pytest.mark.parametrize("rows", [60, 3000])
def test_a_code_is_found_anywhere_and_said(rows, save):
    frame = factor_table(rows, 3).round(2)
    frame.iloc[-5, [1, 2]] = -999
    checked = read(save(frame), target="x2")
    assert checked.filled == {"x1": 1}
    assert np.isnan(checked.stats.sample.beside("target")).sum() == 1
    assert "-999 in x1 and x2 (2 cells)" in checked.notes[0].replace("x2 and x1", "x1 and x2")
    assert read(save(frame), include=["x1", "x2"]).filled == {}


def coded_table():
    frame = factor_table(200, 4).assign(errors=COUNTS[:200])
    return frame.assign(x1=frame.x1.mask(frame.index % 15 == 3, -999))


def test_a_saved_model_has_the_codes_that_its_fit_found_and_no_others(tmp_path):
    frame = coded_table()
    write_model(eigenline.analyze(frame)._model[0], tmp_path)

    def score(*others, **cells):
        return transform(read_model(tmp_path), pd.concat([frame[:1].assign(**cells), *others]))["PC1"].iloc[0]

    assert score(x1=-999) == pytest.approx(score(x1=np.nan))
    assert score(frame[1:2].assign(x1=-5000), x1=-999) == pytest.approx(score(x1=np.nan))
    assert score(x0=999) == pytest.approx(score(frame[1:2].assign(x0=400), x0=999))
    assert abs(score(x0=999)) > 50


@pytest.mark.parametrize("spike", [87, 88, 99, 999])
def test_a_wild_value_that_the_fit_never_saw_is_flagged_even_if_it_looks_like_a_code(spike):
    frame = coded_table()
    later = eigenline.analyze(frame).apply(frame[4:14].assign(errors=[spike, *[2] * 9]))
    assert (later.scores.flagged.iloc[0], later.scores.filled_cells.sum()) == (True, 0)


def test_a_model_of_format_2_still_takes_a_code_outside_its_range_for_a_gap_in_any_batch():
    settled = with_codes_for_ranges({"range of age": "18 90", "range of answer": "1 5", "decimal": "comma"})
    codes = recalled(CODES, settled)
    assert {999, -99} <= set(codes["age"]) and 99 not in codes["age"] and {99, 88, -9} <= set(codes["answer"])
    assert settled["decimal"] == "comma"


def test_the_estimator_agrees():
    coded = coded_table()
    first, second = eigenline.AutoPCA(2).fit(coded), eigenline.AutoPCA(2).fit(coded.replace(-999, np.nan))
    row = coded[:1]
    np.testing.assert_allclose(first.transform(row.assign(x1=-999)), second.transform(row.assign(x1=np.nan)))
    alone, beside = row.assign(x0=999), row.assign(x0=400)
    np.testing.assert_allclose(first.transform(alone)[0], first.transform(pd.concat([alone, beside]))[0])
    assert eigenline.AutoPCA(2, missing=[]).fit(coded).mean_[1] == pytest.approx(coded.x1.mean())


def test_no_night_of_a_real_stream_has_a_code(reference):
    for path in sorted((REFERENCE.parent / "streams").glob("*.parquet")):
        frame = pd.read_parquet(path)
        for _, night in frame.select_dtypes("number").groupby(frame["time"].dt.date):
            assert not codes_of(night), path.name

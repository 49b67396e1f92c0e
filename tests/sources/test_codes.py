"""Missing codes are gaps wherever they turn up, and real values that look like them are not."""

import numpy as np
import pandas as pd
import pytest

import eigenline
from eigenline.sources.codes import without_codes
from tests.support import REFERENCE, factor_table, read

RNG = np.random.default_rng(0)
ANSWERS, AGES, READINGS = RNG.integers(1, 6, 80), RNG.integers(18, 91, 80), RNG.normal(10, 1, 80).round(2)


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
    ],
)
def test_a_code_is_a_gap(ordinary, codes):
    values = np.append(ordinary, codes).astype(float)[:, None]
    cleaned, ranges, found = without_codes(values)
    np.testing.assert_array_equal(cleaned[:, 0], np.append(ordinary, [np.nan] * len(codes)))
    assert (ranges[:, 0].tolist(), sum(found.values())) == ([ordinary.min(), ordinary.max()], len(codes))
    assert not np.isnan(values).any()


@pytest.mark.parametrize(
    "values",
    [
        [*AGES, 99],
        [*AGES * 10, 999, 999, 999],
        [0] * 70 + [999] * 10,
        [*ANSWERS[:20], *[999] * 60],
        [0, 9, 19, 99] * 20,
        [*ANSWERS, 95, 97, 99],
        [*(READINGS - 10) * 40, -99],
        [*READINGS, -9],
    ],
    ids=["ages", "clipped", "zero-inflated", "saturated", "prices", "two modes", "signed", "a cold day"],
)
def test_a_real_value_stays(values):
    assert without_codes(np.array(values, float)[:, None])[2] == {}


@pytest.mark.parametrize("rows", [60, 3000])
def test_a_code_is_found_anywhere_and_said(rows, save):
    frame = factor_table(rows, 3).round(2)
    frame.iloc[-5, [1, 2]] = -999
    checked = read(save(frame), target="x2")
    assert checked.filled == {"x1": 1}
    assert np.isnan(checked.stats.sample.beside("target")).sum() == 1
    assert "-999 in x1 and x2 (2 cells)" in checked.notes[0].replace("x2 and x1", "x1 and x2")
    assert read(save(frame), include=["x1", "x2"]).filled == {}


def test_a_saved_model_judges_a_single_row_by_all_the_rows_that_it_was_fitted_on(tmp_path):
    frame = factor_table(1500, 3).assign(answer=np.arange(1500) % 5 + 1, age=[18, 19] * 500 + [*range(20, 70)] * 10)
    eigenline.analyze(frame).save(tmp_path / "result")
    model, row = eigenline.load(tmp_path / "result"), frame[:1]

    def scores(**cells):
        return model.apply(row.assign(**cells)).scores["PC1"].item()

    assert scores(answer=99, x0=-999) == scores(answer=np.nan, x0=np.nan)
    assert scores(age=99) != scores(age=np.nan)


def test_the_estimator_agrees():
    frame = factor_table(200, 5).assign(answer=np.arange(200) % 5 + 1.0)
    coded, gappy = (frame.assign(x1=frame.x1.mask(frame.index % 15 == 3, gap)) for gap in (-999, np.nan))
    first, second = eigenline.AutoPCA(2).fit(coded), eigenline.AutoPCA(2).fit(gappy)
    row = frame[:1]
    np.testing.assert_allclose(first.transform(row.assign(answer=99)), second.transform(row.assign(answer=np.nan)))
    assert eigenline.AutoPCA(2, missing=[]).fit(coded).mean_[1] == pytest.approx(coded.x1.mean())


def test_no_night_of_a_real_stream_has_a_code(reference):
    for path in sorted((REFERENCE.parent / "streams").glob("*.parquet")):
        frame, known = pd.read_parquet(path), None
        for _, night in frame.select_dtypes("number").groupby(frame["time"].dt.date):
            values = night.to_numpy(float)
            _, ranges, found = without_codes(values, known)
            known = ranges if known is None else known
            assert not found, path.name

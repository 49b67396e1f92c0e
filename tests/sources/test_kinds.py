"""What a column is: a declared type wins, values come next, and the answer holds for every later batch."""

import numpy as np
import pandas as pd
import pytest

from eigenline import analyze
from eigenline.errors import InputError
from tests.support import REFERENCE, factor_table, read

FEATURES = ["x0", "x1", "x2", "x3"]


def table(rows=60, **more):
    return factor_table(rows, 4).round(2).assign(**more)


@pytest.mark.parametrize("odd", ["84970S", "C84970", "84970-B", "84970bl"])
@pytest.mark.parametrize(("rows", "at"), [(30, 3), (3000, 3), (3000, 2990)])
def test_digits_with_one_lettered_code_among_them_are_text(odd, rows, at, save):
    cells = np.random.default_rng(0).choice(["84970", "85123", "21955", "47566"], rows).astype(object)
    cells[at] = odd
    columns = read(save(table(rows, item=cells))).columns
    assert (columns.features, columns.excluded["item"]) == (FEATURES, "text")


@pytest.mark.parametrize("odd", ["84o70", "8497O", "84970kg", "error"])
def test_a_slip_among_numbers_is_still_refused(odd, save):
    cells = np.random.default_rng(0).integers(20_000, 90_000, 60).astype(object)
    cells[3] = odd
    with pytest.raises(InputError, match=f"line 5, column 'amount': '{odd}' is not a number"):
        read(save(table(amount=cells)))


def test_text_that_begins_far_down_is_a_category_as_it_is_at_the_top(save):
    frame = table(3000, kind=[None] * 1200 + ["a", "b"] * 900)
    down, up = (read(save(own), categories="all").columns.features for own in (frame, frame[::-1]))
    assert down == up == [*FEATURES, "kind = a", "kind = b"]


def test_a_mostly_empty_column_is_left_out_unless_it_is_asked_for():
    frame = table(100, lab=lambda own: own.x0.where(own.index < 36) ** 2)
    result = analyze(frame)
    assert result.summary["excluded"] == {"lab": "64% empty"}
    assert any(note.startswith("Left out as more than 50% empty: lab.") for note in result.summary["notes"])
    np.testing.assert_allclose(result.scores.PC1, analyze(frame[FEATURES]).scores.PC1)
    for asked in ({"include": "lab"}, {"max_missing": 0.7}):
        assert "lab" in set(analyze(frame, **asked).loadings.iloc[:, 0])


def test_a_column_that_empties_later_is_refused_only_by_a_cap_that_was_given():
    frame = table()
    later = frame.assign(x1=frame.x1.where(frame.index < 10))
    assert analyze(frame).apply(later).scores.filled_cells.sum() == 50
    for fitted, applied in (({"max_missing": 0.3}, {}), ({}, {"max_missing": 0.5})):
        with pytest.raises(InputError, match=r"more than the cap.*'x1' \(83%\)"):
            analyze(frame, **fitted).apply(later, **applied)


@pytest.mark.parametrize("name", ["aisles", "covid", "grocery", "hotels", "house", "retail", "routes"])
def test_a_real_stream_is_read_from_daily_files_with_no_option(name, reference, save):
    frame = pd.read_parquet(REFERENCE.parent / "streams" / "mixed" / f"{name}.parquet")
    days = [day for _, day in frame.groupby(frame["time"].dt.date)]
    first = analyze(save(days[6], "first.csv"))
    for day in (days[0], days[-1]):
        assert len(first.apply(save(day, "later.csv")).scores) == len(day)

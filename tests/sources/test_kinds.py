"""What a column is: a declared type wins, values come next, and the answer holds for every later batch."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from eigenline import analyze
from eigenline.core.cross_validation.target import looks_like_classes
from eigenline.errors import InputError
from tests.support import REFERENCE, factor_table, numbers, read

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


@pytest.mark.parametrize(
    "cells",
    [
        ["117", "1083", "c168", "283", "c118", "1438", "c204", *map(str, range(300, 353))],
        ["yes", "yes", "4", "yes", "6"] * 12,
    ],
    ids=["stations", "mostly a word"],
)
def test_other_digits_that_are_text(cells, save):
    assert read(save(table(item=cells))).columns.features == FEATURES


def test_a_table_of_frequencies_names_the_option_that_reads_it():
    cells = pd.MultiIndex.from_product(
        [["dark", "fair", "red"], ["blue", "brown"], ["f", "m"]], names=["hair", "eye", "sex"]
    )
    frame = cells.to_frame(index=False).assign(Freq=[9, 11, 66, 53, 64, 30, 4, 3, 7, 10, 16, 10])
    with pytest.raises(InputError, match="use count='Freq'"):
        analyze(frame)
    copies = frame.loc[frame.index.repeat(frame.Freq), cells.names].reset_index(drop=True)
    np.testing.assert_allclose(
        analyze(frame, count="Freq").spectrum.eigenvalue, analyze(copies).spectrum.eigenvalue, atol=1e-9
    )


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


def in_form(frame, form, folder):
    """The table as `analyze` takes it, and the options that say where it is."""
    if form == "frame":
        return frame, {}
    path = folder / f"table.{form}"
    if form == "sqlite":
        with closing(sqlite3.connect(path)) as database:
            frame.to_sql("rows", database, index=False, if_exists="replace")
        return f"sqlite:///{path}", {"table": "rows"}
    getattr(frame, f"to_{form}")(path, **({"index": False} if form == "csv" else {}))
    return path, {}


def analyzed(frame, form, folder, **options):
    origin, where = in_form(frame, form, folder)
    return analyze(origin, **where, **options)


def regions(rows=400):
    rng = np.random.default_rng(0)
    frame = table(rows, area=rng.integers(1, 10, rows))
    effects = np.array([0, 3, -3, 2, -4, 4, -4, 2, -3, 3])
    return frame.assign(spend=effects[frame.area] + frame.x0 + rng.normal(size=rows))


@pytest.mark.parametrize(
    ("form", "kind", "options"),
    [
        ("csv", int, {"category": "area"}),
        ("parquet", float, {"category": "area"}),
        ("frame", "category", {}),
        ("feather", "category", {}),
        ("parquet", "category", {}),
        ("frame", str, {}),
        ("sqlite", str, {}),
    ],
)
def test_numbers_that_are_declared_a_category_are_one_then_and_later(form, kind, options, tmp_path):
    frame = regions()
    result = analyzed(frame.astype({"area": kind}), form, tmp_path, target="spend", **options)
    assert sum(name.startswith("area = ") for name in result.summary["features"]) == 9
    assert result.summary["cv"]["nested_r2"] > 0.85
    later = frame[:5].astype({"area": float})  # as a file with a gap in that column has it
    np.testing.assert_allclose(analyzed_later(result, later, tmp_path).PC1, result.scores.PC1[:5])


def analyzed_later(result, frame, folder):
    return result.apply(in_form(frame, "csv", folder)[0]).scores


def test_a_table_that_types_nothing_as_a_number_declares_nothing(tmp_path):
    frame = regions().drop(columns="spend")
    assert analyzed(frame.astype(str), "sqlite", tmp_path).summary["features"] == list(frame)


@pytest.mark.parametrize("form", ["frame", "sqlite"])
def test_numbers_that_one_late_stray_cell_made_text_are_not_taken_for_codes(form, tmp_path):
    frame = table(1500, units=[*map(str, np.arange(1499) % 50), "error"])
    with pytest.raises(InputError, match="'error' is not a number like the rest"):
        analyzed(frame, form, tmp_path)


CATEGORICALS = {
    "intervals": (pd.cut(np.arange(60), 3), ["z"]),
    "numbers in another order": (pd.Categorical([1, 2, 3] * 20, [2, 1, 3], ordered=True), ["z"]),
    "numbers beside words": (pd.Categorical([1, "x"] * 30), ["z = 1", "z = x"]),
    "NA": (pd.Categorical(["NA", "Europe"] * 30), ["z = Europe", "z = NA"]),
    "one ordered level": (pd.Categorical(["low"] * 60, ["low", "high"], ordered=True), []),
    "no value": (pd.Categorical([None] * 60), []),
}


@pytest.mark.parametrize("case", CATEGORICALS)
def test_any_categorical_is_read(case):
    cells, features = CATEGORICALS[case]
    result = analyze(frame := table(z=cells), categories="all")
    assert result.summary["features"] == [*FEATURES, *features]
    if features == ["z"]:
        np.testing.assert_allclose(result.scores.PC1, analyze(frame.assign(z=frame.z.cat.codes)).scores.PC1)


def test_a_declared_target_is_classes():
    frame = table(300, visits=np.random.default_rng(0).poisson(3, 300))
    for own, options in ((frame.astype({"visits": "category"}), {}), (frame, {"category": "visits"})):
        assert analyze(own, target="visits", **options).summary["cv"]["task"] == "classification"


@pytest.mark.parametrize("form", ["frame", "parquet", "feather"])
def test_an_ordered_type_is_one_number_even_if_a_level_is_unused_or_comes_late(form, tmp_path):
    levels = ["none", "low", "medium", "high"]
    frame = factor_table(3000, 6).apply(pd.cut, bins=[-99, -50, -0.5, 0.5, 50], labels=levels).sort_values("x0")
    result = analyzed(frame.reset_index(drop=True), form, tmp_path)
    codes = frame.apply(lambda column: column.cat.codes)
    np.testing.assert_allclose(result.spectrum.eigenvalue, np.linalg.eigvalsh(codes.corr())[::-1])


@pytest.mark.parametrize("form", ["frame", "parquet", "sqlite"])
def test_an_order_of_integers_is_as_in_a_csv_file(form, tmp_path):
    frame = table(grade=np.arange(60) % 3 + 1)
    typed, text = (analyzed(frame, own, tmp_path, order="grade=2,1,3") for own in (form, "csv"))
    np.testing.assert_allclose(typed.scores.PC1, text.scores.PC1)


@pytest.mark.parametrize("form", ["csv", "frame"])
@pytest.mark.parametrize(
    ("others", "is_a_level"),
    [
        (["EMEA", "APAC", "LATAM"], True),
        (["ZA", "DE", "US"], True),
        (["red", "green", "blue"], False),
        (["A", "B", "C"], False),
        (["MALE", "FEMALE"], False),
    ],
    ids=str,
)
def test_na_is_a_level_among_letter_codes_and_in_any_later_batch(others, is_a_level, form, tmp_path):
    frame = table(120, place=np.resize(["NA", *others], 120))
    result = analyzed(frame, form, tmp_path, categories="all")
    assert ("place = NA" in result.summary["features"]) == is_a_level
    np.testing.assert_allclose(analyzed_later(result, frame[:1], tmp_path).PC1, result.scores.PC1[:1])
    assert "place = NA" not in analyze(frame, categories="all", missing="NA").summary["features"]


@pytest.mark.parametrize(("slip", "gaps"), [("Agree.", 0), ("agree!", 0), ("Agre", 1)])
def test_a_slip_does_not_undo_a_scale(slip, gaps):
    scale = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
    clean = table(100).apply(pd.qcut, q=5, labels=scale).astype(str)
    frame = clean.copy()
    frame.loc[frame.x0.eq("Agree").idxmax(), "x0"] = slip
    result = analyze(frame)
    assert result.summary["features"] == FEATURES
    np.testing.assert_allclose(result.spectrum.eigenvalue, analyze(clean).spectrum.eigenvalue, atol=0.05 * gaps + 1e-9)


@pytest.mark.parametrize(
    ("name", "cells", "seconds"),
    [
        ("worked", ["40:03", "40:03:00", "38:30"], [144_180, 144_180, 138_600]),
        ("nap", ["1:30", "1:30:00", "0:45"], [5400, 5400, 2700]),
        ("sleep", ["7:30", "10:05", "6:00"], [27_000, 36_300, 21_600]),
        ("study", ["7:30", "9:05", "6:00"], [450, 545, 360]),
        ("video", ["4:00", "1:30:12", "11:10"], [240, 5412, 670]),
        ("race", ["59:10", "1:00:00", "31:05"], [3550, 3600, 1865]),
    ],
)
def test_a_duration_has_one_reading_for_its_column_and_later_rows(name, cells, seconds, save):
    frame = table(9, **{name: cells * 3})
    path = save(frame)
    assert numbers(read(path))[name].tolist() == seconds * 3
    result = analyze(path)
    for row in range(3):
        assert result.apply(frame[row : row + 1]).scores.PC1.item() == pytest.approx(result.scores.PC1[row])


def test_hours_after_a_fit_that_saw_none_are_refused_if_they_could_be_its_minutes():
    frame = table(9, worked=["40:03", "38:30", "41:15"] * 3)
    with pytest.raises(InputError, match="'40:03:00' is not a number like the rest"):
        analyze(frame).apply(frame.replace("40:03", "40:03:00"))


RNG = np.random.default_rng(0)
TARGETS = {
    "visits": (RNG.poisson(np.exp(1.2 + 0.45 * RNG.normal(size=600))), False),
    "claims": (RNG.poisson(0.5, 600), False),
    "correct answers": (RNG.binomial(10, 0.5, 600), False),
    "digits": (RNG.integers(0, 10, 600), True),
    "three classes": (RNG.choice(3, 600, p=[0.9, 0.08, 0.02]), True),
    "uneven classes": (np.repeat([1, 2, 3, 5, 6, 7], [70, 76, 17, 13, 9, 29]), True),
    "a stray class": (np.append(RNG.integers(0, 3, 600), 3), True),
}


@pytest.mark.parametrize("case", TARGETS)
def test_a_target_that_thins_out_as_a_count_does_is_numbers(case):
    values, are_classes = TARGETS[case]
    assert looks_like_classes(values.astype(float)) == are_classes

"""Long tables, held against pandas' pivot."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import eigenline
from eigenline.errors import InputError
from tests.support import factor_table, numbers, read

LONG = {"names_from": "sensor", "values_from": "value"}


def wide_table(rows=60, seed=0):
    return factor_table(rows, 4, seed=seed).assign(time=pd.date_range("2026-01-01", periods=rows, freq="h"))


def melted(wide, keys=("time",)):
    return wide.melt(list(keys), var_name="sensor")


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet", "decimal comma", "a file for each sensor", "sqlite"])
def test_every_source_gives_the_wide_table(kind, save, tmp_path):
    origin = long = melted(wide := wide_table())
    options = {"table": "t"} if kind == "sqlite" else {}
    if kind in ("csv", "parquet"):
        origin = save(long, f"long.{kind}")
    elif kind == "decimal comma":
        origin = save(long.to_csv(index=False, sep=";", decimal=","))
    elif kind == "sqlite":
        with closing(sqlite3.connect(origin := tmp_path / "long.db")) as connection:
            long.to_sql("t", connection)
    elif kind != "frame":
        for name, own in long.groupby("sensor"):
            origin = save(own.drop(columns="sensor"), f"in/sensor={name}/part.csv").parent.parent
    scores, expected = eigenline.analyze(origin, time="time", **LONG, **options).scores, eigenline.analyze(wide).scores
    assert_allclose(scores["PC1"], expected["PC1"])
    assert list(scores["time"]) == list(wide["time"])


@given(st.integers(0, 1000), st.floats(0, 0.25))
def test_absent_pairs_are_gaps_in_any_order(seed, share):
    from eigenline.pipeline.analysis import Analysis
    from eigenline.schemas.settings import Settings

    wide = pd.concat([wide_table(20, seed).assign(machine="a"), wide_table(20, seed + 1).assign(machine="b")])
    long = melted(wide, ["time", "machine"]).sample(frac=1 - share, random_state=seed).reset_index(drop=True)
    found = numbers(Analysis(long, Settings(**LONG), key="").checked).sort_index(axis=1)
    expected = long.pivot(index=["time", "machine"], columns="sensor", values="value")
    assert_allclose(*(each.sort_values(list(each)).to_numpy() for each in (found, expected)))


def test_units_serial_numbers_and_flags_do_not_split_the_rows():
    long = melted(
        (wide := wide_table()).assign(time=np.arange(60) ** 2, shift=["day", "night"] * 30), ["time", "shift"]
    )
    long = long.assign(unit=long["sensor"] + "/s", id=range(240), stored=range(240), quality=["good"] * 239 + ["bad"])
    result = eigenline.analyze(long, **LONG)
    assert_allclose(result.scores["PC1"], eigenline.analyze(wide).scores["PC1"])
    assert result.summary["features"] == ["x0", "x1", "x2", "x3"]
    assert any("unit, id, stored and quality" in note for note in result.summary["notes"])


@pytest.mark.parametrize("serial", [False, True])
def test_a_duplicate_is_refused_with_its_lines(save, serial):
    long = melted(wide_table())
    long = pd.concat([long, long[61:62].assign(value=5)])
    with pytest.raises(InputError, match=r"line 63 and line 242 both hold sensor 'x1' for time '2026-01-01 01:00:00'"):
        read(save(long.assign(id=range(241)) if serial else long), **LONG)


def test_other_faults_name_their_place(save):
    long = melted(wide_table()).astype({"value": object})
    for change, message in [
        ({"value": long["value"].mask(long.index == 61, "oops")}, "time '2026-01-01 01:00:00', column 'x1': 'oops'"),
        ({"sensor": long["sensor"].mask(long.index == 5)}, "line 7 has a value and no 'sensor'"),
        ({"time": long["time"] + pd.to_timedelta(long.index, "s")}, "hardly two rows have the same 'time'"),
    ]:
        with pytest.raises(InputError, match=message):
            read(save(long.assign(**change)), **LONG)


def test_a_model_remembers_the_shape(tmp_path):
    eigenline.analyze(melted(wide_table()), **LONG).save(tmp_path / "out")
    model, new = eigenline.load(tmp_path / "out"), wide_table(5, seed=1)
    expected = model.apply(new).scores["PC1"]
    assert_allclose(model.apply(melted(new)).scores["PC1"], expected)
    assert_allclose(model.apply(melted(new[:1])).scores["PC1"], expected[:1])
    assert list(model.apply(melted(new.drop(columns="x2"))).scores["filled_cells"]) == [1] * 5
    with pytest.raises(InputError, match="names_from='sensor' values_from='value'"):
        eigenline.analyze(wide_table()).apply(melted(new))


@pytest.mark.parametrize(
    ("change", "names", "values"),
    [
        (lambda long: long, "sensor", "value"),
        (lambda long: long.assign(time=long.index % 1200 / 10).sort_values("time"), "sensor", "value"),
        (lambda long: long.assign(time=long.index % 1200), "sensor", "value"),
        (lambda long: long.assign(sensor=long.index // 1200 + 101), "sensor", "value"),
        (lambda long: long.assign(quality=np.random.default_rng(0).integers(0, 3, 4800)), "sensor", "value"),
        (
            lambda long: pd.DataFrame(
                {"land": [f"L{n % 100}" for n in long.index], "jahr": 1990 + long.index % 1200 // 100}
            ).assign(merkmal=long["sensor"], betrag=long["value"]),
            "merkmal",
            "betrag",
        ),
    ],
)
def test_a_long_table_without_the_options_is_told_them(save, change, names, values):
    with pytest.raises(InputError, match=f"long table.*names_from='{names}' values_from='{values}'"):
        read(save(change(melted(wide_table(1200))).reset_index(drop=True)))


def test_narrow_wide_tables_are_not_taken_for_long(save):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"sex": rng.choice(["f", "m"], 90), "age": rng.integers(20, 70, 90), "value": rng.random(90)})
    panel = factor_table(60, 2).assign(country=list("abcdef") * 10, year=np.repeat(range(2000, 2010), 6))
    assert read(save(people)).rows == 90
    assert read(save(panel)).rows == 60
    assert read(save(panel.drop(columns="x1")), include="x0").rows == 60


@pytest.mark.parametrize("step", ["30min", "h"])
@pytest.mark.parametrize("by", ["time", "sensor"])
def test_the_hour_that_autumn_repeats_gives_the_rows_of_the_wide_table(step, by, save):
    local = pd.date_range("2026-10-24", periods=144, freq=step, tz="Europe/Rome").tz_localize(None)
    wide = wide_table(144).assign(time=local)
    long = (
        melted(wide)
        if by == "sensor"
        else wide.set_index("time").rename_axis(columns="sensor").stack().reset_index(name="value")
    )
    assert_allclose(numbers(read(save(long), time="time", **LONG)), numbers(read(save(wide), time="time")))
    for duplicates in (long[long.time == "2026-10-24 14:00"], long[long.time == "2026-10-24 01:00"][:1]):
        with pytest.raises(InputError, match="such duplicate"):
            read(save(pd.concat([long, duplicates])), time="time", **LONG)

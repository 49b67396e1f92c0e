"""Streams that a watch gets wrong easily, each with its right result."""

import numpy as np
import pandas as pd
import pytest

from eigenline import Watch, analyze
from eigenline.library.result import origin_of
from eigenline.pipeline.monitor.nights import Past, Reader, watch_table
from eigenline.schemas.settings import Settings
from eigenline.sources.visiting import Visitor
from eigenline.watch.judging import Options
from eigenline.watch.memory import Arrival, Memory


def readings(days, each=48, seed=0, start="2026-03-01"):
    """Four columns with one factor behind them, and a standard deviation of 1.17."""
    rng, rows = np.random.default_rng(seed), days * each
    frame = pd.DataFrame(10 + rng.normal(size=(rows, 1)) + 0.6 * rng.normal(size=(rows, 4)), columns=list("abcd"))
    return frame.round(3).assign(time=pd.date_range(start, periods=rows, freq=pd.Timedelta(days=1) / each))


def by_day(frame):
    return [night for _, night in frame.groupby(frame.time.dt.date)]


def alarms(nights, watch=None):
    """The verdicts that alarm, by their day."""
    watch = watch or Watch(time="time")
    verdicts = {f"{night.time.iloc[0]:%m-%d}": watch.observe(night) for night in nights}
    return {day: verdict.verdict for day, verdict in verdicts.items() if verdict.status == "alarm"}


def test_a_meter_that_is_nearly_idle_on_the_first_night():
    frame, rng = readings(8).rename(columns={"a": "temp"})[["time", "temp"]], np.random.default_rng(0)
    use = np.where(frame.index < 48, frame.index % 20 == 0, rng.gamma(20, 0.5, len(frame)))
    watch = Watch(time="time")
    assert alarms(by_day(frame.assign(kwh=5e4 + use.cumsum()))[:-1], watch) == {}
    doubled = frame.assign(kwh=5e4 + (use * np.where(frame.index >= 7 * 48, 3, 1)).cumsum())
    assert "the increment of kwh" in watch.judge(by_day(doubled)[-1]).verdict


def test_two_text_columns_and_an_empty_numeric_one():
    rng, watch = np.random.default_rng(0), Watch(time="time", categories="all")
    texts = {name: rng.choice(["x", "y", "z"], 5 * 48) for name in ("p", "q")}
    nights = by_day(readings(5)[["time"]].assign(**texts, amount=np.nan))
    assert alarms(nights[:-1], watch) == {}
    assert watch.judge(nights[-1].assign(q=None)).columns == ["q"]


@pytest.mark.parametrize("shifts", [(0, 0, 12, 0), (12, 12, 0, 12)])
def test_an_accepted_level_is_quiet_and_so_is_the_old_one(shifts):
    watch, nights = Watch(time="time"), by_day(readings(15))
    assert alarms(nights[:10], watch) == {}
    assert watch.observe(nights[10].eval("b = b + 12")).columns == ["b"]
    watch.ack()
    assert (
        alarms([night.assign(b=night.b + shift) for night, shift in zip(nights[11:], shifts, strict=True)], watch) == {}
    )


def test_a_column_that_was_filled_from_its_neighbour():
    watch, nights = Watch(time="time"), by_day(readings(11))
    assert alarms(nights[:-1], watch) == {}
    verdict = watch.judge(nights[-1].eval("b = c"))  # with the same level and spread, and a closer fit than ever
    assert sorted(verdict.columns) == ["b", "c"] and "repeats another column in 100% of the rows" in verdict.verdict


def test_a_slow_creep_opens_one_incident_that_names_promote():
    frame, watch = readings(60), Watch(time="time")
    creep = 0.15 * 1.166 * np.maximum(frame.index / 48 - 10, 0)
    (verdict,) = alarms(by_day(frame.assign(c=(frame.c + creep).round(3))), watch).values()
    assert verdict.startswith("the reference is out of date: c has crept up") and "eigenline promote" in verdict
    assert [(each["kind"], each["columns"]) for each in watch.incidents] == [("drift", ["c"])]


def test_a_busy_end_of_the_month_is_learned_and_excuses_no_other_day():
    days, watch = pd.date_range("2026-01-20", "2026-04-01"), Watch(time="time")
    nights = [readings(1, 72 if day.is_month_end else 24, seed, day) for seed, day in enumerate(days)]
    assert list(alarms(nights, watch)) == ["01-31"]
    assert watch.judge(readings(1, 72, 99, "2026-04-02")).verdict.startswith("more rows: 72, against the usual 24")


def test_a_site_that_goes_silent_is_named_and_stays_open():
    frame, watch = readings(16, each=96), Watch(time="time")
    frame["site"] = np.resize(["north", "south", "east", "west"], len(frame))
    found = alarms(by_day(frame[(frame.time < "2026-03-12") | (frame.site != "west")]), watch)
    assert list(found) == ["03-12"] and found["03-12"].startswith("site lacks west, usually 25% of the rows")
    assert [(each["kind"], each["nights"]) for each in watch.incidents] == [("absent", 5)]


def test_a_pump_that_is_off_for_some_nights_is_normal_once_seen():
    frame = readings(32)
    is_off = np.isin(frame.index // 48, [9, 10, 15, 19, 20, 21, 22, 27]) | frame.index.isin(range(1200, 1230))
    assert list(alarms(by_day(frame.assign(a=frame.a.mask(is_off, 0))))) == ["03-10"]


def test_a_column_that_is_usually_nearly_empty():
    frame, rng = readings(20, each=96), np.random.default_rng(1)
    assert alarms(by_day(frame.assign(note=frame.a.mask(rng.random(len(frame)) < 0.94) * 2 + 1))) == {}


def test_columns_that_name_the_day():
    frame = readings(24, each=24, start="2026-12-16")
    dates = frame.time.dt
    named = {"DayOfWeek": dates.day_of_week + 1, "week": dates.isocalendar().week.astype(int), "year": dates.year}
    named["shop_week"] = (frame.time + pd.Timedelta(hours=5)).dt.isocalendar().week.astype(int)  # starts within a night
    named["clock"] = 100 * dates.hour
    assert alarms(by_day(frame.assign(**named, month=dates.month_name(), day=dates.day_name()))) == {}


def weekly_sales(weeks):
    """45 stores of very different sizes, each with a trend of its own."""
    rng = np.random.default_rng(0)
    size, trend = np.exp(rng.normal(13, 0.6, 45)), rng.normal(0, 0.004, 45)
    for week in range(weeks):
        sales = size * np.exp(trend * week + 0.05 * rng.normal(size=45))
        yield pd.DataFrame(
            {
                "time": pd.Timestamp("2024-01-05") + pd.Timedelta(weeks=week),
                "store": [f"S{number}" for number in range(45)],
                "sales": sales.round(2),
                "visits": (sales / 40 * np.exp(0.03 * rng.normal(size=45))).round(),
                "prices": (170 + 40 * (np.arange(45) % 3) + 0.1 * week + 0.1 * rng.normal(size=45)).round(2),
            }
        )


def test_the_flagged_rows_of_a_snapshot_do_not_climb():
    watch = Watch(time="time")
    verdicts = [watch.observe(night) for night in weekly_sales(60)]
    assert np.mean([verdict.flagged for verdict in verdicts[30:]]) < 0.025
    assert {verdict.status for verdict in verdicts} == {"ok"}


def test_one_key_is_named_with_its_column_its_value_and_its_usual_one():
    watch, (*past, night, after) = Watch(time="time"), weekly_sales(12)
    assert alarms(past, watch) == {}
    usual = pd.concat(past[-7:]).query("store == 'S7'").prices.median()
    night.loc[7, "prices"] = after.loc[7, "prices"] = 21_100
    verdict = watch.observe(night)
    assert verdict.columns == ["prices"] and verdict.flagged[7]
    assert verdict.verdict.startswith(f"S7: prices 21,100, usually {usual:.4g};")
    assert [(each["state"], each["nights"]) for each in watch.observe(after).incidents] == [("open", 2)]


@pytest.mark.parametrize("nights_without", [0, 9])
def test_while_some_keys_are_gone_the_others_are_still_held_against_their_past(nights_without):
    watch, nights = Watch(time="time"), list(weekly_sales(14 + nights_without))
    nights[11:] = [night[: len(night) * 4 // 5].copy() for night in nights[11:]]
    for night in nights[11 + nights_without :]:
        night.loc[7, "prices"] = 21_100
    verdicts = [watch.observe(night) for night in nights]
    assert "store lacks" in verdicts[11].verdict
    assert ["prices" in verdict.columns for verdict in verdicts[-3:]] == [True, False, False]
    assert "S7: prices 21,100" in verdicts[-3].verdict


def test_two_keys_that_grow_are_not_told_again_as_a_wider_spread():
    watch, nights = Watch(time="time"), list(weekly_sales(13))
    for night in nights[10:]:
        night.loc[[3, 7], ["sales", "visits"]] *= 30
    (verdict,) = alarms(nights, watch).values()
    assert verdict.startswith(("S3: ", "S7: ")) and "variable" not in verdict


def test_a_segment_that_is_out_of_place_is_named():
    frame, watch = readings(11, each=200), Watch(time="time")
    frame["country"] = np.resize(["FR", "DE", "ES", "IT", "PL"], len(frame))
    *past, night = by_day(frame)
    assert alarms(past, watch) == {}
    verdict = watch.judge(night.assign(a=night.a * np.where(night.country == "ES", 100, 1)))
    assert verdict.columns == ["a"] and verdict.verdict.startswith("country ES: a ")


def returns(days):
    rng = np.random.default_rng(3)
    values = 0.007 * (rng.standard_t(5, (days, 1)) + 0.5 * rng.standard_t(5, (days, 4)))
    return pd.DataFrame(values, columns=list("abcd")).assign(time=pd.bdate_range("2022-01-03", periods=days))


def test_a_night_may_be_one_row_from_the_first():
    watch, (*past, last) = Watch(time="time"), by_day(returns(30))
    assert len(alarms(past, watch)) <= 1
    crash = watch.judge(last.assign(**(last[list("abcd")] - 0.11)))
    assert crash.status == "alarm" and crash.flagged.all() and "unit" not in crash.verdict


def test_a_first_batch_of_years_is_learned_as_days(monkeypatch):
    monkeypatch.setattr("eigenline.pipeline.monitor.nights.HISTORY", 30)
    watch, frame = Watch(time="time"), returns(790)
    assert watch.observe(frame[:785]).verdict == "the watch starts with 30 days of this batch"
    assert alarms(by_day(frame[785:-1]), watch) == {}
    assert watch.judge(frame[-1:].assign(b=-0.11)).columns == ["b"]


def test_batches_that_are_all_a_week_long_are_held_against_each_other():
    watch, frame = Watch(time="time"), readings(21, each=24)
    first, second, third = (frame[start : start + 168] for start in (0, 168, 336))
    assert alarms([first, second], watch) == {}
    assert watch.judge(third.assign(c=np.nan)).columns == ["c"]


def test_a_model_is_quiet_on_its_own_rows_at_any_batch_size(reference):
    table = pd.read_parquet(reference.parent / "tables" / "banking.parquet")
    vectors = pd.DataFrame(np.stack(table["embedding"])).add_prefix("e")
    result = analyze(vectors[:900], k=20)
    for rows in (slice(1), slice(100), slice(900, None)):
        assert (summary := result.apply(vectors[rows]).summary)["status"] == "ok", summary["verdict"]


def test_a_cause_is_named_only_where_it_is_sure():
    """A help desk's codes move about together, which is no swap; nor is every eightfold rise a unit."""
    watch, rng = Watch(time="time"), np.random.default_rng(0)

    def night(day, teams=(100, 140), places=(140, 180)):
        rows = readings(1, 96, day, pd.Timestamp("2026-03-01") + pd.Timedelta(days=day))
        return rows.assign(resolved=rng.uniform(*teams, 96), waited=rng.uniform(*places, 96))

    assert alarms(map(night, range(12)), watch) == {}
    moved = watch.judge(night(12, teams=(150, 230), places=(80, 110)))
    assert sorted(moved.columns) == ["resolved", "waited"] and "swapped" not in moved.verdict
    assert "resolved up" in moved.verdict and "usually 1" in moved.verdict
    assert "unit" not in watch.judge(night(12, teams=(1000, 1040))).verdict
    assert "swapped" in watch.judge(night(12, teams=(140, 180), places=(100, 140))).verdict


def test_a_column_that_goes_or_comes_and_a_text_that_empties():
    frame, watch = readings(7), Watch(time="time", exclude="d")
    frame["ticket"], frame["remark"] = [f"T{row}" for row in frame.index], [f"seen by {row}" for row in frame.index]
    nights = by_day(frame)
    assert alarms(nights[:4], watch) == {}
    assert watch.judge(nights[4].assign(remark=None)).verdict.startswith("remark empty")
    assert watch.judge(nights[4].eval("d = d * 1000")).columns == ["d"]
    assert watch.judge(nights[4].assign(extra="x")).verdict.startswith("the column extra is new")
    assert watch.observe(nights[4].drop(columns="remark")).verdict.startswith("the column remark is gone")
    assert [each["state"] for each in watch.observe(nights[5].drop(columns="remark")).incidents] == ["open"]
    back = watch.observe(nights[6])
    assert (back.status, [each["state"] for each in back.incidents]) == ("ok", ["ended"])


def test_a_quiet_holiday_is_no_alarm_and_no_precedent_but_broken_data_on_it_is():
    nights = by_day(readings(14, start="2026-09-22"))
    plain, german = Watch(time="time"), Watch(time="time", holidays="DE")
    assert alarms(nights[:11], plain) == alarms(nights[:11], german) == {}
    unity_day = nights[11].iloc[::4].eval("a = a - 6")
    assert plain.judge(unity_day).status == "alarm"
    assert german.judge(unity_day.assign(c=np.nan)).columns == ["c"]
    assert "a public holiday" in (verdict := german.observe(unity_day)).verdict and verdict.status == "ok"
    assert german.judge(nights[12].iloc[::4]).verdict.startswith("too few rows")
    with pytest.raises(ValueError, match="such as DE"):
        Watch(holidays="Narnia")


def test_data_that_stays_broken_for_months_still_ends_and_can_break_again(monkeypatch):
    monkeypatch.setattr("eigenline.watch.memory.HISTORY", 12)
    monkeypatch.setattr("eigenline.watch.memory.RECENT", 8)
    frame, watch = readings(34), Watch(time="time")
    is_stuck = (frame.index // 48).isin([*range(8, 31), 33])
    assert list(alarms(by_day(frame.assign(c=frame.c.mask(is_stuck, 1.5))), watch)) == ["03-09", "04-03"]


def test_an_excluded_column_may_go_and_the_others_are_still_watched():
    watch, nights = Watch(time="time", exclude="a"), by_day(readings(8).assign(site="north"))
    assert alarms([*nights[:5], *(night.drop(columns="a") for night in nights[5:7])], watch) == {}
    assert {night.names for night in watch._memory.nights} == {("b", "c", "d", "site")}
    assert watch.judge(nights[7].drop(columns="a").eval("c = c * 100")).columns == ["c"]
    assert watch.judge(nights[7].drop(columns=["a", "site"])).verdict.startswith("the column site is gone")


def test_zoned_times_keep_the_hours_and_the_days_of_their_own_clocks():
    """Auckland's office hours straddle midnight in UTC, and its clocks go back on 5 April."""
    frame = readings(14, start="2026-03-26")
    frame = frame[frame.time.dt.hour.between(8, 17)]
    frame = frame.assign(a=frame.a + 8 * (frame.time.dt.hour == 12))
    plain, zoned = Watch(time="time"), Watch(time="time")
    for night in by_day(frame):
        wanted = plain.observe(night)
        found = zoned.observe(night.assign(time=night.time.dt.tz_localize("Pacific/Auckland")))
        assert (found.verdict, found.flagged.tolist()) == (wanted.verdict, wanted.flagged.tolist())
    assert [night.arrival for night in zoned._memory.nights] == [night.arrival for night in plain._memory.nights]


def test_a_step_between_two_nights_is_no_weather():
    rng, frame = np.random.default_rng(0), readings(25, each=24)
    frame["a"] = (4 * np.sin(np.arange(len(frame)) / 30) + 0.1 * rng.normal(size=len(frame))).round(3)
    watch, (*past, night) = Watch(time="time"), by_day(frame)
    assert alarms(past, watch) == {} and watch.judge(night).status == "ok"
    assert watch.judge(night.assign(a=night.a + 9)).verdict.startswith("a jumped by ")


def test_a_counted_night_is_not_late_after_a_first_batch_of_several_days():
    frame, reader, memory = readings(5), Reader(Settings(time="time")), Memory()
    for period, rows in (("#000001", frame[:-48]), ("#000002", frame[-48:].assign(c=1.5))):
        reader, checked = reader.read(origin_of(rows))
        memory = watch_table(checked, Past(memory, Arrival(period, period), Options()), Visitor()).verdict.memory
    assert memory.nights[-1].arrival.period == "#000002"
    assert [(each.finding.kind, each.is_open) for each in memory.incidents] == [("stuck", True)]

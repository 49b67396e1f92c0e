"""The watch, through `eigenline.Watch`, on simulated streams whose faults are known."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from benchmarks.monitoring import scorer
from eigenline import Watch
from tests.streams import Sensors


@pytest.fixture(scope="module")
def _settled():
    watch, stream = Watch(time="time"), Sensors()
    assert [watch.observe(stream.night()).status for _ in range(16)] == ["ok"] * 16
    return watch, stream


@pytest.fixture
def settled(_settled):
    return copy.deepcopy(_settled)


def second_half(night):
    return night.index >= len(night) // 2


DAMAGE = {
    "stuck": (lambda night: night.assign(c=night.c.mask(second_half(night), 21.5)), ["c"], "c stuck for 50%"),
    "empty": (lambda night: night.assign(c=night.c.mask(second_half(night))), ["c"], "c missing in 50%"),
    "unit": (lambda night: night.assign(c=night.c * 1000), ["c"], "c at 1,000 times its usual size"),
    "swapped": (lambda night: night.assign(c=night.e, e=night.c), ["c", "e"], "swapped"),
    "misjoined": (lambda night: night.assign(c=night.c.sample(frac=1, random_state=0).to_numpy()), ["c"], "no longer"),
    "short": (lambda night: night.head(40), [], "too few rows: 40, against the usual 144"),
    "repeated": (lambda night: pd.concat([night, night]), [], "of the rows have a copy"),
}


def states(verdict):
    return [(each["kind"], each["state"]) for each in verdict.incidents]


@pytest.mark.parametrize("kind", DAMAGE)
def test_broken_data_alarms_once_stays_open_and_teaches_nothing(settled, kind):
    (watch, stream), (damage, columns, words) = settled, DAMAGE[kind]
    first = watch.observe(damage(stream.night()))
    assert (first.status, sorted(first.columns), states(first)) == ("alarm", columns, [(kind, "open")])
    assert words in first.verdict
    for _ in range(4):
        later = watch.observe(damage(stream.night()))
        assert (later.status, states(later)) == ("ok", [(kind, "open")])
        assert "still open" in later.verdict and "since 2026-03-18" in later.verdict
        assert later.flagged.mean() < 0.1
    mended = watch.observe(stream.night())
    assert (mended.status, states(mended), watch.incidents) == ("ok", [(kind, "ended")], [])
    assert states(watch.observe(damage(stream.night()))) == [(kind, "open")]


@pytest.mark.parametrize("kind", DAMAGE)
def test_broken_data_alarms_on_the_second_night(kind):
    watch, stream = Watch(time="time"), Sensors()
    watch.observe(stream.night())
    verdict = watch.observe(DAMAGE[kind][0](stream.night()))
    assert verdict.status == "alarm" and set(verdict.columns[:2]) >= set(DAMAGE[kind][1])


@pytest.mark.parametrize("kind", DAMAGE)
def test_what_is_accepted_is_normal(settled, kind):
    (watch, stream), damage = settled, DAMAGE[kind][0]
    watch.ack(watch.observe(damage(stream.night())).incidents[0]["id"])
    for _ in range(5):
        later = watch.observe(damage(stream.night()))
        assert (later.status, later.incidents) == ("ok", []), later.verdict
    assert watch.observe(damage(stream.night().eval("a = a * 100"))).columns[0] == "a"
    with pytest.raises(ValueError, match="No incident 99 is open"):
        watch.ack(99)


def test_a_new_level_is_absorbed_and_then_watched_as_closely(settled):
    watch, stream = settled
    seen = [watch.observe((night := stream.night()).assign(b=night.b + 8)) for _ in range(6)]
    assert [each.status for each in seen] == ["alarm"] + ["ok"] * 5
    assert [states(each) for each in seen[:4]] == [[("level", "open")]] * 2 + [[("level", "absorbed")], []]
    assert seen[0].verdict.startswith("b up ") and max(each.flagged.mean() for each in seen[1:]) < 0.1
    night = stream.night()
    assert watch.judge(night.assign(b=night.b + 13)).columns == ["b"]
    assert watch.observe(stream.night()).status == "ok"  # a return to the old level is no news


def test_a_broken_relation_names_the_partners(settled):
    watch, stream = settled
    verdict = watch.judge((night := stream.night()).assign(a=night.a + 0.8 * night.a.std()))
    assert verdict.columns == ["a"] and "out of line with" in verdict.verdict


def test_an_episode_is_told_by_its_times_and_flagged_in_the_order_of_the_batch(settled):
    watch, stream = settled
    night = stream.night()
    night.loc[60:65, "d"] += 10 * night.d.std()
    verdict = watch.judge(shuffled := night.sample(frac=1, random_state=0))
    assert verdict.verdict == "6 rows, 10:00-10:50, d high; structure unchanged"
    assert set(shuffled.index[verdict.flagged]) >= set(range(60, 66)) and verdict.flagged.sum() < 12


def test_yesterday_again_is_stale_under_a_new_date_and_a_correction_under_its_own(settled):
    watch, stream = settled
    night = stream.night()
    assert watch.observe(DAMAGE["unit"][0](night)).status == "alarm"
    corrected = watch.observe(night)
    assert (corrected.status, states(corrected)) == ("ok", [("unit", "ended")])
    assert "replaces what was sent for 2026-03-18" in corrected.verdict
    again = watch.observe(night.assign(time=night.time + pd.Timedelta("1D")))
    assert (again.status, states(again)) == ("alarm", [("stale", "open")])


def test_a_late_night_closes_no_incident(settled):
    watch, stream = settled
    late = stream.night()
    watch.observe(DAMAGE["stuck"][0](stream.night()))
    assert watch.observe(late).status == "ok"
    assert [each["kind"] for each in watch.incidents] == ["stuck"]


def test_judging_learns_nothing_and_the_state_does_not_grow(monkeypatch):
    monkeypatch.setattr("eigenline.watch.memory.HISTORY", 14)
    monkeypatch.setattr("eigenline.watch.memory.RECENT", 7)
    watch, stream, sizes = Watch(time="time"), Sensors(rows=24), []
    for _ in range(30):
        watch.observe(stream.night())
        sizes.append(len(pickle.dumps(watch._memory.nights)))
    assert sizes[-1] < 1.05 * sizes[18]
    night = DAMAGE["unit"][0](stream.night())
    assert str(watch.judge(night)) == str(watch.judge(night)) == str(pickle.loads(pickle.dumps(watch)).observe(night))


def test_a_muted_column_never_alarms():
    watch, stream = Watch(time="time", mute="C"), Sensors()
    watch.observe(stream.night())
    for kind in ("stuck", "empty", "unit", "misjoined"):
        assert watch.observe(DAMAGE[kind][0](stream.night())).status == "ok"
    with pytest.raises(ValueError, match="'z'"):
        Watch(time="time", mute="z").observe(stream.night())


def test_a_column_that_was_empty_on_the_first_night_is_watched_once_it_comes():
    watch, stream = Watch(time="time"), Sensors()
    watch.observe(stream.night().assign(c=np.nan))
    assert {watch.observe(stream.night()).status for _ in range(12)} == {"ok"}
    assert watch.judge(DAMAGE["stuck"][0](stream.night())).columns == ["c"]
    with pytest.raises(ValueError, match="not one number"):
        watch.judge(stream.night().assign(**dict.fromkeys("abcdef", np.nan)))


def test_a_weekend_alarms_once_at_most_and_the_same_on_a_weekday_alarms():
    watch, stream = Watch(time="time"), Sensors()

    def night(quiet):
        rows = stream.night()
        return rows.iloc[::4].assign(a=rows.a - 6, b=rows.b - 6) if quiet else rows

    statuses = [watch.observe(night(day % 7 >= 5)).status for day in range(31)]
    assert set(statuses[7:]) == {"ok"} and statuses.count("alarm") <= 1
    assert watch.judge(night(quiet=True)).status == "alarm"


def stores(rng, count=300):
    size = np.exp(np.random.default_rng(0).normal(0, 0.3, count))
    size[7] = 15
    values = size[:, None] * [100, 40, 7, 900] * (1 + 0.05 * rng.normal(size=(count, 4)))
    frame = pd.DataFrame(values, columns=["sales", "visits", "staff", "stock"])
    frame.insert(0, "store", [f"S{number:03}" for number in range(count)])
    return frame.assign(region=rng.choice(["north", "south", "west"], count), open=rng.choice(["yes", "no"], count))


def test_a_snapshot_has_no_order_and_its_giant_is_no_news():
    rng, watch = np.random.default_rng(1), Watch(id="store", categories="all")
    assert {watch.observe(stores(rng).sample(frac=1, random_state=day)).status for day in range(12)} == {"ok"}
    night = stores(rng)
    assert watch.judge(night.sort_values("sales")).status == "ok"
    night.loc[100, "sales"] *= 4
    verdict, shuffled = watch.judge(night), watch.judge(night.iloc[::-1])
    assert verdict.columns == ["sales"] and verdict.verdict.startswith("S100: sales ")
    assert verdict.flagged[100] and not verdict.flagged[7] and (verdict.flagged == shuffled.flagged[::-1]).all()
    assert watch.judge(stores(rng).assign(staff=7.0)).incidents[0]["kind"] == "stuck"


def test_categories_alarm_on_new_levels_on_gaps_and_on_their_shares():
    rng, watch = np.random.default_rng(2), Watch(id="store", categories="all")
    for _ in range(10):
        watch.observe(stores(rng))
    night = stores(rng)
    assert watch.judge(night.assign(region=night.region.mask(night.index < 3, "east"))).status == "ok"
    cases = (
        ("east", 150, "region with new levels in 50%"),
        (None, 150, "region missing in 50%"),
        ("west", 195, "west"),
    )
    for region, rows, words in cases:
        verdict = watch.judge(night.assign(region=night.region.mask(night.index < rows, region)))
        assert verdict.columns == ["region"] and words in verdict.verdict, verdict.verdict


@pytest.mark.parametrize(("rows", "columns", "nights"), [(1, 6, 20), (3, 6, 20), (40, 1200, 4), (30_000, 6, 3)])
def test_tiny_wide_and_long_nights(rows, columns, nights):
    watch, stream = Watch(time="time"), Sensors(rows=max(rows, 2), columns=columns)
    statuses = [watch.observe(stream.night().head(rows + (not day))).status for day in range(nights)]
    assert statuses.count("alarm") <= nights // 20
    night = stream.night().head(rows)
    night.loc[rows // 2, "c"] += 200
    verdict = watch.judge(night)
    assert verdict.columns[0] == "c" and (rows == 1 or verdict.flagged[rows // 2]) and len(verdict.flagged) == rows


def test_a_real_stream(reference):
    seen = scorer()["score"](reference.parent / "streams" / "asd_03.parquet", Watch(time="time"))
    assert np.mean(seen.pop("false alarms")) <= 0.06 and np.mean(seen.pop("rows flagged")) <= 0.04
    assert min(np.mean(seen[kind]) for kind in ("stuck", "unit", "gaps", "cut short", "doubled", "stale")) == 1
    assert min(np.mean(seen["shift"]), np.mean(seen["misjoined"])) >= 0.9


def test_a_meter_that_only_rises_is_watched_by_its_increments_through_resets_and_holes():
    watch, stream, rng, total = Watch(time="time"), Sensors(), np.random.default_rng(0), 5e4

    def night(use=1.0, reset=False):
        nonlocal total
        rows = stream.night()
        readings = total + np.cumsum(use * rng.gamma(20, 0.5, len(rows)))
        readings[70:] -= readings[69] * reset
        total = readings[-1]
        return rows.assign(kwh=readings)

    assert [watch.observe(night(reset=number == 9)).status for number in range(14)] == ["ok"] * 14
    assert watch.judge(night().drop(range(50, 60))).status == "ok"
    doubled = watch.judge(night(use=2))
    assert (doubled.columns, "increment of kwh up" in doubled.verdict) == (["kwh"], True)
    assert watch.judge(night(use=np.arange(144) < 60)).columns == ["kwh"]
    assert watch.judge(night(use=1 + 30 * (np.arange(144) == 80))).flagged[80]
    assert not watch.judge(night(use=1 + 30 * (np.arange(144) == 1))).flagged[0]


def test_a_column_that_rose_on_its_first_night_alone_is_no_counter():
    watch, stream, rng = Watch(time="time"), Sensors(), np.random.default_rng(0)
    watch.observe(stream.night().assign(tank=np.sort(rng.normal(50, 1, 144))))
    assert {watch.observe(stream.night().assign(tank=rng.normal(50, 1, 144))).status for _ in range(9)} == {"ok"}
    assert watch.judge(stream.night().assign(tank=rng.normal(56, 1, 144))).columns == ["tank"]


def test_a_cap_on_gaps_refuses_a_night_only_if_it_was_asked_for():
    stream, lenient, strict = Sensors(), Watch(time="time"), Watch(time="time", max_missing=0.5)
    first, empty = stream.night(), stream.night().assign(c=np.nan)
    lenient.observe(first), strict.observe(first)
    assert lenient.judge(empty).columns == ["c"]
    with pytest.raises(ValueError, match="more than the cap"):
        strict.judge(empty)


def test_a_watch_refuses_a_place_to_write_to():
    with pytest.raises(ValueError, match="writes nothing"):
        Watch(out="result")

"""A data set's table of scores stays whole, whatever happens to it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from eigenline.datasets.nights.delivery import deliver
from eigenline.sinks.sql import nights_of
from eigenline.sources.sql.database import Database, no_secrets
from tests.datasets.feeds import Feed, readings
from tests.datasets.test_datasets import Site
from tests.sinks.test_sql import database, held  # noqa: F401
from tests.support import drop


@pytest.mark.parametrize("loss", ["DROP TABLE eigenline_scores", "DELETE FROM eigenline_scores WHERE night < 3"])
def test_a_table_that_lost_nights_gets_every_kept_one_back(inbox, database, loss):  # noqa: F811
    inbox.put("log.csv", readings("2026-03-01", 3 * 48))
    feed = Feed(inbox.folder, since="time", to=database.url)
    feed.nightly()
    with database.transaction(writing=True) as connection:
        connection.execute(loss)
    shutil.rmtree(Path(feed.store.results(feed.store.read()), "1"))
    inbox.put("more.csv", readings("2026-03-04", 48, first=144))
    feed.nightly()
    assert held(database).to_pandas().groupby("night").size().to_dict() == {2: 48, 3: 48, 4: 48}
    assert deliver(feed.store, feed.store.read(), no_secrets).endswith("lacks 1 night with no result left to write: 1.")


@pytest.mark.parametrize("written", ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:00+09:00"])
def test_times_are_written_as_the_moments_that_they_were(inbox, database, written):  # noqa: F811
    rows = readings("2026-03-01", 48)
    inbox.put("log.csv", rows.assign(time=rows["time"].dt.strftime(written)))
    Feed(inbox.folder, since="time", timezone="Asia/Seoul", to=database.url).nightly()
    times = pd.to_datetime(held(database)["time"].to_pandas(), utc=True)
    assert sorted(times) == list(rows["time"].dt.tz_localize("Asia/Seoul"))


@pytest.mark.parametrize("end", ["infinity", "9999-12-31 23:59:59+00"])
def test_a_time_at_the_end_of_the_calendar_is_in_no_night(own_home, postgres, end):
    rows = readings("2026-03-01", 96)
    postgres.put("readings", rows.assign(time=rows["time"].dt.tz_localize("Asia/Seoul")))
    postgres.execute(f"UPDATE readings SET time = '{end}' WHERE serial = 60")
    feed = Feed(Database(postgres.url).url, table="readings", since="time", timezone="Asia/Seoul")
    assert [each["rows"] for each in feed.nightly()] == [48, 47]
    assert "1 row" in " ".join(feed.notes)


@pytest.mark.parametrize("end", ["9999-12-31 23:59:59", "9999-12-30 23:59:59", "0001-01-01 00:00:00"])
@pytest.mark.parametrize("zone", ["Asia/Seoul", "America/Lima"])
def test_and_so_is_one_in_a_file(inbox, end, zone):
    rows = readings("2026-03-01", 96)
    times = rows["time"].dt.tz_localize(zone).astype(str).mask(rows.index == 60, f"{end}+00:00")
    inbox.put("log.csv", rows.assign(time=times))
    assert [len(rows) for _, rows in Feed(inbox.folder, since="time", timezone=zone).take()] == [48, 47]


def test_a_backlog_is_delivered_as_it_goes_and_keep_bounds_the_disk(flows, tmp_path, monkeypatch):
    from eigenline.flows import datasets

    site, to, seen = Site(flows, tmp_path), Database(f"sqlite:///{tmp_path}/scores.db"), []
    drop(readings("2026-03-01", 7 * 12, "2h"), site.inbox / "log.csv")
    site.define(since="time", time="time", keep=2, to=to.url)
    results, backfill = Path(site.store.results(site.store.read())), datasets._backfill

    def looking(*arguments):
        seen.append((len(list(results.glob("0*"))), len(nights_of(to, "", site.store.name))))
        return backfill(*arguments)

    monkeypatch.setattr(datasets, "_backfill", looking)
    monkeypatch.setattr(datasets, "_IN_FULL", 1)
    assert len(site.nightly()) == 7
    assert seen == [(0, 0), (1, 0), (2, 2), (3, 2), (2, 4), (3, 4)]
    assert (len(held(to)), len(list(results.glob("0*")))) == (84, 2)

    to.path.unlink()
    site.nightly()
    assert nights_of(to, "", site.store.name) == {"6", "7"}
    assert "lacks 5 nights with no result left to write: 1, 2, 3, 4 and 5." in site.state.message

"""However a stream of rows is delivered, the data set holds each row's latest version, once."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from eigenline.datasets.references import promotion
from eigenline.formats.watch import read_memory
from tests.datasets.feeds import Feed, Inbox, execute, readings

DAYS, ROWS_A_DAY = 4, 24
SEEDS = 4


class Stream:
    """The rows that have been delivered, in their latest versions. ``serial`` is the truth about which row is which."""

    def __init__(self, rng, site=0):
        self.rng, size = rng, DAYS * ROWS_A_DAY
        self.rows = readings("2026-03-01", size, "1h", first=1000 * site, seed=rng.integers(2**32))
        self.sent = np.zeros(size, bool)
        self.is_late = rng.random(size) < rng.choice([0, 0.1])
        self.is_late[:ROWS_A_DAY] = False
        self.cuts = [*np.sort(rng.choice(np.arange(ROWS_A_DAY, size), rng.integers(1, 5), replace=False)), size]

    def next_rows(self):
        """Those up to the next cut that are not late, or at the end the late ones."""
        due = ~self.is_late & (self.rows.index < self.cuts.pop(0)) if self.cuts else np.ones(len(self.rows), bool)
        new, self.sent = due & ~self.sent, self.sent | due
        return new

    def restate(self):
        """Change a column in a run of rows that were sent, and give those."""
        start = self.rng.choice(np.flatnonzero(self.sent))
        changed = self.sent & (self.rows.index >= start) & (self.rows.index < start + self.rng.integers(1, 40))
        self.rows.loc[changed, self.rng.choice(list("abcd"))] += 0.125
        return changed


def in_files(streams, folder):
    """Cut anywhere, overlapping, late and restated; the earlier files may be cleared away."""
    inbox, rng = Inbox(folder), streams[0].rng
    yield {"inbox": folder, "time": "time"}
    for step in range(max(len(stream.cuts) for stream in streams) + 2):
        for site, stream in zip(["north", "south"], streams, strict=False):
            new, form = stream.next_rows(), rng.choice(["csv", "parquet"])
            again = stream.sent & (stream.rows.index >= new.argmax() - rng.choice([0, 5, 50]))
            if new.any():
                inbox.put(f"{site}_{step}.{form}", stream.rows[new | again if rng.random() < 0.5 else new])
            if step and rng.random() < 0.4:
                inbox.put(f"{site}_{step}_again.{form}", stream.rows[stream.restate()])
        if rng.random() < 0.7:
            yield None
            for path in (path for path in sorted(folder.iterdir()) if rng.random() < 0.3):
                path.unlink()


def in_a_log(streams, folder):
    """A file that grows, is edited in place and is rotated. Only one rotated file is kept."""
    inbox, (stream,) = Inbox(folder), streams
    current = stream.next_rows()
    yield {"inbox": inbox.put("log.csv", stream.rows[current]), "since": "time"}
    for _ in range(len(stream.cuts) + 1):
        yield None
        current |= stream.next_rows()
        if current.any() and stream.rng.random() < 0.4:
            stream.rows.loc[current & (stream.rng.random(len(current)) < 0.2), "a"] += 0.125
        if stream.rng.random() < 0.4:
            inbox.put("log.csv.1", stream.rows[current])
            current = stream.next_rows()
        inbox.put("log.csv", stream.rows[current])


def in_a_table(streams, folder):
    """Late rows, edits in place, and a purge of the oldest rows."""
    (stream,), purged = streams, 0
    folder.mkdir()
    path = execute(folder / "plant.db", append=stream.rows[stream.next_rows()])
    yield {"inbox": path, "table": "readings", "since": stream.rng.choice(["time", "serial"]), "time": "time"}
    for _ in range(len(stream.cuts) + 1):
        yield None
        purged = max(purged, stream.rng.integers(np.flatnonzero(stream.sent)[-1]) * (stream.rng.random() < 0.3))
        before, new = stream.rows.copy(), stream.next_rows()
        if stream.rng.random() < 0.5:
            stream.restate()
            stream.rows[:purged] = before[:purged]
        execute(path, "DELETE FROM readings", append=stream.rows[new | (stream.sent & (stream.rows.index >= purged))])


WAYS = {"files": (in_files, 1), "two sites": (in_files, 2), "log": (in_a_log, 1), "table": (in_a_table, 1)}


def deliver(way, seed, tmp_path, run, **settings):
    """The data set after the whole stream, and the rows that it should hold."""
    rng, (steps, sites) = np.random.default_rng(seed), WAYS[way]
    streams = [Stream(rng, site) for site in range(sites)]
    steps = steps(streams, tmp_path / f"inbox{seed}")
    feed = Feed(**next(steps), name=f"feed{seed}", **settings)
    for _ in steps:
        run(feed)
    run(feed)
    assert run(feed) == [], "nothing is left to do"
    return feed, pd.concat([stream.rows for stream in streams], ignore_index=True)


@pytest.fixture(autouse=True)
def _small_blocks(own_home, monkeypatch):
    monkeypatch.setattr("eigenline.datasets.arrivals.table.BLOCK_CELLS", 6 * 30)


@pytest.mark.parametrize("way", WAYS)
def test_the_nights_have_each_rows_latest_version_once(way, tmp_path):
    for seed in range(SEEDS):
        feed, wanted = deliver(way, seed, tmp_path, Feed.take)
        held = pd.concat(rows[["serial", *"abcd"]].astype(float) for rows in feed.held.values()).sort_values("serial")
        np.testing.assert_allclose(held, wanted[["serial", *"abcd"]], err_msg=f"seed {seed}")


@pytest.mark.parametrize("way", WAYS)
def test_the_history_the_sink_the_watch_and_promote_agree(way, tmp_path):
    settings = {"id": "serial", "to": f"sqlite:///{tmp_path}/scores.db"}
    feed, wanted = deliver(way, 100, tmp_path, Feed.nightly, **settings)
    store, ledger, history = (
        feed.store,
        feed.store.ledger(),
        feed.history().astype({"serial": int}).sort_values("serial"),
    )
    with closing(sqlite3.connect(tmp_path / "scores.db")) as connection:
        sink = pd.read_sql("SELECT * FROM eigenline_scores", connection).astype({"serial": int}).sort_values("serial")
    reference = promotion.load(store, ledger, store.read().settings())
    scores = reference.scaling.apply(wanted[list("abcd")].to_numpy()) @ reference.spectrum.loadings[:, 0]
    for rows, score in ((history, "score"), (sink, "PC1")):
        assert rows["serial"].tolist() == wanted["serial"].tolist()
        assert rows["night_date"].astype(str).tolist() == wanted["time"].dt.strftime("%Y-%m-%d").tolist()
        np.testing.assert_allclose(rows[score], scores, atol=1e-9)
    assert history["night"].tolist() == sink["night"].tolist()

    last_of_series = {night.series: night.number for night in ledger.accepted}
    watched = [night for number in last_of_series.values() for night in read_memory(store.night_folder(number)).nights]
    assert sorted(night.rows for night in watched) == sorted(history.groupby("night").size())

    promoted = promotion.promote(store, ledger, promotion.nights_to_promote(ledger, [], 99), store.read().settings())
    assert promoted.spectrum.rows == len(wanted)
    np.testing.assert_allclose(promoted.scaling.mean.value, wanted[list("abcd")].mean())

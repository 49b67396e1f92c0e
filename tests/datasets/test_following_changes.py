"""Changes across nights, and a reference that follows a window of nights."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from eigenline import Watch, analyze
from eigenline.core.moments import digest
from eigenline.errors import InputError
from eigenline.formats.model import read_model
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fit.refitting import refit
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Settings
from tests.datasets.feeds import Feed
from tests.pipeline.test_changes import prices

PANEL = {"time": "date", "id": "ticker", "transform": "return", "k": "2"}


def send(inbox, rows):
    inbox.put(f"{rows['date'].iloc[-1]:%Y-%m-%d}.csv", rows)


def scores_of(feed):
    results = feed.store.results(feed.store.read())
    return [
        pd.read_parquet(f"{results}/{night.result}/scores.parquet") for night in feed.store.ledger().standing.values()
    ]


def test_nights_score_as_one_table_does_even_after_a_correction(inbox):
    table = prices(43, ("x", "y")).drop(81)  # y misses a day
    days = [rows for _, rows in table[80:].groupby("date")]
    feed, fitted = Feed(inbox.folder, **PANEL), analyze(table[:80], **PANEL)
    for rows in (table[:80], days[0], days[1].assign(a=days[1]["a"] * 1.01), days[2]):
        send(inbox, rows)
    assert [night["rows"] for night in feed.nightly()] == [80, 1, 2, 2]
    send(inbox, days[1])
    assert [night["replaces"] for night in feed.nightly() + feed.nightly()] == [3, 4]
    assert feed.nightly() == []
    found = pd.concat(scores_of(feed))
    np.testing.assert_allclose(found["PC1"], fitted.apply(table).scores["PC1"], atol=1e-9)


def test_a_night_with_nothing_before_it_starts_the_series_again(inbox):
    table, feed = prices(42).drop(columns="ticker"), Feed(inbox.folder, time="date", transform="diff")
    send(inbox, table[:40])
    feed.nightly()
    (feed.store.night_folder(1) / "latest.parquet").write_text("damaged")
    send(inbox, table[40:41])
    send(inbox, table[41:])
    assert "the first row has no change" in feed.nightly()[0]["notes"][1]
    assert [night["filled_cells"][0] for night in scores_of(feed)] == [4, 4, 0]


def test_a_panels_first_days_are_one_night(inbox):
    path = inbox.put("prices.csv", prices(6, [f"t{number}" for number in range(12)]))
    assert [rows for _, rows in Feed(path, **PANEL).sizes()] == [72]


def test_a_watch_carries_the_last_rows_on():
    table, watch = prices(41, ("x", "y")), Watch(**PANEL)
    watch.observe(table[:80])
    assert watch.judge(table[80:].assign(a=1000.0)).flagged.all()


def test_stored_changes_cannot_become_values():
    analysis = Analysis(prices(ids=("x", "y")), Settings(**PANEL))
    with pytest.raises(InputError, match="stored as changes"):
        refit(analysis.model, analysis.checked.stats, Settings(**PANEL | {"transform": "log"}), "feed")


def test_a_window_follows_its_nights_and_components_keep_their_places(inbox):
    feed = Feed(inbox.folder, window=2, k="2", standardize=False, rotate="varimax")
    send_two_factors(inbox, 400, [(3, 2), (2, 3), (2, 3), (2, 3)])
    assert [night["reference"] for night in feed.nightly()] == [1, 1, 2, 3]
    references = feed.store.ledger().references
    assert [(each.nights, each.replaced) for each in references] == [([1], 0), ([], 1), ([2, 3], 1)]
    first, last = (read_model(feed.store.reference_folder(version) / "model") for version in (1, 3))
    assert last.spectrum.eigenvalues[0] < last.spectrum.eigenvalues[1]
    assert (np.diag(np.corrcoef(first.output.weights.T, last.output.weights.T), 4) > 0.9).all()


def test_no_component_of_the_yield_curve_flips_over_a_year(real_tables, monkeypatch):
    """The window's own refit, night by night, without the limits that take most of its time."""
    settings = Settings(time="date", transform="diff", k="3")
    table = pd.read_csv(real_tables / "yields.csv").query("'2019-10' < date < '2021'")
    start = Analysis(table[:61], settings)
    models, changes = [start.model], Analysis(table, settings).checked.stats
    monkeypatch.setattr("eigenline.pipeline.fit.fitting.calibrate", lambda *_: start.model.monitor)
    for night in range(61, len(changes.sample)):
        rows = changes.sample.take(np.arange(night - 60, night))
        window = TableStats(changes.names, digest(rows.values), rows, rows)
        models.append(refit(models[-1], window, settings, "yields", keeps_order=True))
    assert len(models) > 250
    agreement = [np.diag(then.output.weights.T @ now.output.weights) for then, now in pairwise(models)]
    assert np.min(agreement) > 0


def send_two_factors(inbox, rows, sizes_by_night):
    for night, sizes in enumerate(sizes_by_night):
        rng = np.random.default_rng(night)
        values = np.repeat(rng.normal(size=(rows, 2)) * sizes, 2, axis=1) + rng.normal(size=(rows, 4))
        inbox.put(f"{night}.csv", pd.DataFrame(values, columns=list("abcd")))


def test_a_window_says_when_another_pattern_takes_a_place(inbox):
    send_two_factors(inbox, 100, [(3, 2), (2, 3), (2, 3)])
    nights = Feed(inbox.folder, window=1, k="1", standardize=False).nightly()
    assert ["took the place of PC1" in " ".join(night["notes"]) for night in nights] == [False, False, True]


def test_a_window_of_few_rows_keeps_older_nights(inbox):
    send_two_factors(inbox, 8, [(3, 2)] * 5)
    feed = Feed(inbox.folder, window=1, k="1")
    assert [night["reference"] for night in feed.nightly()] == [1, 1, 1, 2, 3]
    assert feed.store.ledger().references[-1].nights == [2, 3, 4]
